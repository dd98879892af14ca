//! Which files of a partition to merge. Pure: no I/O and no clock.

mod overlap;
mod spans;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::overlap::{Geometry, Tile, Tolerance, bytes_needed};
pub use self::spans::{Key, KeyRange, spans};
pub use self::tally::Tally;
use self::tally::size_class;
use crate::settings::Settings;
use crate::settings::parse::{Share, WHOLE};

/// The last pass purges a file once more than one in this many of its rows is deleted.
const ROWS_PER_TOLERATED_DELETE: u64 = 20;

/// Whether a file's rows are in the order that the table asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The table asks for no order.
    Unordered,
    Unclustered,
    Clustered,
    /// Clustered by another engine, whose work is left alone.
    Foreign,
}

/// All that planning knows of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub size: u64,
    /// Rows in the file, deleted ones too, if the log says.
    pub rows: Option<u64>,
    pub deleted_rows: u64,
    pub placement: Placement,
    /// It was not small by the target that it was written for, so a larger target does not make it small.
    pub was_full: bool,
}

impl Candidate {
    pub fn has_many_deleted_rows(&self) -> bool {
        self.deleted_rows.saturating_mul(ROWS_PER_TOLERATED_DELETE) > self.rows.unwrap_or(0)
    }

    fn is_unfinished(&self) -> bool {
        self.placement == Placement::Unclustered
            || (self.placement != Placement::Foreign && self.has_many_deleted_rows())
    }
}

/// The settings that decide which files are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Policy {
    pub target_size: u64,
    pub small_size: u64,
    pub min_files: usize,
    /// Ledgers of the first release lack it, and did not count by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_deleted: Option<Share>,
}

impl Policy {
    pub fn new(settings: &Settings) -> Self {
        Self {
            target_size: settings.target_size,
            small_size: settings.small_size,
            min_files: settings.min_files,
            max_deleted: Some(settings.max_deleted),
        }
    }

    /// Whether a file waits in a tier: the one test that the tally and the planner share.
    pub fn is_waiting(&self, file: &Candidate) -> bool {
        match file.placement {
            Placement::Foreign => false,
            Placement::Unclustered => true,
            Placement::Unordered | Placement::Clustered => {
                file.size < self.small_size && !file.was_full
            }
        }
    }

    /// Whether so many of a file's rows are deleted that it is purged without waiting for quiet.
    pub fn must_purge(&self, file: &Candidate) -> bool {
        let Some((share, rows)) = self.max_deleted.zip(file.rows) else {
            return false;
        };
        let is_over = u128::from(file.deleted_rows) * u128::from(WHOLE)
            >= u128::from(rows) * u128::from(share);
        file.placement != Placement::Foreign && file.deleted_rows > 0 && is_over
    }
}

/// How thorough a plan is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Tiers that have crossed a threshold, and files with too many deleted rows.
    Threshold,
    /// The last pass over a partition that has gone cold.
    Cold,
    /// Everything small, every deletion vector and everything unclustered.
    Manual,
    All,
}

impl Pass {
    /// Whether the file is worth rewriting even with nothing to merge it with.
    pub fn rewrites_alone(self, file: &Candidate, policy: &Policy) -> bool {
        match (self, file.placement) {
            (_, Placement::Foreign) => false,
            (Self::All, _) | (_, Placement::Unclustered) => true,
            (Self::Manual, _) => file.deleted_rows > 0,
            (Self::Cold, _) => file.has_many_deleted_rows() || policy.must_purge(file),
            (Self::Threshold, _) => policy.must_purge(file),
        }
    }

    pub fn tolerance(self) -> Tolerance {
        match self {
            Self::Threshold => Tolerance::Steady,
            Self::Cold | Self::Manual | Self::All => Tolerance::Final,
        }
    }

    pub fn may_take(self, file: &Candidate, policy: &Policy) -> bool {
        policy.is_waiting(file) || self.rewrites_alone(file, policy)
    }
}

