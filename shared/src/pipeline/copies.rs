//! Remembers that a commit was made by copying another object. Only its event says so, and it is a sign of a lock.

use serde::{Deserialize, Serialize};

use super::state::State;
use crate::error::Result;
use crate::storage::PutMode;
use crate::table::Table;

const FORMAT_VERSION: u32 = 1;
const RECORD_NAME: &str = "copied-commit";

#[derive(Serialize, Deserialize)]
struct CopiedCommit {
    version: u32,
    key: String,
}

impl State {
    pub async fn record_copied_commit(&self, table: &Table) -> Result<()> {
        let Some(key) = table.copied_commit.clone() else {
            return Ok(());
        };
        let record = CopiedCommit {
            version: FORMAT_VERSION,
            key,
        };
        let record_key = self.record_key(&table.id(), RECORD_NAME);
        self.save(&record_key, &record, PutMode::Overwrite).await?;
        Ok(())
    }

    /// The key of the table's latest such commit.
    pub async fn copied_commit(&self, table: &Table) -> Result<Option<String>> {
        let record_key = self.record_key(&table.id(), RECORD_NAME);
        let record = self.load::<CopiedCommit>(&record_key).await?.value;
        let is_usable = |it: &CopiedCommit| {
            it.version == FORMAT_VERSION && it.key.starts_with(&table.root.prefix)
        };
        Ok(record.filter(is_usable).map(|it| it.key))
    }
}
