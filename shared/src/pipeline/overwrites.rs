//! Reports it when another writer overwrites a commit of ours, and stops a table where that happens twice.
//!
//! One overwritten compaction loses nothing. But a writer that does it again will sooner or later overwrite a commit
//! that something has built on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::context::Pipeline;
use super::records::Scope;
use super::state::MAX_SAVE_ATTEMPTS;
use crate::error::{Error, Result};
use crate::storage::Put;
use crate::table::Table;

const FORMAT_VERSION: u32 = 1;
const OVERWRITES_TO_STOP: usize = 2;

/// The versions of a table that were ours until they were overwritten. It outlives the ledger, which is only a cache.
#[derive(Serialize, Deserialize)]
struct Overwrites {
    version: u32,
    commits: BTreeSet<u64>,
}

/// What an overwrite means for the table.
enum Consequence {
    /// It has been reported before.
    NothingNew,
    Warned,
    Stopped,
}

impl Pipeline {
    fn overwrites_key(&self, table: &Table) -> String {
        self.state.record_key(&table.id(), "overwrites")
    }

    /// Records and reports that our commit of `version` was overwritten, unless that has been done already.
    pub(super) async fn report_overwrite(
        &self,
        table: &Table,
        task: &str,
        version: u64,
    ) -> Result<()> {
        let consequence = match self.record_overwrite(table, version).await? {
            Consequence::NothingNew => return Ok(()),
            Consequence::Warned => "work on the table will stop if it happens again",
            Consequence::Stopped => "work on the table has stopped",
        };
        let cause =
            format!("our commit {version} was overwritten by another writer, and {consequence}");
        let error = Error::damaged(cause)
            .with_remedy("make every writer use conditional PUT")
            .about(table.url());
        self.log_problem(task, Some(table), &error);
        self.state
            .record_refusal(table, task, &error, Scope::Incident)
            .await;
        Ok(())
    }

    async fn record_overwrite(&self, table: &Table, version: u64) -> Result<Consequence> {
        let key = self.overwrites_key(table);
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let stored = self.state.load::<Overwrites>(&key).await?;
            let is_absent = stored.is_absent();
            let mut record = match stored.value {
                Some(record) if record.version == FORMAT_VERSION => record,
                None if is_absent => Overwrites {
                    version: FORMAT_VERSION,
                    commits: BTreeSet::new(),
                },
                // A record that cannot be read stops the table, and replacing it would start the work again.
                _ => return Ok(Consequence::Stopped),
            };
            if !record.commits.insert(version) {
                return Ok(Consequence::NothingNew);
            }
            if self.state.save(&key, &record, stored.replacing).await? == Put::Written {
                let has_stopped = record.commits.len() >= OVERWRITES_TO_STOP;
                return Ok(if has_stopped {
                    Consequence::Stopped
                } else {
                    Consequence::Warned
                });
            }
        }
        Err(
            Error::transient("the record of overwritten commits kept changing")
                .with_remedy("try again"),
        )
    }

    /// Fails if the table has been stopped.
    pub(super) async fn check_overwrites(&self, table: &Table) -> Result<()> {
        let key = self.overwrites_key(table);
        let stored = self.state.load::<Overwrites>(&key).await?;
        let cause = match &stored.value {
            None if stored.is_absent() => return Ok(()),
            None => "its record of overwritten commits cannot be read",
            Some(record) if record.version != FORMAT_VERSION => {
                "its record of overwritten commits is of a later release"
            }
            Some(record) if record.commits.len() < OVERWRITES_TO_STOP => return Ok(()),
            Some(_) => "another writer has overwritten our commits more than once",
        };
        let remedy = format!(
            "make every writer use conditional PUT, and then delete {}",
            self.state.folder.store.url(&key)
        );
        Err(Error::refused(format!("work has stopped, because {cause}"))
            .with_remedy(remedy)
            .about(table.url()))
    }
}
