//! What has been committed since a cursor, for a caller that keeps counts and no snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use dredger_base::{Time, age};
use serde::{Deserialize, Serialize};

use super::file::{DataFile, Partition};

/// A place in a table's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub version: u64,
    /// Opaque. It tells this version from the same version of a table that has since been replaced.
    pub token: String,
}

/// Our commits that no other writer has built on yet, by version, each with its token once that has been seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnCommits(pub BTreeMap<u64, Option<String>>);

impl OwnCommits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn oldest(&self) -> Option<u64> {
        self.0.keys().next().copied()
    }

    pub fn watch(&mut self, version: u64, token: Option<String>) {
        let known = self.0.entry(version).or_default();
        *known = token.or(known.take());
    }

    /// A writer that has committed `version` will not go back to an earlier one.
    pub fn forget_before(&mut self, version: u64) {
        self.0 = self.0.split_off(&version);
    }
}

/// Which changes to read.
pub struct ChangeQuery<'a> {
    pub after: Cursor,
    /// Physical names.
    pub partition_columns: Vec<String>,
    /// Whether to stop before a commit of ours that has not settled.
    pub must_settle: bool,
    /// These are checked for having been overwritten, and kept up to date.
    pub own_commits: &'a mut OwnCommits,
}

/// How many of the latest row changes are remembered.
pub const RECENT_ROW_CHANGES: usize = 6;

/// An operation that a commit of ours could have made fail, such as a MERGE. Ledgers store it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowChange {
    pub version: u64,
    /// When it committed.
    pub time: Time,
    /// How long it ran, if it says.
    pub duration_millis: Option<u32>,
    /// Whether its condition shows that it also read the partitions that it did not change.
    pub reads_every_partition: bool,
}

impl RowChange {
    /// Whether a file of that date could be its work. The two dates may come from different clocks.
    pub fn may_have_written_at(&self, written: Time) -> bool {
        const LEEWAY: Duration = Duration::from_secs(60);
        age(written, self.time) <= self.duration().unwrap_or_default() + LEEWAY
            && age(self.time, written) <= LEEWAY
    }

    pub fn duration(&self) -> Option<Duration> {
        self.duration_millis
            .map(|millis| Duration::from_millis(millis.into()))
    }
}

/// What is known so far of the commit that a change belongs to.
#[derive(Clone, Debug)]
pub struct CommitSummary {
    pub cursor: Cursor,
    pub time: Time,
    pub is_ours: bool,
    pub row_change: Option<RowChange>,
    /// Whether it only adds files again that were in the table already, to give them statistics or row ids.
    pub repeats_files: bool,
}

/// One thing that a commit did.
pub enum Change {
    Added(Partition, Box<dyn DataFile>),
    Removed(Partition, Box<dyn DataFile>),
    /// A file was removed, and the commit does not say where it was or how large.
    RemovedUnknown,
    /// The schema or the properties were written, and the table has this fingerprint now.
    Redefined {
        fingerprint: u64,
    },
    /// Something changed that only a snapshot can account for.
    Other,
    /// The commit has no more changes.
    End,
}

/// Is shown each change with its commit.
pub type ChangeVisitor<'a> = &'a mut (dyn FnMut(&CommitSummary, Change) + Send);

/// How the reading of changes ended.
pub enum ChangesRead {
    All,
    /// Up to a commit of ours, which will have settled at this time.
    UntilUnsettled(Time),
    /// None, because the history no longer follows from the cursor, or a snapshot is cheaper.
    NeedsSnapshot {
        /// The versions of ours that are now another writer's.
        overwritten: Vec<u64>,
    },
}
