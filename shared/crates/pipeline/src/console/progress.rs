//! How far a running job has come.

use std::time::Duration;

use dredger_base::{Result, Time, age};
use dredger_table::OpenTable;

use super::connection::Console;
use crate::state::{LAST_STAGE, Round};

/// Until this much is done, its speed so far says less than the forecast does.
const TELLING_SHARE: f64 = 0.2;

/// Of the plan that a job is carrying out. It may plan again after that.
#[derive(Clone, Debug)]
pub struct Progress {
    /// From 0 to 1.
    pub share: f64,
    pub time_left: Option<Duration>,
    pub workers: usize,
}

fn time_left(share: f64, began: Time, now: Time) -> Option<Duration> {
    Duration::try_from_secs_f64(age(began, now).as_secs_f64() * (1.0 - share) / share).ok()
}

/// A sort's splitters take about as long as its sorters, and its samplers far less.
fn share_done(round: &Round, finished: impl Fn(usize) -> bool) -> f64 {
    let splitters: usize = round
        .outline
        .sorts
        .iter()
        .map(|it| it.splitters.len())
        .sum();
    let weights = [(1, round.shares_of(1).len()), (LAST_STAGE, splitters)];
    let done_of = |(stage, weight): (usize, usize)| {
        let shares = round.shares_of(stage);
        let done = shares.clone().filter(|share| finished(*share)).count();
        weight as f64 * done as f64 / shares.len().max(1) as f64
    };
    let whole: usize = weights.iter().map(|(_, weight)| weight).sum();
    weights.into_iter().map(done_of).sum::<f64>() / whole.max(1) as f64
}

impl Console {
    /// `None` if the job has not begun, or has not run for long.
    pub(super) async fn progress_of(
        &self,
        job_id: &str,
        table: &OpenTable,
    ) -> Result<Option<Progress>> {
        let (state, now) = (&self.pipeline.state, self.pipeline.host.now());
        let board = state.board(table).await?;
        let Some(claim) = board.claims.iter().find(|claim| claim.job == job_id) else {
            let headway = state.headway(job_id).load().await?.found();
            return Ok(headway.map(|it| {
                let share = it.bytes_done as f64 / it.bytes_in_all.max(1) as f64;
                let time_left = time_left(share, it.began, now);
                Progress {
                    share,
                    time_left,
                    workers: 1,
                }
            }));
        };
        let folder = state.round(&claim.round);
        let Some(round) = folder.load().await? else {
            return Ok(None);
        };
        let finished = folder.finished().await?;
        let share = share_done(&round, |share| finished.contains(&share));
        let expected = round.expected_seconds - age(round.began, now).as_secs_f64();
        Ok(Some(Progress {
            share,
            time_left: match share < TELLING_SHARE {
                true => Duration::try_from_secs_f64(expected).ok(),
                false => time_left(share, round.began, now),
            },
            workers: round.outline.workers,
        }))
    }
}
