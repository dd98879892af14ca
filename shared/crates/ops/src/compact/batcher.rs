//! Collects what the rewrite produces, commits it now and then, and keeps the report.
//!
//! A *bin* is a group of one partition's files that the plan merges. Each bin yields one or more
//! results, and a result can be committed without the others.
//!
//! Outputs are deleted here only when they are certain never to be committed: when they were too
//! old to offer, or the commit called them lost. After an error they stay, for vacuum to judge.
//! So do those that workers made, since another committer may have committed them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use dredger_base::{Deadline, Error, Failure, Result, WarningCode, Warns, age, budget, total};
use dredger_table::{
    Commit, DataFile, EXPORTS, Fate, FileReplacement, Partition, Table, Workable, await_the_moment,
};
use tokio::sync::mpsc::UnboundedReceiver;

use super::plan::Bin;
use super::report::CompactReport;
use super::rewriting::{RewriteEvent, Rewritten};
use super::task::Compaction;

/// Commits are seldom, because each can make a writer's MERGE fail, and the next may have to wait
/// for it to settle.
const COMMIT_INTERVAL: Duration = Duration::from_secs(300);
/// The least time between the commits of a job that has workers.
pub const COMMIT_SPACING: Duration = Duration::from_secs(10);
pub const MAX_REMOVES_PER_COMMIT: usize = 100_000;
/// An older output is never committed, because vacuum may delete an uncommitted file after 24
/// hours.
const MAX_OUTPUT_AGE: Duration = Duration::from_secs(12 * 3_600);

/// Whether a plan still fits the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanState {
    Valid,
    /// The table's definition has changed, so the work must be planned again.
    Void,
}

/// Commits the results of one plan, in batches.
pub struct CommitBatcher<'a> {
    pub table: &'a Table,
    pub task: &'a Compaction,
    pub bins: &'a [Bin],
    pub to_fold: &'a [Arc<dyn DataFile>],
    /// The one that the plan was made from.
    pub snapshot: &'a dyn Workable,
    pub commit: Box<dyn Commit>,
    /// Whether a second commit might have to wait long for the first, so that results are gathered into one.
    pub is_gathering: bool,
    /// Whether nobody else can have been offered these results.
    pub owns_outputs: bool,
    pub deadline: Deadline,
    pub report: &'a mut CompactReport,
    /// The partitions that this compaction has changed so far.
    pub compacted: &'a mut BTreeSet<Partition>,
}

/// The results that wait for the next commit.
struct Batch {
    results: Vec<Rewritten>,
    inputs: usize,
    due: Deadline,
}

impl Batch {
    fn new(is_gathering: bool) -> Self {
        let interval = if is_gathering {
            MAX_OUTPUT_AGE / 2
        } else {
            COMMIT_INTERVAL
        };
        Self {
            results: Vec::new(),
            inputs: 0,
            due: Deadline::after(Some(interval)),
        }
    }

    fn is_due(&self) -> bool {
        !self.results.is_empty() && (self.due.has_passed() || self.inputs >= MAX_REMOVES_PER_COMMIT)
    }
}

