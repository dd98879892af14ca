//! The `count` handler: from notices to the tables that they concern, each counted once.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::context::Pipeline;
use super::job::check_version;
use super::queue::decode_message;
use super::schedule::Occasion;
use crate::error::{ErrorKind, Result};
use crate::formats::table_announced_by;
use crate::host::Deadline;
use crate::storage::StoreId;
use crate::table::{Table, TableId};

const TABLES_AT_ONCE: usize = 8;

/// A reason to look at a table. What has changed is then read from the table itself.
#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
    /// An object was written.
    Object {
        store: StoreId,
        key: String,
        is_copy: bool,
    },
    /// From `count` to itself, when a cooldown or a settling time ends.
    Wake { table: String },
}

impl Notice {
    /// `None` if the message is no wake-up.
    pub fn from_wake(message: &Value) -> Result<Option<Self>> {
        let Some(table) = message["wake"].as_str() else {
            return Ok(None);
        };
        check_version(decode_message(message["version"].clone())?)?;
        Ok(Some(Self::Wake {
            table: table.into(),
        }))
    }
}

/// How the counting of each table ended.
pub type CountResults = BTreeMap<TableId, Result<()>>;

impl Pipeline {
    /// Counts the tables that `notices` concern, and returns how many there were. Fails if any of them does.
    pub(super) async fn count(&self, notices: Vec<Notice>, deadline: Deadline) -> Result<usize> {
        deadline
            .bound(self.learn_of_tables_in(notices.iter()))
            .await?;
        let results = self
            .count_tables(self.tables_to_count(notices), deadline)
            .await?;
        let tables = results.len();
        results.into_values().collect::<Result<()>>()?;
        Ok(tables)
    }

    pub(super) fn tables_to_count(&self, notices: Vec<Notice>) -> Vec<Table> {
        let catalog = self.estate.tables_under(self.first_root());
        let table_of = |notice: Notice| {
            let table = match &notice {
                Notice::Wake { table } => self.table_named(table),
                Notice::Object {
                    store,
                    key,
                    is_copy,
                } => {
                    let prefix = catalog.table_changed_by(key)?;
                    let is_announcement = table_announced_by(key).is_some();
                    match self.table_at(store, prefix) {
                        // The catalog does not have it.
                        Ok(table) if is_announcement && table.format.has_log() => return None,
                        table => table.map(|table| Table {
                            copied_commit: (*is_copy && !is_announcement).then(|| key.clone()),
                            is_about_to_commit: is_announcement,
                            ..table
                        }),
                    }
                }
            };
            table
                .inspect_err(|error| tracing::warn!(%error, "event dropped"))
                .ok()
        };
        notices.into_iter().filter_map(table_of).collect()
    }

    /// Fails as a whole only if the rules cannot be read.
    pub(super) async fn count_tables(
        &self,
        mut tables: Vec<Table>,
        deadline: Deadline,
    ) -> Result<CountResults> {
        if tables.is_empty() {
            return Ok(CountResults::new());
        }
        // Each job reads the rules again, and notices if they have been lost.
        let rules = &deadline.bound(self.rules_file.load_to_obey(false)).await?;
        // Of several notices about one table, the last is kept, so those that say more go last.
        tables.sort_by_key(|table| (table.copied_commit.clone(), table.is_about_to_commit));
        let distinct: BTreeMap<TableId, Table> = tables
            .into_iter()
            .map(|table| (table.id(), table))
            .collect();
        let count = |(id, table): (TableId, Table)| async move {
            let counting = async {
                deadline
                    .bound(self.state.record_copied_commit(&table))
                    .await?;
                self.refresh_ledger(&table, rules, Occasion::Event, deadline)
                    .await
            };
            match counting.await {
                Err(error) if error.kind() != ErrorKind::NotATable => (id, Err(error)),
                _ => (id, Ok(())),
            }
        };
        Ok(stream::iter(distinct)
            .map(count)
            .buffered(TABLES_AT_ONCE)
            .collect()
            .await)
    }
}
