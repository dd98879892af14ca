//! A place outside the table where its format may keep what it has read of the metadata.

use std::collections::HashSet;

use bytes::Bytes;
use dredger_base::Result;
use dredger_store::{Folder, Listing, PutMode};
use parking_lot::Mutex;

/// One table's cache, as one run uses it. An entry's name must change whenever its contents would.
pub struct MetadataCache {
    folder: Folder,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    keys: HashSet<String>,
    has_saved_any: bool,
}

impl MetadataCache {
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            usage: Mutex::default(),
        }
    }

    /// `None` if the entry is absent, or over `limit` bytes.
    pub async fn get(&self, name: &str, limit: u64) -> Result<Option<Bytes>> {
        let key = self.folder.key(name);
        self.usage.lock().keys.insert(key.clone());
        match self.folder.store.get(&key, limit).await {
            Ok(object) => Ok(object.map(|object| object.bytes)),
            Err(error) if error.is_permanent() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The work can go on without the cache, so a failure is only logged.
    pub async fn put(&self, name: &str, bytes: Bytes) {
        match self
            .folder
            .store
            .put(&self.folder.key(name), bytes, PutMode::Overwrite)
            .await
        {
            Ok(_) => self.usage.lock().has_saved_any = true,
            Err(error) => tracing::warn!(%error, "not cached"),
        }
    }

    /// Whether the next run has less to read than this one had.
    pub fn has_grown(&self) -> bool {
        self.usage.lock().has_saved_any
    }

    /// Deletes the entries that this run did not ask for. Call it only after a run that finished.
    pub async fn drop_unused(&self) -> Result<()> {
        let Folder { store, prefix } = &self.folder;
        let stored = store.files(Listing::children(prefix)).await?;
        let keys = stored.into_iter().map(|object| object.key);
        let unused: Vec<String> = keys
            .filter(|key| !self.usage.lock().keys.contains(key))
            .collect();
        self.folder.store.discard(&unused).await;
        Ok(())
    }
}