/// The bins of one partition. Each lists, in their given order, the positions of the files to merge together.
pub fn plan(files: &[Candidate], policy: &Policy, pass: Pass) -> Vec<Vec<usize>> {
    let select = |wanted: &dyn Fn(&Candidate) -> bool| {
        (0..files.len()).filter(|&at| wanted(&files[at])).collect()
    };
    let mut bins: Vec<Vec<usize>> = match pass {
        Pass::Threshold => threshold_bins(files, policy),
        Pass::All => vec![select(&|file| pass.rewrites_alone(file, policy))],
        Pass::Manual => manual_bins(files, policy),
        Pass::Cold => {
            let mut sizes: Vec<u64> = files
                .iter()
                .filter(|file| policy.is_waiting(file))
                .map(|file| file.size)
                .collect();
            sizes.sort_unstable();
            let largest = sizes[..smallest_worth_merging(&sizes)]
                .last()
                .copied()
                .unwrap_or(0);
            vec![select(&|file| {
                pass.rewrites_alone(file, policy)
                    || (policy.is_waiting(file) && file.size <= largest)
            })]
        }
    };
    bins.retain(|bin| {
        bin.len() > 1
            || bin
                .iter()
                .any(|&at| pass.rewrites_alone(&files[at], policy))
    });
    bins
}

/// A bin for each tier that is due, and one for the other files that must be purged.
fn threshold_bins(files: &[Candidate], policy: &Policy) -> Vec<Vec<usize>> {
    let mut bins = due_tiers(files, 0..files.len(), policy);
    let in_tiers: BTreeSet<usize> = bins.iter().flatten().copied().collect();
    let to_purge =
        (0..files.len()).filter(|at| policy.must_purge(&files[*at]) && !in_tiers.contains(at));
    bins.push(to_purge.collect());
    bins
}

/// The members of each tier that is due, counting only the files at `positions`.
fn due_tiers(
    files: &[Candidate],
    positions: impl Iterator<Item = usize>,
    policy: &Policy,
) -> Vec<Vec<usize>> {
    let waiting: Vec<usize> = positions
        .filter(|&at| policy.is_waiting(&files[at]))
        .collect();
    let mut tally = Tally::default();
    for &at in &waiting {
        tally.add(&files[at], policy);
    }
    let members = |tier: std::ops::RangeInclusive<u8>| {
        waiting
            .iter()
            .copied()
            .filter(|&at| tier.contains(&size_class(files[at].size)))
            .collect()
    };
    tally.due_tiers(policy).into_iter().map(members).collect()
}

/// One bin, so that at most one small file comes out. Small clustered files join it only by tiers, or else every
/// small append would rewrite them.
fn manual_bins(files: &[Candidate], policy: &Policy) -> Vec<Vec<usize>> {
    let is_in_order =
        |&at: &usize| files[at].placement == Placement::Clustered && files[at].deleted_rows == 0;
    let (mut in_order, others): (Vec<usize>, Vec<usize>) = (0..files.len()).partition(is_in_order);
    let mut bin: Vec<usize> = others
        .into_iter()
        .filter(|&at| Pass::Manual.may_take(&files[at], policy))
        .collect();
    loop {
        let joining = tiers_completed_by(&bin, &in_order, files, policy);
        if joining.is_empty() {
            bin.sort_unstable();
            return vec![bin];
        }
        in_order.retain(|at| !joining.contains(at));
        bin.extend(joining);
    }
}

/// Those of `in_order` whose tier would be due once the output of `bin` is among them. Taking them now leaves a second
/// run nothing to do.
fn tiers_completed_by(
    bin: &[usize],
    in_order: &[usize],
    files: &[Candidate],
    policy: &Policy,
) -> BTreeSet<usize> {
    let size = bin
        .iter()
        .map(|&at| files[at].size)
        .fold(0, u64::saturating_add);
    let output = Candidate {
        size,
        rows: None,
        deleted_rows: 0,
        placement: Placement::Clustered,
        was_full: false,
    };
    let with_output = [files, &[output]].concat();
    let output_position = (!bin.is_empty()).then_some(files.len());
    let positions = in_order.iter().copied().chain(output_position);
    let members = due_tiers(&with_output, positions, policy)
        .into_iter()
        .flatten();
    members.filter(|&at| at < files.len()).collect()
}

/// How many of `ascending` sizes are left after dropping each largest that is over twice the rest together.
fn smallest_worth_merging(ascending: &[u64]) -> usize {
    let mut rest: u128 = ascending.iter().map(|&size| u128::from(size)).sum();
    let is_worth_it = |&size: &u64| {
        rest -= u128::from(size);
        u128::from(size) <= 2 * rest
    };
    ascending
        .iter()
        .rposition(is_worth_it)
        .map_or(0, |last| last + 1)
}
