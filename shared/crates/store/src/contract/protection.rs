//! Who may read an object, so that what replaces it is open to the same people and no others.

/// What the store reported of an object's encryption, permissions and tags. The default leaves all to the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Protection {
    /// The store's name for the method of encryption.
    pub method: Option<String>,
    /// A key of the user's, or on Azure an encryption scope. `None` where the store uses a key of its own.
    pub key: Option<String>,
    pub uses_bucket_key: Option<bool>,
    /// Whether the object has tags. Reading them takes a request of its own.
    pub is_tagged: bool,
    /// Those tags as a query string, sorted.
    pub tags: Option<String>,
    pub access: Option<FileAccess>,
    /// A local file's access control list, as Linux stores it.
    pub acl: Option<Vec<u8>>,
}

/// The permissions of a local file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileAccess {
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
}

impl FileAccess {
    /// The group, unless its members may read just as everyone else may.
    pub fn deciding_group(self) -> Option<u32> {
        let (group_reads, others_read) = (self.mode & 0o040 != 0, self.mode & 0o004 != 0);
        (group_reads != others_read).then_some(self.group)
    }

    /// The owner, if nobody else may read.
    pub fn deciding_owner(self) -> Option<u32> {
        (self.mode & 0o044 == 0).then_some(self.owner)
    }
}

impl Protection {
    /// Whether the same people can read both, under the same policies. If not, their rows must never share a file.
    pub fn is_alike(&self, other: &Self) -> bool {
        let readers = |it: FileAccess| (it.mode, it.deciding_group(), it.deciding_owner());
        self.key == other.key
            && self.tags == other.tags
            && self.acl == other.acl
            && self.access.map(readers) == other.access.map(readers)
    }

    /// Encryption under a key of the user's.
    pub fn with_key(key: String) -> Self {
        Self {
            method: Some("aws:kms".into()),
            key: Some(key),
            ..Self::default()
        }
    }
}