impl CommitBatcher<'_> {
    /// Takes events until the rewrite ends. It commits whenever a batch is due, and at the end.
    pub async fn commit_all(
        mut self,
        mut events: UnboundedReceiver<RewriteEvent>,
    ) -> Result<PlanState> {
        let bytes_in_all = total(self.bins.iter().map(Bin::bytes));
        let mut bytes_done = 0u64;
        // The inputs of each bin that no event has accounted for yet.
        let mut unreached_by_bin: Vec<u64> =
            self.bins.iter().map(|bin| bin.files.len() as u64).collect();
        self.report.files_remaining += unreached_by_bin.iter().sum::<u64>();
        let mut batch = Batch::new(self.is_gathering);
        while let Some(event) = events.recv().await {
            match event {
                RewriteEvent::Advanced(bytes) => {
                    bytes_done = bytes_done.saturating_add(bytes).min(bytes_in_all);
                    if let Some(progress) = &self.task.progress {
                        progress(bytes_done, bytes_in_all);
                    }
                }
                RewriteEvent::Rewritten(result) => {
                    let inputs = result.replacement.inputs.len();
                    unreached_by_bin[result.bin] -= inputs as u64;
                    batch.inputs += inputs;
                    batch.results.push(result);
                }
                RewriteEvent::Warning(code, message) => self.report.warn(code, message),
                RewriteEvent::Unchanged { bin } => self.give_up(&mut unreached_by_bin[bin], 1),
                RewriteEvent::Skipped { bin, path, error } => {
                    self.report.note_skipped(path, error);
                    self.give_up(&mut unreached_by_bin[bin], 1);
                }
                RewriteEvent::TooSlow { path } => self.report.note_too_slow(&path),
                RewriteEvent::BinFailed { bin, error } => {
                    let partition = &self.bins[bin].partition;
                    self.report.note_failed(self.snapshot, partition, &error);
                    let hopeless = if error.is_permanent() {
                        unreached_by_bin[bin]
                    } else {
                        0
                    };
                    self.give_up(&mut unreached_by_bin[bin], hopeless);
                }
            }
            if batch.is_due() {
                self.commit_batch(batch.results).await?;
                batch = Batch::new(self.is_gathering);
                if self.commit.is_plan_void() {
                    // This stops the rewrite. The results already sent will all be lost.
                    events.close();
                }
            }
        }
        self.commit_batch(batch.results).await?;
        // Folding is what lets the last delete files go, so it waits for the run that finishes the merges.
        if unreached_by_bin.iter().all(|files| *files == 0) {
            self.fold().await?;
        }
        Ok(if self.commit.is_plan_void() {
            PlanState::Void
        } else {
            PlanState::Valid
        })
    }

    async fn fold(&mut self) -> Result<()> {
        if self.to_fold.is_empty() || self.commit.is_plan_void() {
            return Ok(());
        }
        self.await_the_moment().await?;
        self.report.state.is_committing = true;
        let folded = self.commit.fold(self.to_fold, self.deadline).await?;
        self.note_commit(folded.version);
        self.report.files_folded += folded.files;
        self.report.conflicts += folded.conflicts;
        for (path, error) in folded.skipped {
            self.report.note_skipped(path, error);
        }
        Ok(())
    }

    async fn await_the_moment(&mut self) -> Result<()> {
        if let Some(turn) = self.report.state.next_commit {
            turn.passing().await;
        }
        if self.task.is_cancelled().await {
            self.report.state.is_cancelled = true;
            return Err(Error::refused("the job was cancelled"));
        }
        // Looking takes requests, which a table of appends need not pay for.
        if self.snapshot.row_changes().is_empty() {
            return Ok(());
        }
        let deadline = self.deadline.leaving(budget::FOR_SETTLING_AND_THE_COMMIT);
        match await_the_moment(self.table, &mut *self.commit, deadline).await {
            // The commit looks again, and has the patience for a store that fails now and then.
            Err(error) if !error.is_permanent() => Ok(()),
            other => other,
        }
    }

    fn note_commit(&mut self, version: Option<u64>) {
        self.report.state.is_committing = false;
        if version.is_some() {
            self.report.version = version;
            self.report.commits += 1;
            if let Some(turn) = &mut self.report.state.next_commit {
                *turn = Deadline::after(Some(COMMIT_SPACING));
            }
        }
    }

    /// Stops counting as remaining some files that another run could not rewrite either.
    fn give_up(&mut self, unreached_in_bin: &mut u64, files: u64) {
        *unreached_in_bin -= files;
        self.report.files_remaining -= files;
    }

    fn warn_of_vacuum(&mut self) {
        let warning = "a merge was dropped, because another engine's vacuum deleted its new files before their \
                       commit, or was about to; give that vacuum a retention of a day or more, and compact again";
        self.report.warn(WarningCode::LostToVacuum, warning);
    }

    /// Commits `results`, and deletes the outputs of those that are too old or lost.
    pub async fn commit_batch(&mut self, results: Vec<Rewritten>) -> Result<()> {
        let now = self.table.host.now();
        let is_fresh = |result: &Rewritten| {
            let outputs = &result.replacement.outputs;
            outputs
                .iter()
                .all(|output| age(output.contents.started, now) < MAX_OUTPUT_AGE)
        };
        let (fresh, mut dropped): (Vec<_>, Vec<_>) = results.into_iter().partition(is_fresh);
        let fates = self.commit_fresh(&fresh).await?;
        let mut changed = BTreeSet::new();
        for (result, fate) in fresh.into_iter().zip(fates) {
            let inputs = result.replacement.inputs.len() as u64;
            self.report.files_remaining = self.report.files_remaining.saturating_sub(inputs);
            if fate == Fate::LostToVacuum {
                self.warn_of_vacuum();
            }
            if fate != Fate::Committed {
                self.report.conflicts += 1;
                dropped.push(result);
                continue;
            }
            let partition = &self.bins[result.bin].partition;
            changed.insert(partition.clone());
            let is_new_partition = self.compacted.insert(partition.clone());
            self.report.partitions += u64::from(is_new_partition);
            self.report.count(&result);
        }
        let outputs = dropped
            .into_iter()
            .flat_map(|result| result.replacement.outputs);
        let keys: Vec<String> = outputs.map(|output| output.key).collect();
        if self.owns_outputs {
            self.table.store().discard(&keys).await;
        }
        self.refresh_exports(Vec::from_iter(changed)).await;
        Ok(())
    }

    /// The commit stands whether this succeeds or not. A stale export names files with the same rows.
    async fn refresh_exports(&mut self, partitions: Vec<Partition>) {
        if partitions.is_empty() {
            return;
        }
        let refreshing = self.snapshot.refresh_exports(self.table, Some(&partitions));
        let deadline = self.deadline.leaving(budget::FOR_THE_REPORT);
        if let Err(error) = deadline.bound(refreshing).await {
            let error = error.with_remedy("the commit stands, and the next vacuum tries again");
            self.report.failures.push(Failure::new(EXPORTS, error));
        }
    }

    /// Returns the fate of each result, in order.
    async fn commit_fresh(&mut self, results: &[Rewritten]) -> Result<Vec<Fate>> {
        if results.is_empty() {
            return Ok(Vec::new());
        }
        let replacements: Vec<&FileReplacement> =
            results.iter().map(|result| &result.replacement).collect();
        self.await_the_moment().await?;
        // If the deadline abandons the commit, this stays set and the report says so.
        self.report.state.is_committing = true;
        let committed = self.commit.commit(&replacements, self.deadline).await?;
        self.note_commit(committed.version);
        self.report.deleted_rows_carried += committed.carried_rows;
        Ok(committed.fates)
    }
}
