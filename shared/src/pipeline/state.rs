//! The state bucket: where ledgers, records, the history, the journal of deleted keys and caches are kept.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ledger::{LEDGER_FORMAT_VERSION, Ledger};
use crate::error::Result;
use crate::limits;
use crate::storage::{Folder, Listing, Put, PutMode, StoreId};
use crate::table::TableId;

pub const MAX_SAVE_ATTEMPTS: usize = 5;
const OTHER_STORES: &str = "_dredger-stores/";

/// What was found under a key.
pub struct Stored<T> {
    /// `None` if it is absent or unreadable.
    pub value: Option<T>,
    /// The condition that replaces just what was found.
    pub replacing: PutMode,
}

impl<T> Stored<T> {
    pub fn is_absent(&self) -> bool {
        self.replacing == PutMode::Create
    }
}

/// The folder that holds the pipeline's state.
#[derive(Clone)]
pub struct State {
    pub folder: Folder,
    /// The tables of this store have keys without the store's name in them.
    first_store: StoreId,
}

impl State {
    pub fn new(folder: Folder, first_store: StoreId) -> Self {
        Self {
            folder,
            first_store,
        }
    }

    /// The folder that holds one kind of state for one table.
    pub fn folder_of(&self, kind: &str, table: &TableId) -> Folder {
        let path = format!("{kind}/{}", self.path_of(table));
        self.folder.at(self.folder.key(&path))
    }

    /// Where a table's state lies within each kind. The kind comes first, since grants and expiry go by it.
    pub fn path_of(&self, table: &TableId) -> String {
        if table.store == self.first_store {
            return table.prefix.clone();
        }
        format!("{OTHER_STORES}{}{}", table.store.as_folder(), table.prefix)
    }

    fn ledger_key(&self, table: &TableId) -> String {
        self.folder_of("ledgers", table).key("ledger.json")
    }

    pub fn record_key(&self, table: &TableId, name: &str) -> String {
        self.folder_of("status", table).key(&format!("{name}.json"))
    }

    pub fn journal(&self, table: &TableId) -> Folder {
        self.folder_of("deleted", table)
    }

    pub fn cache(&self, table: &TableId) -> Folder {
        self.folder_of("log-cache", table)
    }

    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Stored<T>> {
        match self.folder.store.get(key, limits::LEDGER_BYTES).await {
            Ok(Some(object)) => Ok(Stored {
                value: serde_json::from_slice(&object.bytes).ok(),
                replacing: PutMode::Replace(object.etag),
            }),
            Ok(None) => Ok(Stored {
                value: None,
                replacing: PutMode::Create,
            }),
            Err(error) if error.is_permanent() => Ok(Stored {
                value: None,
                replacing: PutMode::Overwrite,
            }),
            Err(error) => Err(error),
        }
    }

    pub async fn save(
        &self,
        key: &str,
        value: &(impl Serialize + Sync),
        mode: PutMode,
    ) -> Result<Put> {
        self.folder
            .store
            .put(key, serde_json::to_vec(value)?.into(), mode)
            .await
    }

    /// A ledger of an unknown format counts as unreadable.
    pub async fn load_ledger(&self, table: &TableId) -> Result<Stored<Ledger>> {
        let mut stored = self.load::<Ledger>(&self.ledger_key(table)).await?;
        stored.value.take_if(|ledger| {
            ledger.version != LEDGER_FORMAT_VERSION || ledger.commit > i64::MAX as u64
        });
        Ok(stored)
    }

    pub async fn save_ledger(
        &self,
        table: &TableId,
        ledger: &Ledger,
        mode: PutMode,
    ) -> Result<Put> {
        let bytes = serde_json::to_vec(ledger)?;
        let within_limit = limits::check("its ledger", bytes.len() as u64, limits::LEDGER_BYTES);
        within_limit.map_err(|error| {
            error.with_remedy("run dredger compact on it, or give it fewer partitions")
        })?;
        self.folder
            .store
            .put(&self.ledger_key(table), bytes.into(), mode)
            .await
    }

    /// Changes the table's ledger, if it has one.
    pub async fn amend_ledger(
        &self,
        table: &TableId,
        change: impl Fn(&mut Ledger) + Send,
    ) -> Result<()> {
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let stored = self.load_ledger(table).await?;
            let Some(mut ledger) = stored.value else {
                break;
            };
            change(&mut ledger);
            if self.save_ledger(table, &ledger, stored.replacing).await? == Put::Written {
                break;
            }
        }
        Ok(())
    }

    pub async fn has_ledgers_under(&self, root: &Folder) -> Result<bool> {
        let id = TableId {
            store: root.store.id().clone(),
            prefix: root.prefix.clone(),
        };
        self.folder
            .store
            .has_objects_under(&self.folder_of("ledgers", &id).prefix)
            .await
    }

    /// The prefix of every table of `store` that has a ledger or a record.
    pub async fn tables_in(&self, store: &StoreId) -> Result<BTreeSet<String>> {
        let whole_store = TableId {
            store: store.clone(),
            prefix: String::new(),
        };
        let mut prefixes = BTreeSet::new();
        for kind in ["ledgers", "status"] {
            let folder = self.folder_of(kind, &whole_store).prefix;
            let listing = Listing::everything(&folder);
            for file in self.folder.store.list_all(listing).await?.objects {
                let prefix = file.key[folder.len()..].trim_end_matches(|c| c != '/');
                prefixes.insert(prefix.to_owned());
            }
        }
        prefixes.retain(|prefix| !prefix.starts_with(OTHER_STORES));
        Ok(prefixes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::storage::LocalStore;

    #[test]
    fn the_same_prefix_in_another_store_has_other_keys() {
        let [first, second] = ["a", "b"].map(|bucket| StoreId::S3 {
            bucket: bucket.into(),
        });
        let state = State::new(Folder::new(Arc::new(LocalStore), ""), first.clone());
        let keys = [first, second].map(|store| {
            state.ledger_key(&TableId {
                store,
                prefix: "t/".into(),
            })
        });
        assert_eq!(
            keys,
            [
                "ledgers/t/ledger.json",
                "ledgers/_dredger-stores/s3/b/t/ledger.json"
            ]
        );
    }
}
