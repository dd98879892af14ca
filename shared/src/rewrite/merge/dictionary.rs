//! Carries values over under one dictionary, or plainly where a dictionary will not pay.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parquet::basic::Encoding;

use super::merger::{Bounds, ValueMerger};
use super::rle;
use super::values::{List, Physical, bounds};

/// Readers hold a dictionary whole, and interning slows once it outgrows the cache.
const DICTIONARY_BYTES: usize = 1 << 20;
/// Enough values to judge how many more will be new.
const TRIAL_VALUES: usize = 8_192;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    /// Interning, but nothing written yet.
    #[default]
    Trial,
    Dictionary,
    Plain,
}

#[derive(Default)]
struct Interner<P> {
    entries: List<P>,
    positions: HashTable<u32>,
    hasher: RandomState,
}

impl<P: Physical> Interner<P> {
    /// Appends the position of each of `values` to `positions`, adding those that are new.
    fn intern(&mut self, values: &List<P>, positions: &mut Vec<u32>) {
        positions.extend((0..values.len()).map(|at| {
            let value = values.get(at);
            let hash = self.hasher.hash_one(P::key(value));
            if let Some(known) = self
                .positions
                .find(hash, |known| self.entries.get(*known as usize) == value)
            {
                return *known;
            }
            let new = self.entries.len() as u32;
            self.entries.push(value);
            self.positions.insert_unique(hash, new, |at| {
                self.hasher.hash_one(P::key(self.entries.get(*at as usize)))
            });
            new
        }));
    }
}

/// The values of any column but a boolean one, as they are merged.
#[derive(Default)]
pub struct Values<P> {
    mode: Mode,
    dictionary: Interner<P>,
    is_dictionary_used: bool,
    input_dictionary: List<P>,
    /// From the input's dictionary to ours, so that each entry is hashed once however many rows use it.
    remap: Vec<u32>,
    /// The page being built is in one of these two.
    indices: Vec<u32>,
    plain: List<P>,
    /// The bounds of every page so far; `None` after a NaN.
    page_bounds: Vec<Option<Bounds>>,
}

impl<P: Physical> Values<P> {
    /// Projects the final number of entries from how fast new values are drying up.
    fn dictionary_will_pay(&self, share: f64) -> bool {
        let mut is_seen = vec![false; self.dictionary.entries.len()];
        let mut new_in = |half: &[u32]| {
            half.iter()
                .filter(|at| !std::mem::replace(&mut is_seen[**at as usize], true))
                .count()
        };
        let (first, second) = self.indices.split_at(self.indices.len() / 2);
        let first = new_in(first) as f64;
        let second = new_in(second) as f64;
        let halves_to_come = 2.0 / share - 2.0;
        let to_come = if second < first {
            halves_to_come.min(second / (first - second))
        } else {
            halves_to_come
        };
        let entries = first + second + second * to_come;
        let entry_bytes = self.dictionary.entries.bytes.len() as f64 / is_seen.len().max(1) as f64;
        entries * entry_bytes <= DICTIONARY_BYTES as f64
            && 2.0 * entries <= self.indices.len() as f64 / share
    }

    fn end_trial(&mut self, share: f64) {
        self.mode = Mode::Dictionary;
        if !self.dictionary_will_pay(share) {
            match self
                .plain
                .extend_indexed(&self.dictionary.entries, &self.indices)
            {
                Some(()) => (self.mode, self.indices) = (Mode::Plain, Vec::new()),
                None => self.plain.clear(),
            }
        }
    }

    fn write_indices(&mut self, page: &mut Vec<u8>) -> Option<Bounds> {
        let entries = &self.dictionary.entries;
        rle::encode_indices(
            &self.indices,
            entries.len().max(2).next_power_of_two().ilog2() as usize,
            page,
        );
        let mut is_used = vec![false; entries.len()];
        self.indices
            .iter()
            .for_each(|at| is_used[*at as usize] = true);
        self.indices.clear();
        self.is_dictionary_used = true;
        if entries.bytes.len() > DICTIONARY_BYTES {
            self.mode = Mode::Plain;
        }
        bounds::<P>(
            (0..entries.len())
                .filter(|at| is_used[*at])
                .map(|at| entries.get(at)),
        )
    }
}

impl<P: Physical> ValueMerger for Values<P> {
    fn forget_dictionary(&mut self) {
        self.input_dictionary.clear();
        self.remap.clear();
    }

    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()> {
        self.forget_dictionary();
        self.input_dictionary.extend_plain(data, entries)?;
        if self.mode != Mode::Plain {
            self.dictionary
                .intern(&self.input_dictionary, &mut self.remap);
        }
        Some(())
    }

    fn read_page(
        &mut self,
        encoding: Encoding,
        data: &[u8],
        count: usize,
        share: f64,
    ) -> Option<()> {
        let start = self.indices.len();
        match (encoding, self.mode) {
            (Encoding::PLAIN, Mode::Plain) => self.plain.extend_plain(data, count)?,
            (Encoding::PLAIN, _) => {
                self.plain.extend_plain(data, count)?;
                self.dictionary.intern(&self.plain, &mut self.indices);
                self.plain.clear();
            }
            (Encoding::RLE_DICTIONARY, Mode::Plain) => {
                rle::decode_indices(data, count, &mut self.indices)?;
                self.plain
                    .extend_indexed(&self.input_dictionary, &self.indices)?;
                self.indices.clear();
            }
            (Encoding::RLE_DICTIONARY, _) => {
                rle::decode_indices(data, count, &mut self.indices)?;
                for index in &mut self.indices[start..] {
                    *index = *self.remap.get(*index as usize)?;
                }
            }
            _ => return None,
        }
        if self.mode == Mode::Trial && self.indices.len() >= TRIAL_VALUES {
            self.end_trial(share);
        }
        Some(())
    }

    fn pending_bytes(&self) -> usize {
        self.plain.bytes.len() + 2 * self.indices.len()
    }

    fn write_page(&mut self, page: &mut Vec<u8>, share: f64) -> (Encoding, Option<Bounds>) {
        if self.mode == Mode::Trial {
            self.end_trial(share);
        }
        let has_values = self.pending_bytes() > 0;
        let (encoding, bounds) = if self.mode == Mode::Plain {
            page.extend_from_slice(&self.plain.bytes);
            let bounds = self.plain.bounds();
            self.plain.clear();
            (Encoding::PLAIN, bounds)
        } else {
            (Encoding::RLE_DICTIONARY, self.write_indices(page))
        };
        self.page_bounds.extend(has_values.then(|| bounds.clone()));
        (encoding, bounds)
    }

    fn finish(self) -> (Option<(Vec<u8>, usize)>, Option<Bounds>) {
        let pages: Option<Vec<Bounds>> = self.page_bounds.into_iter().collect();
        let overall = pages.and_then(|pages| {
            bounds::<P>(pages.iter().flat_map(|(min, max)| [&min[..], &max[..]]))
        });
        let count = self.dictionary.entries.len();
        let entries = self.dictionary.entries;
        (
            self.is_dictionary_used.then_some((entries.bytes, count)),
            overall,
        )
    }
}
