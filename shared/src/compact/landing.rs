//! Collects what the rewrite produces, commits it now and then, and keeps the report.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::bins::Bin;
use super::classify::describe_partition;
use super::rewriting::{News, Rewritten};
use super::{CompactReport, Compaction, Partition};
use crate::error::{ErrorKind, Failure, Result};
use crate::host::{Deadline, HOUR, age};
use crate::log::{Committer, Operation, Swap, Table};

/// Each commit can fail a writer's MERGE and must settle, so commits are seldom.
const COMMIT_INTERVAL: Duration = Duration::from_secs(300);
const MAX_REMOVES_PER_COMMIT: usize = 100_000;
/// Vacuum may delete an uncommitted file after 24 hours.
const MAX_OUTPUT_AGE_HOURS: u32 = 12;

pub struct Lander<'a> {
    pub table: &'a Table,
    pub task: &'a Compaction,
    pub bins: &'a [Bin],
    pub partition_names: &'a [String],
    pub committer: Committer,
    pub operation: Operation,
    pub deadline: Deadline,
    pub report: &'a mut CompactReport,
}

impl Lander<'_> {
    /// Returns whether the table's definition changed, so that the work must be planned again.
    pub async fn land_all(mut self, mut news: UnboundedReceiver<News>) -> Result<bool> {
        let (total, mut read) = (self.bins.iter().map(Bin::bytes).fold(0, u64::saturating_add), 0u64);
        let (mut pending, mut removes, mut compacted) = (Vec::new(), 0, BTreeSet::new());
        let mut next_commit = Deadline::after(Some(COMMIT_INTERVAL));
        let mut unreached: Vec<u64> = self.bins.iter().map(|bin| bin.files.len() as u64).collect();
        self.report.files_remaining += unreached.iter().sum::<u64>();
        while let Some(item) = news.recv().await {
            match item {
                News::Read(bytes) => {
                    read = read.saturating_add(bytes).min(total);
                    self.task.progress.iter().for_each(|progress| progress(read, total));
                }
                News::Rewritten(unit) => {
                    removes += unit.swap.removes.len();
                    unreached[unit.bin] -= unit.swap.removes.len() as u64;
                    pending.push(unit);
                }
                other => self.note_problem(other, &mut unreached),
            }
            if !pending.is_empty() && (next_commit.has_passed() || removes >= MAX_REMOVES_PER_COMMIT) {
                self.commit(std::mem::take(&mut pending), &mut compacted).await?;
                (next_commit, removes) = (Deadline::after(Some(COMMIT_INTERVAL)), 0);
                if self.committer.is_plan_void() {
                    news.close();
                }
            }
        }
        self.commit(pending, &mut compacted).await?;
        Ok(self.committer.is_plan_void())
    }

    fn note_problem(&mut self, news: News, unreached: &mut [u64]) {
        let report = &mut *self.report;
        let (bin, files) = match news {
            News::Skipped { bin, path, error } if error.kind() == ErrorKind::Refused => {
                report.warnings.push(error.about(format!("{path} was left alone")).to_string());
                (bin, 1)
            }
            News::Skipped { bin, path, error } => {
                let error = error.with_remedy(
                    "it was left alone: rewrite it with the engine that wrote it, or if none can read it, restore it",
                );
                report.failures.push(Failure::new(path, error));
                (bin, 1)
            }
            News::BinFailed { bin, error } => {
                let partition = describe_partition(self.partition_names, &self.bins[bin].partition);
                report.should_retry |= !error.is_permanent();
                report
                    .failures
                    .push(Failure::new(if partition.is_empty() { self.table.url() } else { partition }, &error));
                (bin, if error.is_permanent() { unreached[bin] } else { 0 })
            }
            News::Unchanged { bin } => (bin, 1),
            News::TooSlow { path } => {
                let reason = "it could not have been rewritten in the time that was left; allow more time";
                return report.warnings.push(format!("{path} was left alone: {reason}"));
            }
            News::Read(_) | News::Rewritten(_) => return,
        };
        unreached[bin] -= files;
        report.files_remaining -= files;
    }

    async fn commit(&mut self, units: Vec<Rewritten>, compacted: &mut BTreeSet<Partition>) -> Result<()> {
        let now = self.table.host.now();
        let is_fresh =
            |unit: &Rewritten| unit.oldest_output.is_none_or(|time| age(time, now) < HOUR * MAX_OUTPUT_AGE_HOURS);
        let (units, mut dropped): (Vec<_>, Vec<_>) = units.into_iter().partition(is_fresh);
        if !units.is_empty() {
            let swaps: Vec<&Swap> = units.iter().map(|unit| &unit.swap).collect();
            self.report.is_committing = true;
            let landing = self.committer.commit(&swaps, &self.operation, self.deadline).await?;
            self.report.is_committing = false;
            self.report.version = landing.version.or(self.report.version);
            self.report.commits += u64::from(landing.version.is_some());
            for (unit, has_landed) in units.into_iter().zip(landing.landed) {
                self.report.files_remaining =
                    self.report.files_remaining.saturating_sub(unit.swap.removes.len() as u64);
                if has_landed {
                    self.report.partitions += u64::from(compacted.insert(self.bins[unit.bin].partition.clone()));
                    self.report.count(&unit);
                } else {
                    self.report.conflicts += 1;
                    dropped.push(unit);
                }
            }
        }
        self.table.store().discard(&dropped.into_iter().flat_map(|unit| unit.keys).collect::<Vec<_>>()).await;
        Ok(())
    }
}
