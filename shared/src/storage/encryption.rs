//! How an object is encrypted at rest, so that what replaces it can be encrypted in the same way.

/// The encryption that the store reported for an object. The default leaves the choice to the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Encryption {
    /// The store's name for the method.
    pub(super) method: Option<String>,
    /// `None` where the store uses a key of its own.
    pub(super) key: Option<String>,
    pub(super) uses_bucket_key: Option<bool>,
}

impl Encryption {
    /// Whether the same people can read both. Rows under different keys must never share a file.
    pub fn has_same_key(&self, other: &Self) -> bool {
        self.key == other.key
    }

    /// Encryption under a key of the user's.
    pub fn with_key(key: String) -> Self {
        Self {
            method: Some("aws:kms".into()),
            key: Some(key),
            uses_bucket_key: None,
        }
    }
}
