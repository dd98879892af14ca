//! What a manifest really holds, counted from its entries. What its list says of that is only a hint.

use std::iter::Sum;
use std::num::Wrapping;
use std::ops::{Add, AddAssign, SubAssign};

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::entry::{Content, Entry, Status};
use super::list::{Count, Manifest, UNKNOWN_SNAPSHOT};

/// Stands for a set of live entries. That of a union is the sum of its parts'.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Checksum(Wrapping<u128>);

impl Checksum {
    /// `offset` tells the deletion vectors of one file apart.
    pub fn of(path: &str, sequence: i64, offset: Option<i64>) -> Self {
        let seed = sequence ^ offset.unwrap_or(0).rotate_left(32);
        Self(Wrapping(xxh3_128_with_seed(path.as_bytes(), seed as u64)))
    }
}

impl Add for Checksum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Checksum {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Checksum {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Sum for Checksum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}

impl Entry {
    pub fn checksum(&self) -> Checksum {
        let offset = self
            .file
            .content_offset
            .filter(|_| self.file.is_deletion_vector());
        Checksum::of(&self.file.path, self.sequence.unwrap_or(0), offset)
    }
}

/// The sums of one manifest's entries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub(crate) length: u64,
    /// By status.
    counts: [Count; 3],
    /// By content.
    live_rows: [u64; 3],
    pub live_bytes: u64,
    pub checksum: Checksum,
    min_sequence: Option<i64>,
    /// The snapshot that wrote it, as far as its entries tell.
    written_by: Option<i64>,
}

impl Tally {
    pub(crate) fn of_length(length: u64) -> Self {
        Self {
            length,
            ..Self::default()
        }
    }

    pub(crate) fn take_in(&mut self, entry: &Entry) {
        let file = &entry.file;
        let count = &mut self.counts[entry.status as usize];
        count.files += 1;
        count.rows = count.rows.saturating_add(file.rows);
        if entry.status != Status::Existing || self.written_by.is_none() {
            self.written_by = Some(entry.snapshot_id);
        }
        if entry.is_live() {
            let rows = &mut self.live_rows[file.content as usize];
            *rows = rows.saturating_add(file.rows);
            self.live_bytes = self.live_bytes.saturating_add(file.own_bytes());
            self.checksum += entry.checksum();
            self.min_sequence = self.min_sequence.into_iter().chain(entry.sequence).min();
        }
    }

    pub(crate) fn entries(&self) -> u64 {
        self.counts.iter().map(|count| count.files).sum()
    }

    pub fn live_rows(&self, content: Content) -> u64 {
        self.live_rows[content as usize]
    }

    /// The same manifest, described truly.
    pub(crate) fn correct(&self, listed: &Manifest) -> Manifest {
        Manifest {
            length: self.length,
            added: self.counts[Status::Added as usize],
            existing: self.counts[Status::Existing as usize],
            deleted: self.counts[Status::Deleted as usize],
            min_sequence: self.min_sequence.unwrap_or(listed.min_sequence),
            added_by: self
                .written_by
                .filter(|_| listed.added_by == UNKNOWN_SNAPSHOT)
                .unwrap_or(listed.added_by),
            ..listed.clone()
        }
    }
}
