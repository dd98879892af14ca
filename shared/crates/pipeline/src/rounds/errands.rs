//! Sends and receives the errands of rounds, and closes those that have ended.

use std::collections::BTreeSet;
use std::time::Duration;

use dredger_base::{Deadline, Result, age};
use dredger_table::OpenTable;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::context::Pipeline;
use crate::jobs::Origin;
use crate::messages::{Duty, Errand, check_version, decode_message};
use crate::state::Round;

const ERRANDS_AT_ONCE: usize = 8;
/// Longer than a queue takes to offer the message of a worker that died again.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(20 * 60);

impl Pipeline {
    pub(crate) async fn run_errand(
        &self,
        body: Value,
        origin: Origin,
        deadline: Deadline,
    ) -> Result<Value> {
        check_version(decode_message(body["version"].clone())?)?;
        let errand: Errand = decode_message(body)?;
        let Some(round) = deadline
            .bound(self.state.round(&errand.round).load())
            .await?
        else {
            return Ok(json!({"table": errand.table, "outcome": "over"}));
        };
        deadline.bound(self.recall_catalog_tables()).await?;
        let table = self.table_named(&round.job.table)?;
        match errand.duty {
            Duty::Work(share) => {
                self.work_on_share(&round, share, &table, origin, deadline)
                    .await
            }
            duty => self.collect(round, duty, &table, origin, deadline).await,
        }
    }

    pub(crate) async fn send_errand(
        &self,
        round: &Round,
        duty: Duty,
        occasion: &str,
    ) -> Result<()> {
        let lane = match duty {
            Duty::Work(share) => round.lane_of(share) as u64,
            Duty::Collect | Duty::Resume => round.job.lane,
        };
        let message = Errand::message(&round.job.table, &round.id, duty, lane, occasion)?;
        self.queues.send(message).await
    }

    /// Sends each lane its first share that is not `finished`, and saves the round.
    pub(super) async fn dispatch(
        &self,
        round: &mut Round,
        finished: &BTreeSet<usize>,
    ) -> Result<()> {
        let mut lanes = BTreeSet::new();
        let unfinished = round.current_shares().filter(|it| !finished.contains(it));
        let firsts: Vec<usize> = unfinished
            .filter(|it| lanes.insert(round.lane_of(*it)))
            .collect();
        let occasion = format!("revision {}", round.revision);
        let send = |share| self.send_errand(round, Duty::Work(share), &occasion);
        let sending = stream::iter(firsts).map(send).buffered(ERRANDS_AT_ONCE);
        sending.boxed().try_collect::<()>().await?;
        round.is_dispatched = true;
        round.heard = self.host.now();
        self.state.round(&round.id).save(round).await
    }

    /// Calls the committer of each round that has fallen silent, or with [`Duty::Resume`] of every round.
    pub(crate) async fn remind_rounds(&self, duty: Duty) -> Result<()> {
        let now = self.host.now();
        for id in self.state.round_ids().await? {
            if let Some(round) = self.state.round(&id).load().await?
                && (duty == Duty::Resume || age(round.heard, now) > LONGEST_SILENCE)
            {
                self.send_errand(&round, duty, &now.to_string()).await?;
            }
        }
        Ok(())
    }

    /// Outputs that were not committed stay, for vacuum to judge.
    pub(super) async fn close_round(&self, round: &Round, table: &OpenTable) -> Result<()> {
        self.state.withdraw_claim(table, &round.id).await?;
        let folder = self.state.round(&round.id);
        let mut of_sorts = folder.finished().await?;
        of_sorts.retain(|share| *share < round.outline.merges.start);
        let mut receipts = folder.receipts(Vec::from_iter(of_sorts));
        let mut scratch_keys = Vec::new();
        while let Some(Ok(receipt)) = receipts.next().await {
            scratch_keys.extend(receipt.scratch_keys().cloned());
        }
        folder.remove().await?;
        table.store().discard(&scratch_keys).await;
        Ok(())
    }
}
