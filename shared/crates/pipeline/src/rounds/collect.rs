//! One invocation of a round's committer: takes in receipts, moves the round on, and ends it.

use std::collections::BTreeSet;

use dredger_base::{Deadline, Error, Result, WarningCode, Warns, age, plural};
use dredger_ops::{CompactReport, Pinned, Ranges};
use dredger_table::OpenTable;
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::errands::LONGEST_SILENCE;
use super::worker::pace;
use crate::context::Pipeline;
use crate::history::{CANCELLED, Entry};
use crate::jobs::{Assignment, Bill, Hop, Origin};
use crate::messages::{Duty, Job};
use crate::state::{LAST_STAGE, Round, RoundFolder};

/// Beside busy workers, the committer takes a tenth of their rate of requests, which is what they leave of S3's.
const PARTS_OF_THE_RATE: usize = 10;
const MAX_REMINDERS: u32 = 3;
/// After this many, what a job finds is new, and one worker finishes it. Otherwise it could chase a writer for ever.
const MAX_WHOLE_ROUNDS: u32 = 3;
/// One worker can carry racing deletes over, so it takes on the work that this many rounds in a row have lost.
const MAX_LOST_ROUNDS: u32 = 2;

/// What one invocation of the committer knows.
pub(super) struct Collection<'a> {
    pub pipeline: &'a Pipeline,
    pub folder: RoundFolder,
    pub round: Round,
    /// The shares that have a final receipt.
    pub finished: BTreeSet<usize>,
    pub report: CompactReport,
}

/// Where a round stands after that.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Open,
    /// All that its workers made is committed or lost.
    Complete,
    /// The table, the settings or the workers are not as they were, so the job must plan again.
    Void,
}

impl Pipeline {
    pub(super) async fn collect(
        &self,
        mut round: Round,
        duty: Duty,
        table: &OpenTable,
        origin: Origin,
        deadline: Deadline,
    ) -> Result<Value> {
        // Its planner died before it had claimed anything, and the job's own message is offered again.
        let was_never_begun = round.revision == 0
            && !deadline
                .bound(self.state.board(table))
                .await?
                .has_round(&round.id);
        if round.is_over || was_never_begun {
            deadline.bound(self.close_round(&round, table)).await?;
            return Ok(json!({"table": table.url(), "outcome": "over"}));
        }
        round.is_dispatched &= duty != Duty::Resume;
        let work = |assignment| self.collect_for(assignment, round.clone());
        let (reply, is_last) = self
            .perform_job(&round.job, table, origin, deadline, work)
            .await;
        let closing = async {
            let stored = self.state.round(&round.id).load().await?;
            match is_last || stored.is_some_and(|round| round.is_over) {
                true => self.close_round(&round, table).await,
                false => Ok(()),
            }
        };
        if let Err(error) = deadline.bound(closing).await {
            // The sweep comes back to it.
            tracing::warn!(id = round.job.id(), table = table.url(), %error, "round not closed");
        }
        reply
    }

    async fn collect_for(&self, mut assignment: Assignment, round: Round) -> Result<Hop> {
        let compaction = self.compaction_for(&assignment)?;
        let folder = self.state.round(&round.id);
        let mut collection = Collection {
            pipeline: self,
            finished: folder.finished().await?,
            report: compaction.new_report(&assignment.table),
            folder,
            round,
        };
        if !collection.is_stage_finished() {
            pace(&mut assignment.table, PARTS_OF_THE_RATE);
        }
        let Assignment { job, table, .. } = &assignment;
        let bill = collection.take_in_receipts().await?;
        let mut entry = Entry::new(job, CANCELLED, None);
        if assignment.board.cancelled.contains_key(&job.id()) {
            return Ok(Hop::of(entry).with_bill(bill));
        } else if !assignment.board.has_round(&collection.round.id) {
            entry.detail = Some("a manual job took over its partitions".into());
            return Ok(Hop::of(entry).with_bill(bill));
        }
        let standing = match collection.round.basis.open(&compaction, table).await? {
            Some(pinned) if !compaction.dry_run => collection.advance(&pinned, table).await?,
            _ => Standing::Void,
        };
        let Collection {
            folder,
            mut round,
            mut finished,
            mut report,
            ..
        } = collection;
        if standing != Standing::Open {
            round.is_over = true;
            if !self.requeue(next_hop(&round, standing)).await? {
                return Err(Error::refused("it has taken as many hops as a job may")
                    .with_remedy("run it again"));
            }
        }
        round.recorded.append(&mut finished);
        folder.save(&mut round).await?;

        report.conclude(false, compaction.trigger.is_automatic());
        self.note_compaction(table, job, &report).await;
        let entry = Entry {
            is_last: false,
            workers: round.outline.workers,
            ..Entry::of_compaction(job, &report, false)
        };
        let reply = serde_json::to_value(report)?;
        Ok(Hop {
            reply,
            entry,
            bill: Some(bill),
        })
    }
}

