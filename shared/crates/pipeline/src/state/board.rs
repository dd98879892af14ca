//! A table's *board*: which of its jobs have workers out, and which have been cancelled. Every job reads it first.

use std::collections::{BTreeMap, BTreeSet};

use dredger_base::{DAY, Error, Result, Time, age};
use dredger_store::{Edit, Stored, Versioned};
use dredger_table::{Partition, Table, partition_hash};
use serde::{Deserialize, Serialize};

use super::folder::State;

const BOARD: &str = "jobs";
/// A round with more partitions than this claims them all, so that the board stays small.
const MAX_PARTITIONS: usize = 2_000;
/// As long as a queue can keep a job.
const CANCELLED_FOR_DAYS: u32 = 14;

/// Says that a round's workers are rewriting some partitions. It only saves work: commits are safe without it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub round: String,
    pub job: String,
    pub hops: u32,
    pub is_manual: bool,
    /// By their hashes. `None` stands for all.
    pub partitions: Option<BTreeSet<u64>>,
    pub since: Time,
}

impl Claim {
    pub fn hashes_of<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Option<BTreeSet<u64>> {
        let hashes: BTreeSet<u64> = partitions.map(partition_hash).collect();
        (hashes.len() <= MAX_PARTITIONS).then_some(hashes)
    }

    pub fn covers(&self, partition: &Partition) -> bool {
        let hashes = self.partitions.as_ref();
        hashes.is_none_or(|hashes| hashes.contains(&partition_hash(partition)))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let both = self.partitions.as_ref().zip(other.partitions.as_ref());
        both.is_none_or(|(ours, theirs)| !ours.is_disjoint(theirs))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub claims: Vec<Claim>,
    /// When, by the job's id.
    pub cancelled: BTreeMap<String, Time>,
}

impl Versioned for Board {
    const VERSION: u32 = 1;
}

impl Board {
    /// Without what has expired.
    fn current(stored: Stored<Self>, now: Time) -> Self {
        let mut board = stored.found().unwrap_or_default();
        board.claims.retain(|claim| age(claim.since, now) < DAY);
        let is_recent = |time: &Time| age(*time, now) < DAY * CANCELLED_FOR_DAYS;
        board.cancelled.retain(|_, time| is_recent(time));
        board
    }

    pub fn has_round(&self, round: &str) -> bool {
        self.claims.iter().any(|claim| claim.round == round)
    }
}

impl State {
    pub async fn board(&self, table: &Table) -> Result<Board> {
        let stored = self.record(&table.id(), BOARD).load().await?;
        Ok(Board::current(stored, table.host.now()))
    }

    pub async fn withdraw_claim(&self, table: &Table, round: &str) -> Result<()> {
        let withdraw = |board: &mut Board| board.claims.retain(|claim| claim.round != round);
        self.amend_board(table, withdraw).await
    }

    /// `change` may be shown its own result.
    pub async fn amend_board<R>(
        &self,
        table: &Table,
        change: impl Fn(&mut Board) -> R + Sync,
    ) -> Result<R> {
        let edit = async |stored| {
            let before = Board::current(stored, table.host.now());
            let mut board = before.clone();
            let outcome = change(&mut board);
            Ok(match board == before {
                true => Edit::Keep(outcome),
                false => Edit::Save(board, outcome),
            })
        };
        let outcome = self.record(&table.id(), BOARD).update(edit).await?;
        outcome.ok_or_else(|| Error::transient("other jobs kept changing the list of its jobs"))
    }
}
