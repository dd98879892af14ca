//! From a divided plan to a round.

use dredger_base::{Error, Result, Topic};
use dredger_ops::FanOut;
use dredger_table::OpenTable;

use crate::context::Pipeline;
use crate::messages::{Job, Reason};
use crate::state::{Board, Claim, Round};

impl Pipeline {
    pub(crate) async fn begin_round(
        &self,
        job: Job,
        table: &OpenTable,
        plan: FanOut,
    ) -> Result<()> {
        let FanOut {
            basis,
            division,
            allows_several_commits,
        } = plan;
        let now = self.host.now();
        let claim = Claim {
            round: self.host.new_id().simple().to_string(),
            job: job.id(),
            hops: job.hops,
            is_manual: job.reason == Reason::Manual,
            partitions: Claim::hashes_of(division.partitions()),
            since: now,
        };
        let mut round = Round {
            id: claim.round.clone(),
            revision: 0,
            job,
            basis,
            outline: division.outline.clone(),
            allows_several_commits,
            began: now,
            expected_seconds: division.forecast.seconds,
            stage: usize::from(division.outline.sorts.is_empty()),
            is_dispatched: false,
            recorded: Default::default(),
            settled: Default::default(),
            heard: now,
            reminders: 0,
            is_committing: false,
            has_committed: false,
            has_conflicts: false,
            is_over: false,
        };
        let folder = self.state.round(&round.id);
        folder.store_shares(0, division.shares()).await?;
        folder.document().overwrite(&round).await?;
        let rival = self
            .state
            .amend_board(table, |board| stake(board, &claim))
            .await?;
        let Some(rival) = rival else {
            return self.dispatch(&mut round, &Default::default()).await;
        };
        folder.remove().await?;
        if rival.job == claim.job {
            // Its message came twice, and the other has got there first.
            return Ok(());
        }
        let error = Error::refused(format!(
            "the workers of job {} have the same partitions",
            rival.job
        ));
        let error = error.with_remedy(format!(
            "wait for that, or run dredger cancel {}",
            rival.job
        ));
        Err(error
            .with_topic_if(!claim.is_manual, Topic::Waiting)
            .about(table.url()))
    }
}

/// Puts `claim` on the board, unless the one that it returns is in the way. A manual job ends any automatic round in its way.
fn stake(board: &mut Board, claim: &Claim) -> Option<Claim> {
    if board.has_round(&claim.round) {
        return None;
    }
    let is_in_the_way = |other: &&Claim| match other.job == claim.job {
        true => other.hops >= claim.hops,
        false => other.overlaps(claim) && (other.is_manual || !claim.is_manual),
    };
    if let Some(rival) = board.claims.iter().find(is_in_the_way) {
        return Some(rival.clone());
    }
    board
        .claims
        .retain(|other| other.job != claim.job && !other.overlaps(claim));
    board.claims.push(claim.clone());
    None
}
