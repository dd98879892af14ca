//! A folder: a store, and a prefix of its keys.

use std::sync::Arc;

use crate::contract::Store;

/// A prefix of a store.
#[derive(Clone)]
pub struct Folder {
    pub store: Arc<dyn Store>,
    /// Empty, or ending in `/`.
    pub prefix: String,
}

impl PartialEq for Folder {
    fn eq(&self, other: &Self) -> bool {
        self.store.id() == other.store.id() && self.prefix == other.prefix
    }
}

impl Folder {
    pub fn new(store: Arc<dyn Store>, key: &str) -> Self {
        let key = key.trim_matches('/');
        Self {
            store,
            prefix: if key.is_empty() {
                String::new()
            } else {
                format!("{key}/")
            },
        }
    }

    /// Another folder of the same store. `prefix` is empty, or ends in `/`.
    pub fn at(&self, prefix: impl Into<String>) -> Self {
        Self {
            store: self.store.clone(),
            prefix: prefix.into(),
        }
    }

    /// Whether `other` is this folder or lies under it.
    pub fn holds(&self, other: &Self) -> bool {
        self.store.id() == other.store.id() && other.prefix.starts_with(&self.prefix)
    }

    pub fn key(&self, relative: &str) -> String {
        format!("{}{relative}", self.prefix)
    }

    pub fn url(&self) -> String {
        self.store.url(self.prefix.trim_end_matches('/'))
    }
}
