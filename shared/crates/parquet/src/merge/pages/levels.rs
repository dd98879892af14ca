//! The repetition and definition levels of a leaf's entries. `leaf_source.rs` says what they mean.

use std::ops::Range;

use parquet::schema::types::ColumnDescriptor;

use crate::raw::rle;
use crate::shape::{Depth, FORBIDDEN};

/// A byte for each level of each entry.
#[derive(Default)]
pub struct Levels {
    /// Empty for a leaf that is in no list.
    pub repetitions: Vec<u8>,
    pub definitions: Vec<u8>,
}

/// The highest levels of `leaf`.
pub fn depth_of(leaf: &ColumnDescriptor) -> Depth {
    Depth {
        definition: leaf.max_def_level() as u8,
        repetition: leaf.max_rep_level() as u8,
    }
}

/// Counts in bytes, so that the processor takes many levels at a time.
pub fn count_of(level: u8, levels: &[u8]) -> usize {
    let count_in = |block: &[u8]| {
        let matches = block.iter().map(|candidate| u8::from(*candidate == level));
        usize::from(matches.fold(0, u8::wrapping_add))
    };
    levels.chunks(128).map(count_in).sum()
}

/// The `kept` items, each of which is `width` elements long.
pub fn keep_ranges<T: Copy>(items: &[T], width: usize, kept: &[Range<usize>]) -> Option<Vec<T>> {
    let mut left = Vec::with_capacity(items.len());
    for range in kept {
        left.extend_from_slice(items.get(range.start * width..range.end * width)?);
    }
    Some(left)
}

impl Levels {
    pub fn len(&self) -> usize {
        self.definitions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty()
    }

    /// How many rows start among these entries.
    pub fn rows(&self) -> usize {
        if self.repetitions.is_empty() {
            return self.len();
        }
        count_of(0, &self.repetitions)
    }

    /// The entries at which rows start, if the leaf is in a list.
    pub fn row_starts(&self) -> Vec<usize> {
        let entries = 0..self.repetitions.len();
        entries
            .filter(|entry| self.repetitions[*entry] == 0)
            .collect()
    }

    pub fn slice(&self, entries: Range<usize>) -> Self {
        Self {
            repetitions: self
                .repetitions
                .get(entries.clone())
                .unwrap_or_default()
                .to_vec(),
            definitions: self.definitions[entries].to_vec(),
        }
    }

    /// Some writers end a page in the middle of a row.
    pub fn starts_a_row(&self) -> bool {
        self.repetitions.first().is_none_or(|level| *level == 0)
    }

    pub fn clear(&mut self) {
        self.repetitions.clear();
        self.definitions.clear();
    }

    pub fn append(&mut self, other: &Self) {
        self.repetitions.extend_from_slice(&other.repetitions);
        self.definitions.extend_from_slice(&other.definitions);
    }

    /// Replaces each definition level by its entry in `table`. `None` if one is forbidden.
    pub fn translate(&mut self, table: &[u8]) -> Option<()> {
        for level in &mut self.definitions {
            *level = *table.get(usize::from(*level))?;
        }
        (!self.definitions.contains(&FORBIDDEN)).then_some(())
    }

    /// Drops the entries that repeat deeper than `deepest`.
    pub fn drop_deeper_than(&mut self, deepest: u8) {
        let mut repetitions = self.repetitions.iter();
        self.definitions
            .retain(|_| repetitions.next().is_none_or(|level| *level <= deepest));
        self.repetitions.retain(|level| *level <= deepest);
    }

    /// Makes them fit a leaf of another `depth`, which has repetition levels or has none.
    pub fn fit_repetitions_to(&mut self, depth: Depth) {
        let count = if depth.repetition > 0 { self.len() } else { 0 };
        self.repetitions.resize(count, 0);
    }

    pub fn keep(&mut self, kept: &[Range<usize>]) -> Option<()> {
        self.definitions = keep_ranges(&self.definitions, 1, kept)?;
        if !self.repetitions.is_empty() {
            self.repetitions = keep_ranges(&self.repetitions, 1, kept)?;
        }
        Some(())
    }

    /// Whether each entry that continues one of `lists` is an element of it, and follows another.
    pub fn continue_real_lists(&self, lists: &[Depth]) -> bool {
        let repetitions = self.repetitions.get(1..).unwrap_or_default();
        let definitions = self.definitions.get(1..).unwrap_or_default();
        let has_a_false_entry = |list: &Depth| {
            let pairs = self.definitions.iter().zip(definitions);
            let is_false = |((previous, own), repetition): ((&u8, &u8), &u8)| {
                (*repetition >= list.repetition) & (*previous.min(own) < list.definition)
            };
            // No early exit, so that the processor takes many entries at a time.
            let entries = pairs.zip(repetitions);
            entries.fold(false, |found, entry| found | is_false(entry))
        };
        self.starts_a_row() && !lists.iter().any(has_a_false_entry)
    }

    /// Appends each kind that the leaf has. In a V1 page it follows its length. Those of a V2 page
    /// belong in its header, so they are returned.
    pub fn write(&self, depth: Depth, is_v2: bool, page: &mut Vec<u8>) -> Option<[usize; 2]> {
        let kinds = [
            (&self.repetitions, depth.repetition),
            (&self.definitions, depth.definition),
        ];
        let lengths = kinds.map(|(levels, highest)| {
            if highest == 0 {
                return 0;
            }
            let mut encoded = Vec::new();
            rle::encode_levels(levels, highest, &mut encoded);
            if !is_v2 {
                page.extend_from_slice(&(encoded.len() as u32).to_le_bytes());
            }
            page.extend_from_slice(&encoded);
            encoded.len()
        });
        is_v2.then_some(lengths)
    }
}
