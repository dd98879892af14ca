//! Precautions against writers that do not commit by conditional PUT.

use std::time::Duration;

use tokio::time::Instant;

use super::actions::Action;
use super::listing::{LogListing, commit_version};
use super::read::{LogFile, read_commits};
use super::snapshot::{DeltaSnapshot, history_changed};
use crate::budget::SETTLING_TIME;
use crate::error::Result;
use crate::host::{Time, age};
use crate::settings::Settings;
use crate::storage::Meta;
use crate::table::Table;

/// delta-rs's DynamoDB lock remembers the last version that it wrote for a day, and writes the next over ours.
pub const OVERWRITABLE_FOR: Duration = Duration::from_secs(2 * 86_400);

/// Spark's single-driver log store checks for a version and then writes it, so it can overwrite a commit of ours
/// just after it lands. That loses nothing unless we have built on it.
///
/// The store dated the commit, so `now` must be by the store's clock.
pub fn time_to_settle(commit: &Meta, now: Time) -> Option<Duration> {
    SETTLING_TIME
        .checked_sub(age(commit.modified, now))
        .filter(|left| !left.is_zero())
}

pub async fn is_our_commit(table: &Table, commit: &Meta) -> Result<bool> {
    let mut is_ours = false;
    let note = |_: &_, action| {
        is_ours |= matches!(action, Action::CommitInfo(info) if info.is_ours());
        Ok(())
    };
    read_commits(table, &[commit.clone().into()], note).await?;
    Ok(is_ours)
}

impl DeltaSnapshot {
    pub fn is_settling(&self, table: &Table, settings: &Settings) -> bool {
        table.must_settle(settings) && !self.unsettled.is_empty()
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
                && self.our_versions.contains(&version)
                && age(commit.meta.modified, now) < OVERWRITABLE_FOR;
            (!may_be_overwritten).then_some(version)
        };
        self.commits.iter().rev().find_map(safe_version)
    }

    /// The first of the commits of ours that end the log and are younger than [`OVERWRITABLE_FOR`]. A writer that
    /// has committed after one of ours has seen it, and will not overwrite it.
    pub async fn first_overwritable_version(
        &self,
        table: &Table,
        settings: &Settings,
        listing: &LogListing,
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
            if age(commit.modified, now) >= OVERWRITABLE_FOR {
                break;
            }
            // The snapshot knows nothing of the commits before its checkpoint.
            let is_ours = if Some(version) < self.checkpoint_version {
                is_our_commit(table, commit).await?
            } else {
                self.our_versions.contains(&version)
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
        let first = self
            .unsettled
            .iter()
            .filter_map(|commit| commit_version(&commit.key))
            .min();
        if let Some(first) = first.filter(|_| table.must_settle(settings)) {
            let now = table.store_time_at(Instant::now()).await?;
            let wait = self
                .unsettled
                .iter()
                .filter_map(|commit| time_to_settle(commit, now))
                .max();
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
