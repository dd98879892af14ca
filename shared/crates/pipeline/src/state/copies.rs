//! Remembers that a commit was made by copying another object. Only its event says so, and it is a sign of a lock.

use dredger_base::Result;
use dredger_store::Versioned;
use dredger_table::Table;
use serde::{Deserialize, Serialize};

use super::folder::State;

const RECORD_NAME: &str = "copied-commit";

#[derive(Serialize, Deserialize)]
struct CopiedCommit {
    key: String,
}

impl Versioned for CopiedCommit {
    const VERSION: u32 = 1;
}

impl State {
    pub async fn record_copied_commit(&self, table: &Table) -> Result<()> {
        let Some(key) = table.copied_commit.clone() else {
            return Ok(());
        };
        let document = self.record(&table.id(), RECORD_NAME);
        document.overwrite(&CopiedCommit { key }).await
    }

    /// The key of the table's latest such commit.
    pub async fn copied_commit(&self, table: &Table) -> Result<Option<String>> {
        let document = self.record::<CopiedCommit>(&table.id(), RECORD_NAME);
        let key = document.load().await?.found().map(|it| it.key);
        Ok(key.filter(|key| key.starts_with(&table.root.prefix)))
    }
}
