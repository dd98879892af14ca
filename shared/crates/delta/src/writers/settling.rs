//! Precautions against writers that do not commit by conditional PUT.

use std::time::Duration;

use dredger_base::{LOCAL_SETTLING_TIME, Result, SETTLING_TIME, age};
use dredger_store::Meta;
use dredger_table::{Settings, Table, Writers};
use tokio::time::Instant;

use crate::log::{Author, LogFile, LogListing, commit_version, is_our_commit};
use crate::snapshot::{DeltaSnapshot, OVERWRITABLE_FOR, history_changed, time_to_settle};

impl DeltaSnapshot {
    /// Whether this is a local folder with a writer whose rename can replace a commit of ours.
    pub fn has_renaming_writer(&self, table: &Table, settings: &Settings) -> bool {
        !table.store().capabilities().is_remote
            && settings.writers != Writers::Conditional
            && self.authors.values().any(Author::shows_renaming)
    }

    /// `None` where no commit of ours can be overwritten.
    fn settling_time(&self, table: &Table, settings: &Settings) -> Option<Duration> {
        if table.must_settle(settings) {
            return Some(SETTLING_TIME);
        }
        self.has_renaming_writer(table, settings)
            .then_some(LOCAL_SETTLING_TIME)
    }

    pub fn is_settling(&self, table: &Table, settings: &Settings) -> bool {
        self.settling_time(table, settings).is_some() && !self.unsettled.is_empty()
    }

    /// The latest version up to `newest`, and after the last checkpoint, that it is safe to write a checkpoint of.
    ///
    /// Readers skip every commit up to a checkpoint. If another writer later overwrote a commit of ours at that
    /// version, our checkpoint would hide its rows.
    pub fn version_to_checkpoint(
        &self,
        table: &Table,
        settings: &Settings,
        newest: u64,
    ) -> Option<u64> {
        let now = table.host.now();
        let safe_version = |commit: &LogFile| {
            let version = commit_version(&commit.meta.key).filter(|version| *version <= newest)?;
            let may_be_overwritten = table.must_settle(settings)
                && self.is_ours(version)
                && age(commit.meta.modified, now) < OVERWRITABLE_FOR;
            (!may_be_overwritten).then_some(version)
        };
        self.commits.iter().rev().find_map(safe_version)
    }

    /// The first of the commits of ours that end the log and are younger than `period`. A writer that
    /// has committed after one of ours has seen it, and will not overwrite it.
    pub async fn first_overwritable_version(
        &self,
        table: &Table,
        settings: &Settings,
        listing: &LogListing,
        period: Duration,
    ) -> Result<Option<u64>> {
        if !table.must_settle(settings) {
            return Ok(None);
        }
        let now = table.store_time_at(Instant::now()).await?;
        let mut first = None;
        for version in (0..=self.version).rev() {
            let Some(commit) = listing.commits.get(&version) else {
                break;
            };
            if age(commit.modified, now) >= period {
                break;
            }
            let is_ours = if Some(version) < self.checkpoint_version {
                is_our_commit(table, commit).await?
            } else {
                self.is_ours(version)
            };
            if !is_ours {
                break;
            }
            first = Some(version);
        }
        Ok(first)
    }

    /// Waits until every commit of ours in this snapshot is too old to be overwritten, and fails if one was.
    pub async fn settle(&mut self, table: &Table, settings: &Settings) -> Result<()> {
        let version_of = |commit: &Meta| commit_version(&commit.key);
        let first = self.unsettled.iter().filter_map(version_of).min();
        if let Some((first, settling_time)) = first.zip(self.settling_time(table, settings)) {
            let now = table.store_time_at(Instant::now()).await?;
            let time_left = |commit| time_to_settle(commit, now, settling_time);
            let wait = self.unsettled.iter().filter_map(time_left).max();
            tokio::time::sleep(wait.unwrap_or_default()).await;
            let listing = LogListing::from_version(table, first).await?;
            let etag_now =
                |commit: &Meta| Some(&listing.commits.get(&commit_version(&commit.key)?)?.etag);
            if self
                .unsettled
                .iter()
                .any(|commit| etag_now(commit) != Some(&commit.etag))
            {
                return Err(history_changed());
            }
        }
        self.unsettled.clear();
        Ok(())
    }
}