fn next_hop(round: &Round, standing: Standing) -> Job {
    let mut job = round.job.clone();
    let was_lost = round.has_conflicts || standing == Standing::Void;
    if round.outline.is_whole && round.has_committed {
        *job.whole_rounds.get_or_insert(0) += 1;
        // Every file has been rewritten, and `all` would pass over the small ones that the workers left.
        job.all &= was_lost;
    }
    job.stalls = if round.has_committed {
        0
    } else {
        job.stalls + 1
    };
    let is_hopeless = job.stalls >= if was_lost { MAX_LOST_ROUNDS } else { 1 };
    if is_hopeless || job.whole_rounds >= Some(MAX_WHOLE_ROUNDS) {
        job.workers = None;
        // Its commits stay apart.
        job.last_commit.get_or_insert(round.began);
        job.stalls = 0;
    }
    job
}

impl Collection<'_> {
    /// Adds to the report what the new ones have to say.
    async fn take_in_receipts(&mut self) -> Result<Bill> {
        let new = Vec::from_iter(self.finished.difference(&self.round.recorded).copied());
        if !new.is_empty() {
            self.round.reminders = 0;
        }
        let mut bill = Bill::default();
        let mut receipts = self.folder.receipts(new);
        while let Some(receipt) = receipts.try_next().await? {
            self.round.heard = self.round.heard.max(receipt.ended);
            bill.add(&receipt, self.pipeline.priced_memory());
            self.report.warn_of_all(receipt.warnings);
            self.report.failures.extend(receipt.failures);
        }
        Ok(bill)
    }

    pub fn is_stage_finished(&self) -> bool {
        let mut shares = self.round.current_shares();
        shares.all(|share| self.finished.contains(&share))
    }

    async fn advance(&mut self, pinned: &Pinned<'_>, table: &OpenTable) -> Result<Standing> {
        while self.round.stage < LAST_STAGE && self.is_stage_finished() {
            self.round.stage += 1;
            if self.round.stage == LAST_STAGE {
                self.share_out_ranges(pinned).await?;
            }
            // A worker goes by the stored stage, so that is saved before any is called.
            self.round.is_dispatched = false;
            self.folder.save(&mut self.round).await?;
        }
        let is_silent = age(self.round.heard, self.pipeline.host.now()) > LONGEST_SILENCE;
        let is_given_up = is_silent && self.round.reminders >= MAX_REMINDERS;
        if !self.is_stage_finished() && !is_given_up && (is_silent || !self.round.is_dispatched) {
            self.round.reminders += u32::from(is_silent);
            self.pipeline
                .dispatch(&mut self.round, &self.finished)
                .await?;
        }
        let standing = self.commit(pinned, table, is_given_up).await?;
        if standing == Standing::Open && is_given_up {
            let unfinished = self
                .round
                .current_shares()
                .filter(|it| !self.finished.contains(it));
            let workers = plural(unfinished.count(), "worker");
            let message = format!(
                "{workers} never answered, so the job plans again; see the dead-letter queue"
            );
            self.report.warn(WarningCode::OutOfTime, message);
            return Ok(Standing::Void);
        }
        Ok(standing)
    }

    /// The shares follow from the final receipts alone, so a committer that does this again stores the same ones.
    async fn share_out_ranges(&mut self, pinned: &Pinned<'_>) -> Result<()> {
        let mut next = self.round.outline.merges.end;
        for sort in &mut self.round.outline.sorts {
            let mut ranges = Ranges::default();
            let mut receipts = self.folder.receipts(sort.splitters.clone().collect());
            while let Some(receipt) = receipts.try_next().await? {
                ranges.add(&receipt);
            }
            let like = self.folder.share(sort.splitters.start).await?;
            let shares = ranges.into_shares(like, sort.samplers.clone(), pinned);
            sort.sorters = next..next + shares.len();
            self.folder.store_shares(next, shares.map(Ok)).await?;
            next = sort.sorters.end;
        }
        Ok(())
    }
}
