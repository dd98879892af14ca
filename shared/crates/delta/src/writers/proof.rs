//! Whether a commit of ours is safe from the table's other writers, where the store does not make it so.
//!
//! # Why it is safe
//!
//! A writer that checks for a version and then writes it can overwrite ours at any later time. That loses nothing by
//! itself, but whatever rested on our commit then undoes the writer's. So under `writers=detect` we commit only where
//! every recent commit proves its writer exclusive. Each of our commits records that, and the next look ends there.
//! Under `writers=any` we commit beside such a writer, but never on top of a commit of ours that it may still overwrite.
//!
//! No log can show a writer before its first commit. The settling in `settling.rs` narrows that race.

use std::collections::BTreeMap;
use std::time::Duration;

use dredger_base::{DAY, Error, Result, Time, Topic, WRITERS_RETRIES_END, abridged, age};
use dredger_store::Meta;
use dredger_table::{Settings, Table, Writers, unsettled_commit};
use tokio::time::Instant;

use crate::log::{
    Action, Author, LogFile, LogListing, PROVEN, RENAMING, commit_version, read_from_log,
};
use crate::snapshot::DeltaSnapshot;

/// A writer counts if it has committed within this long of the latest one, as a monthly job would have.
const RECENT: Duration = DAY.saturating_mul(30);
/// How many commits back each listing goes. The first is enough for a table that is compacted regularly.
const REACHES: [u64; 2] = [500, 10_000];
const COMMITS_AT_ONCE: usize = 64;

/// A look at a table's commits, newest first.
#[derive(Default)]
struct Look {
    /// When another writer last committed. Every commit of others that has been taken is exclusive.
    newest_foreign: Option<Time>,
    is_complete: bool,
}

impl Look {
    fn is_recent(&self, commit: &Meta) -> bool {
        self.newest_foreign
            .is_none_or(|newest| age(commit.modified, newest) <= RECENT)
    }

    fn take(&mut self, commit: &Meta, authors: &BTreeMap<u64, Author>) -> Result<()> {
        self.is_complete |= !self.is_recent(commit);
        let version = commit_version(&commit.key).unwrap_or_default();
        match authors.get(&version) {
            _ if self.is_complete => {}
            Some(Author::Dredger(mark)) => self.is_complete = mark == PROVEN,
            Some(Author::Exclusive) => drop(self.newest_foreign.get_or_insert(commit.modified)),
            Some(Author::Unproven(name)) if !name.is_empty() => {
                return Err(unproven(version, name));
            }
            _ => return Err(unproven(version, "a writer that gives no name")),
        }
        Ok(())
    }
}

fn unproven(version: u64, writer: &str) -> Error {
    let how = match writer {
        _ if writer.starts_with("delta-rs") => "upgrade it to 1.6.1 or later (1.0 in Rust)",
        _ if writer.starts_with("trino") => {
            "check that it has delta.s3.transaction-log-conditional-writes.enabled"
        }
        _ if writer.contains("Databricks") => {
            "keep other engines from committing beside it, or let it run OPTIMIZE"
        }
        _ if writer.contains("Spark") => {
            "give it a log store that uses conditional PUT, or the DynamoDB one"
        }
        _ => "make it commit by conditional PUT",
    };
    let writer = abridged(writer.into());
    held(
        format!("commit {version} is by {writer}, which is not shown to commit by conditional PUT"),
        how,
    )
}

fn held(cause: String, how: &str) -> Error {
    Error::refused(format!(
        "compaction is held: {cause}, and could overwrite a commit of Dredger's"
    ))
    .with_topic(Topic::UnprovenWriter)
    .with_remedy(how)
    .with_remedy(
        "once every writer is safe, set writers=conditional, or for their lock writers=dynamodb",
    )
    .with_remedy("writers=any accepts the race")
}

async fn read_authors(table: &Table, commits: &[Meta]) -> Result<BTreeMap<u64, Author>> {
    let files: Vec<LogFile> = commits.iter().cloned().map(LogFile::from).collect();
    let mut authors = BTreeMap::new();
    let note = |file: &LogFile, action| {
        if let (Action::CommitInfo(info), Some(version)) = (action, commit_version(&file.meta.key))
        {
            authors.insert(version, Author::of(file, &info));
        }
        Ok(())
    };
    read_from_log(table, &files, note).await?;
    Ok(authors)
}

fn needs_proof(table: &Table, settings: &Settings) -> bool {
    settings.writers == Writers::Detect && table.must_settle(settings)
}

impl DeltaSnapshot {
    /// Serves `OverwriteGuard::check_commit`.
    pub async fn check_exposure(&self, table: &Table, settings: &Settings) -> Result<()> {
        if needs_proof(table, settings) {
            return self.prove_writers(table).await;
        }
        if table.accepts_overwrites(settings) && self.is_ours(self.version) {
            let now = table.store_time_at(Instant::now()).await?;
            if age(self.head.modified, now) < WRITERS_RETRIES_END {
                return Err(unsettled_commit(self.version, self.head.modified));
            }
        }
        Ok(())
    }

    /// Whether the commits after `checked`, at which [`Self::check_exposure`] passed, would make it fail.
    pub fn is_exposed_since(&self, checked: u64, table: &Table, settings: &Settings) -> bool {
        let is_proven = |version| {
            let author = self.authors.get(&version);
            matches!(author, Some(Author::Dredger(_) | Author::Exclusive))
        };
        let has_unproven_writer =
            needs_proof(table, settings) && !(checked + 1..=self.version).all(is_proven);
        let ends_in_ours = self.version > checked && self.is_ours(self.version);
        has_unproven_writer || (table.accepts_overwrites(settings) && ends_in_ours)
    }

    /// What a commit that follows this version records of the writers.
    pub fn writers_mark(&self, table: &Table, settings: &Settings) -> Option<&'static str> {
        if needs_proof(table, settings) {
            return Some(PROVEN);
        }
        self.has_renaming_writer(table, settings)
            .then_some(RENAMING)
    }

    async fn prove_writers(&self, table: &Table) -> Result<()> {
        let mut look = Look::default();
        for commit in self.commits.iter().rev() {
            look.take(&commit.meta, &self.authors)?;
        }
        let mut unread_below = self.checkpoint_version.map_or(0, |version| version + 1);
        for first in REACHES.map(|reach| self.version.saturating_sub(reach)) {
            if look.is_complete || first >= unread_below {
                continue;
            }
            let listing = LogListing::from_version(table, first).await?;
            let newest_first = listing.commits.range(first..unread_below).rev();
            let commits: Vec<Meta> = newest_first.map(|(_, commit)| commit.clone()).collect();
            for commits in commits.chunks(COMMITS_AT_ONCE) {
                if look.is_complete || !look.is_recent(&commits[0]) {
                    return Ok(());
                }
                let authors = read_authors(table, commits).await?;
                commits
                    .iter()
                    .try_for_each(|commit| look.take(commit, &authors))?;
            }
            // Below a commit that has been cleaned up there are none.
            unread_below = if listing.commits.contains_key(&first) {
                first
            } else {
                0
            };
        }
        if look.is_complete || look.newest_foreign.is_some() {
            return Ok(());
        }
        let cause =
            "its log no longer has a commit of its writer, which is therefore unknown".into();
        Err(held(cause, "wait for that writer's next commit"))
    }
}
