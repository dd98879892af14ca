//! Estimates how many distinct values a leaf has, at far less cost than a dictionary.
//!
//! Only the values whose hashes fall in a fixed small share are remembered. A value is thus either
//! always in the sample or never, so repeats are seen however far apart they are.

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::types::{List, Physical};

const VALUES_PER_SAMPLE: u64 = 64;

/// What the values so far suggest of a whole chunk.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub distinct_so_far: f64,
    /// If new values keep coming as they did in the last page.
    pub distinct_in_all: f64,
    pub values_in_all: f64,
    pub value_bytes: f64,
}

/// The sampled hashes of one leaf's values.
#[derive(Default)]
pub struct DistinctSample {
    hashes: HashTable<u64>,
    values: usize,
    bytes: usize,
}

impl DistinctSample {
    /// Takes in a page that is not empty. With it, `share` of the values have been seen.
    pub fn observe<P: Physical>(&mut self, page: &List<P>, share: f64) -> Forecast {
        let sampled_before = self.hashes.len();
        for at in 0..page.len() {
            // A fixed seed, so that the same inputs give the same file.
            let hash = P::hash(&FixedState::default(), page.get(at));
            if hash < u64::MAX / VALUES_PER_SAMPLE {
                self.remember(hash);
            }
        }
        self.values += page.len();
        self.bytes += page.bytes.len();

        let scaled = |sampled: usize| sampled as f64 * VALUES_PER_SAMPLE as f64;
        let distinct_so_far = scaled(self.hashes.len());
        let new_per_value = scaled(self.hashes.len() - sampled_before) / page.len() as f64;
        let values_in_all = self.values as f64 / share;
        let values_to_come = values_in_all - self.values as f64;
        Forecast {
            distinct_so_far,
            distinct_in_all: distinct_so_far + new_per_value * values_to_come,
            values_in_all,
            value_bytes: self.bytes as f64 / self.values as f64,
        }
    }

    fn remember(&mut self, hash: u64) {
        // The table uses the highest and the lowest bits, and the highest are all zero in the sample.
        let spread = hash.rotate_left(32);
        let entry = self
            .hashes
            .entry(spread, |known| *known == spread, |known| *known);
        entry.or_insert(spread);
    }
}
