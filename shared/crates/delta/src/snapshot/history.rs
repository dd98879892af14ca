//! When each version was committed, and which versions can still be loaded.

use dredger_base::{Result, Time};
use dredger_store::Meta;
use dredger_table::Table;

use super::features::Features;
use super::load::DeltaSnapshot;
use crate::log::{Action, LogListing, read_commits};

/// The whole log up to a snapshot's version.
pub struct History {
    pub listing: LogListing,
    has_commit_timestamps: bool,
}

impl History {
    pub async fn load(
        table: &Table,
        snapshot: &DeltaSnapshot,
        features: &Features,
    ) -> Result<Self> {
        let mut listing = LogListing::from_version(table, 0).await?;
        snapshot.confirm_in(&listing)?;
        listing
            .commits
            .retain(|version, _| *version <= snapshot.version);
        listing
            .checkpoints
            .retain(|version, _| *version <= snapshot.version);
        Ok(Self {
            listing,
            has_commit_timestamps: features.has_commit_timestamps,
        })
    }

    /// The version that was current at `time`, if the log still has its commit.
    pub async fn version_at(&self, table: &Table, time: Time) -> Result<Option<u64>> {
        let commits: Vec<(&u64, &Meta)> = self.listing.commits.iter().collect();
        let count = if self.has_commit_timestamps {
            count_by_timestamp(table, &commits, time).await?
        } else {
            count_by_file_date(&commits, time)
        };
        Ok(count.checked_sub(1).map(|last| *commits[last].0))
    }

    /// The oldest version that can be loaded.
    pub fn oldest_loadable(&self) -> u64 {
        let oldest = self.listing.checkpoints.keys().next();
        let first_checkpoint = oldest.filter(|_| !self.listing.commits.contains_key(&0));
        first_checkpoint.copied().unwrap_or(0)
    }
}

/// How many commits are no later than `time`. Spark makes the files' dates increase, by a millisecond where they do
/// not, so a run of such dates is never split.
fn count_by_file_date(commits: &[(&u64, &Meta)], time: Time) -> usize {
    let mut previous = i64::MIN;
    let mut run_start = 0;
    for (position, (_, commit)) in commits.iter().enumerate() {
        let date = commit.modified.timestamp_millis();
        if date > previous {
            run_start = position;
        }
        previous = date.max(previous + 1);
        if date > time.timestamp_millis()
            || (previous > time.timestamp_millis() && position > run_start)
        {
            return run_start;
        }
    }
    commits.len()
}

async fn count_by_timestamp(table: &Table, commits: &[(&u64, &Meta)], time: Time) -> Result<usize> {
    let mut low = 0;
    let mut high = commits.len();
    while low < high {
        let middle = low.midpoint(high);
        // Commits from before the feature was turned on have only their file's date.
        let mut millis = commits[middle].1.modified.timestamp_millis();
        let find = |_: &_, action| {
            if let Action::CommitInfo(info) = action {
                millis = info.in_commit_timestamp().unwrap_or(millis);
            }
            Ok(())
        };
        read_commits(table, &[commits[middle].1.clone().into()], find).await?;
        if millis <= time.timestamp_millis() {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}
