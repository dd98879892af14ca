//! A partition's waiting files, counted by size class.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use dredger_base::total;
use serde::{Deserialize, Serialize};

use super::overlap::Tolerance;
use super::policy::{Candidate, Folding, Policy, smallest_worth_merging};

/// A tier spans this many powers of two. Tiers overlap, one starting at every class, so files of nearly equal
/// size always share one.
const CLASSES_PER_TIER: u8 = 3;

/// A guess, since only a plan shows which files overlap.
const FILES_IN_AN_OVERLAP: u64 = 8;

pub fn size_class(size: u64) -> u8 {
    size.max(1).ilog2() as u8
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Count(u64, u64);

/// Enough to tell whether a partition needs work, without a list of its files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Files and bytes by the power of two at or below their size.
    classes: BTreeMap<u8, Count>,
    /// Files that the last pass rewrites even on their own.
    unfinished: u64,
    /// Files that are over `max-deleted`, or have too many delete files.
    #[serde(default, skip_serializing_if = "is_zero")]
    to_purge: u64,
    /// Waiting files that have deleted rows, which shows that rows are being changed here.
    #[serde(default, skip_serializing_if = "is_zero")]
    changed: u64,
    /// The widest tolerance that the overlap of its ordered files passes. Only a snapshot can show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Tolerance>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn is_due_alone(file: &Candidate, policy: &Policy) -> bool {
    policy.must_purge(file) || file.folding == Folding::Due
}

impl Tally {
    pub fn add(&mut self, file: &Candidate, policy: &Policy) {
        if policy.is_waiting(file) {
            let Count(files, bytes) = self.classes.entry(size_class(file.size)).or_default();
            *files = files.saturating_add(1);
            *bytes = bytes.saturating_add(file.size);
            self.changed = self.changed.saturating_add((file.deleted_rows > 0).into());
        }
        self.unfinished = self.unfinished.saturating_add(file.is_unfinished().into());
        self.to_purge = self
            .to_purge
            .saturating_add(is_due_alone(file, policy).into());
    }

    /// Returns false if the file cannot have been counted, which shows that the tally is wrong.
    pub fn remove(&mut self, file: &Candidate, policy: &Policy) -> bool {
        if policy.is_waiting(file) {
            let class = size_class(file.size);
            match self.classes.remove(&class) {
                Some(Count(1, bytes)) if bytes == file.size => {}
                Some(Count(files @ 2.., bytes)) if bytes >= file.size => {
                    self.classes
                        .insert(class, Count(files - 1, bytes - file.size));
                }
                _ => return false,
            }
            self.changed = self.changed.saturating_sub((file.deleted_rows > 0).into());
        }
        let left = self.unfinished.checked_sub(file.is_unfinished().into());
        self.unfinished = left.unwrap_or_default();
        let left_to_purge = self.to_purge.checked_sub(is_due_alone(file, policy).into());
        self.to_purge = left_to_purge.unwrap_or_default();
        left.is_some() && left_to_purge.is_some()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn total(&self, classes: RangeInclusive<u8>) -> Count {
        let add = |sum: Count, (_, count): (_, &Count)| {
            Count(sum.0.saturating_add(count.0), sum.1.saturating_add(count.1))
        };
        self.classes.range(classes).fold(Count::default(), add)
    }

    pub fn files(&self) -> u64 {
        self.total(0..=u8::MAX).0
    }

    pub fn bytes(&self) -> u64 {
        self.total(0..=u8::MAX).1
    }

    /// How many files make a tier due. A MERGE writes files of several sizes, and so fills several tiers at
    /// once. The partition must not have to hold `min_files` of each. A stream of appends fills its tiers in
    /// turn, and merging those early would rewrite more.
    fn files_for_a_merge(&self, policy: &Policy) -> u64 {
        let usual = policy.min_files as u64;
        let half = usual.div_ceil(2);
        let is_crowded = self.changed > 0 && self.files() >= usual.saturating_add(half);
        if is_crowded {
            half.max(2)
        } else {
            usual.max(2)
        }
    }

    /// The tiers that hold enough files, or enough bytes for a full file, smallest first and disjoint.
    pub fn due_tiers(&self, policy: &Policy) -> Vec<RangeInclusive<u8>> {
        let enough_files = self.files_for_a_merge(policy);
        let mut due: Vec<RangeInclusive<u8>> = Vec::new();
        for &class in self.classes.keys() {
            let tier = class..=class.saturating_add(CLASSES_PER_TIER - 1);
            let Count(files, bytes) = self.total(tier.clone());
            let is_taken = due.last().is_some_and(|last| last.contains(&class));
            if !is_taken && (files >= enough_files || bytes >= policy.target_size) {
                due.push(tier);
            }
        }
        due
    }

    /// About how many files and bytes a job would rewrite. Only a last pass takes more than the tiers that are due.
    pub fn work(&self, policy: &Policy, is_last_pass: bool) -> (u64, u64) {
        let (tiers, alone) = match is_last_pass {
            true => (vec![0..=u8::MAX], self.to_purge.max(self.unfinished)),
            false => (self.due_tiers(policy), self.to_purge),
        };
        let counts: Vec<Count> = tiers.into_iter().map(|tier| self.total(tier)).collect();
        let files = total(counts.iter().map(|count| count.0));
        let bytes = total(counts.iter().map(|count| count.1));
        // The sizes of the others are not counted, so they are taken to be full.
        let others = alone.saturating_sub(files) + self.overlap.map_or(0, |_| FILES_IN_AN_OVERLAP);
        let of_others = others.saturating_mul(policy.target_size);
        (
            files.saturating_add(others),
            bytes.saturating_add(of_others),
        )
    }

    pub fn is_due(&self, policy: &Policy) -> bool {
        self.to_purge > 0
            || self.overlap == Some(Tolerance::Steady)
            || !self.due_tiers(policy).is_empty()
    }

    pub fn needs_last_pass(&self) -> bool {
        // Two files of one class are within a factor of two, so they are always worth merging.
        let shares_a_class = self.classes.values().any(|count| count.0 > 1);
        let sizes: Vec<u64> = self.classes.values().map(|count| count.1).collect();
        let has_files_to_rewrite =
            self.unfinished > 0 || self.to_purge > 0 || self.overlap.is_some();
        has_files_to_rewrite || shares_a_class || smallest_worth_merging(&sizes) > 1
    }
}
