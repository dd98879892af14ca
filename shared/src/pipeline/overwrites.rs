//! Notices when another writer overwrites a commit of ours, and stops a table where that happens twice.
//!
//! One overwritten compaction loses nothing. But a writer that does it again will sooner or later overwrite a commit
//! that something has built on.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Pipeline;
use super::state::MAX_SAVE_ATTEMPTS;
use crate::error::{Error, Result};
use crate::host::{DAY, age};
use crate::log::actions::Action;
use crate::log::{LogListing, Table, read_commits};
use crate::storage::{Meta, Put, PutMode};

const FORMAT_VERSION: u32 = 1;
const OVERWRITES_TO_STOP: usize = 2;

/// Our commits that no other writer has built on yet, each with its ETag once that has been seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnCommits(BTreeMap<u64, Option<String>>);

impl OwnCommits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn oldest(&self) -> Option<u64> {
        self.0.keys().next().copied()
    }

    pub fn watch(&mut self, version: u64, etag: Option<String>) {
        let known = self.0.entry(version).or_default();
        *known = etag.or(known.take());
    }

    /// A writer that has committed `version` will not go back to an earlier one.
    pub fn forget_before(&mut self, version: u64) {
        self.0 = self.0.split_off(&version);
    }

    /// Forgets and returns the versions that are no longer ours. `listing` starts at the oldest, or before it.
    pub async fn take_overwritten(&mut self, table: &Table, listing: &LogListing) -> Result<Vec<u64>> {
        let mut overwritten = Vec::new();
        for (version, etag) in std::mem::take(&mut self.0) {
            let Some(commit) = listing.commits.get(&version) else { continue };
            if etag.as_ref() != Some(&commit.etag) && !is_ours(table, commit).await? {
                overwritten.push(version);
            } else if age(commit.modified, table.host.now()) < 2 * DAY {
                self.0.insert(version, Some(commit.etag.clone()));
            }
        }
        Ok(overwritten)
    }
}

async fn is_ours(table: &Table, commit: &Meta) -> Result<bool> {
    let mut is_ours = false;
    let note = |_: &_, action| {
        is_ours |= matches!(action, Action::CommitInfo(info) if info.is_ours());
        Ok(())
    };
    read_commits(table, &[commit.clone().into()], note).await?;
    Ok(is_ours)
}

/// The versions of a table that were ours until they were overwritten. It outlives the ledger, which is only a cache.
#[derive(Serialize, Deserialize)]
struct Overwrites {
    version: u32,
    commits: BTreeSet<u64>,
}

impl Pipeline {
    fn overwrites_key(&self, table: &Table) -> String {
        self.state.record_key(&table.root.prefix, "overwrites")
    }

    /// Records and reports that our commit of `version` was overwritten, unless that has been done already.
    pub(super) async fn report_overwrite(&self, table: &Table, task: &str, version: u64) -> Result<()> {
        let key = self.overwrites_key(table);
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let (stored, mode) = self.state.load::<Overwrites>(&key).await?;
            let mut record = stored.unwrap_or(Overwrites { version: FORMAT_VERSION, commits: BTreeSet::new() });
            if !record.commits.insert(version) {
                return Ok(());
            }
            if self.state.save(&key, &record, mode).await? == Put::Written {
                let consequence = match record.commits.len() {
                    ..OVERWRITES_TO_STOP => "work on the table will stop if it happens again",
                    _ => "work on the table has stopped",
                };
                let error = Error::damaged(format!(
                    "our commit {version} was overwritten by another writer, and {consequence}"
                ));
                let error = error.with_remedy("make every writer use conditional PUT").about(table.url());
                self.log_problem(task, Some(table), &error);
                self.state.record_refusal(table, task, &error).await;
                return Ok(());
            }
        }
        Err(Error::transient("the record of overwritten commits kept changing").with_remedy("try again"))
    }

    /// Fails if the table has been stopped.
    pub(super) async fn check_overwrites(&self, table: &Table) -> Result<()> {
        let key = self.overwrites_key(table);
        let cause = match self.state.load::<Overwrites>(&key).await? {
            (_, PutMode::Create) => return Ok(()),
            (Some(record), _) if record.version != FORMAT_VERSION => {
                "its record of overwritten commits is of a later release"
            }
            (Some(record), _) if record.commits.len() < OVERWRITES_TO_STOP => return Ok(()),
            (Some(_), _) => "another writer has overwritten our commits more than once",
            (None, _) => "its record of overwritten commits cannot be read",
        };
        let remedy = format!("make every writer use conditional PUT, and then delete {}", self.state.0.store.url(&key));
        Err(Error::refused(format!("work has stopped, because {cause}")).with_remedy(&remedy).about(table.url()))
    }
}
