//! One invocation of a worker.

use std::sync::Arc;

use dredger_base::{Deadline, Error, Failure, Result, budget};
use dredger_ops::{CANCELLATION_INTERVAL, Receipt};
use dredger_store::{Edit, Paced, Stored};
use dredger_table::OpenTable;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::context::Pipeline;
use crate::jobs::Origin;
use crate::messages::Duty;
use crate::state::{Board, Round};

/// A long stage is committed in about this many parts.
const COMMITS_PER_STAGE: usize = 4;

/// How one invocation's work on a share ended.
enum Shift {
    Worked,
    /// The round must not go on.
    Stopped,
}

/// Holds the requests for `table` to one of so many `parts` of a bucket's rate.
pub fn pace(table: &mut OpenTable, parts: usize) {
    let store = &mut table.root.store;
    if store.capabilities().is_remote {
        *store = Arc::new(Paced::new(store.clone(), parts));
    }
}

/// Whether the round's job was cancelled, or another has taken its partitions.
fn stops(board: &Board, round: &Round) -> bool {
    !board.has_round(&round.id) || board.cancelled.contains_key(&round.job.id())
}

impl Pipeline {
    pub(super) async fn work_on_share(
        &self,
        round: &Round,
        share: usize,
        table: &OpenTable,
        origin: Origin,
        deadline: Deadline,
    ) -> Result<Value> {
        let outcome = match round.current_shares().contains(&share) && !round.is_over {
            true => {
                deadline
                    .bound(self.take_turn(round, share, table, origin, deadline))
                    .await
            }
            false => Ok("over"),
        };
        let (id, url) = (round.job.id(), table.url());
        let outcome =
            outcome.inspect_err(|error| self.log_problem("compact", Some(table), error))?;
        tracing::info!(id, table = url, round = round.id, share, outcome, "worker");
        Ok(json!({"table": url, "outcome": outcome}))
    }

    /// Returns the outcome to log.
    async fn take_turn(
        &self,
        round: &Round,
        share: usize,
        table: &OpenTable,
        origin: Origin,
        deadline: Deadline,
    ) -> Result<&'static str> {
        let clock = Instant::now();
        let folder = self.state.round(&round.id);
        if folder.final_receipt(share).load().await?.found().is_some() {
            return self.pass_on(round, share).await.map(|()| "repeated");
        }
        let interim = folder.interim_receipt(share);
        let mut receipt = interim.load().await?.found().unwrap_or_default();
        let done_before = receipt.inputs_done();
        let deadline = deadline.leaving(budget::FOR_REQUEUEING);
        let shift = tokio::select! {
            biased;
            shift = deadline.bound(self.shift(round, share, table, &mut receipt, deadline)) => shift,
            () = self.until_stopped(round, table) => Ok(Shift::Stopped),
        };
        receipt.invocations += 1;
        receipt.ended = self.host.now();
        receipt.seconds += clock.elapsed().as_secs_f64();
        let failure = match shift {
            Ok(Shift::Stopped) => {
                self.send_errand(round, Duty::Collect, "stopped").await?;
                return Ok("stopped");
            }
            Ok(Shift::Worked) if receipt.unreached == 0 => None,
            Ok(Shift::Worked) if receipt.inputs_done() > done_before => {
                interim.overwrite(&receipt).await?;
                let occasion = format!("after {}", receipt.inputs_done());
                self.send_errand(round, Duty::Work(share), &occasion)
                    .await?;
                return Ok("out-of-time");
            }
            Ok(Shift::Worked) => Some(Error::out_of_time().with_remedy("raise the timeout")),
            Err(error)
                if !error.is_permanent() && origin == (Origin::Queue { will_retry: true }) =>
            {
                interim.overwrite(&receipt).await?;
                return Err(error);
            }
            Err(error) => Some(error),
        };
        let failure = failure.map(|error| Failure::new(format!("worker {share}"), error));
        receipt.failures.extend(failure);
        // If this share was worked on twice, the first receipt stands, and the other's files are left for vacuum.
        let keep_first = async |stored: Stored<Receipt>| {
            Ok(match stored {
                Stored::Absent => Edit::Save(receipt.clone(), ()),
                _ => Edit::Keep(()),
            })
        };
        let stored = folder.final_receipt(share).update(keep_first).await?;
        stored.ok_or_else(|| Error::transient("a worker's receipt could not be stored"))?;
        self.pass_on(round, share).await.map(|()| "done")
    }

    async fn shift(
        &self,
        round: &Round,
        share: usize,
        table: &OpenTable,
        receipt: &mut Receipt,
        deadline: Deadline,
    ) -> Result<Shift> {
        let rules = self.rules().await?;
        if self.is_excluded(&round.job, table, &rules) {
            return Ok(Shift::Stopped);
        }
        let mut assignment = self.assign(&round.job, table, rules, deadline).await?;
        if stops(&assignment.board, round) {
            return Ok(Shift::Stopped);
        }
        pace(&mut assignment.table, round.lanes());
        let compaction = self.compaction_for(&assignment)?;
        let pinned = round.basis.open(&compaction, &assignment.table).await?;
        let Some(pinned) = pinned.filter(|_| !compaction.dry_run) else {
            return Ok(Shift::Stopped);
        };
        let folder = self.state.round(&round.id);
        let share = folder.share(share).await?;
        let samples = folder.all_receipts(share.work.samplers()).await?;
        pinned.work_on(share, &samples, receipt).await?;
        Ok(Shift::Worked)
    }

    pub(super) async fn is_stopped(&self, round: &Round, table: &OpenTable) -> Result<bool> {
        Ok(stops(&self.state.board(table).await?, round))
    }

    async fn until_stopped(&self, round: &Round, table: &OpenTable) {
        tokio::time::sleep(CANCELLATION_INTERVAL).await;
        while !self.is_stopped(round, table).await.unwrap_or(false) {
            tokio::time::sleep(CANCELLATION_INTERVAL).await;
        }
    }

    /// Sends the lane's next share to the back of the queue, behind other tables' jobs, or else calls the committer.
    async fn pass_on(&self, round: &Round, share: usize) -> Result<()> {
        let mut shares = round.current_shares();
        let next = share + round.lanes();
        if shares.contains(&next) {
            self.send_errand(round, Duty::Work(next), "next").await?;
            let part_of = |share: usize| (share - shares.start) * COMMITS_PER_STAGE / shares.len();
            if part_of(share) != part_of(share + 1) {
                self.send_errand(round, Duty::Collect, &format!("share {share}"))
                    .await?;
            }
            return Ok(());
        }
        // Each worker lists after it has written, so the last to write sees every receipt.
        let finished = self.state.round(&round.id).finished().await?;
        if shares.all(|share| finished.contains(&share)) {
            self.send_errand(round, Duty::Collect, &format!("stage {}", round.stage))
                .await?;
        }
        Ok(())
    }
}
