//! What a table asks of its Parquet files, beyond their codec.

use std::collections::HashMap;

use dredger_base::{KIB, MIB, Memory, Warning, WarningCode};
use parquet::schema::types::ColumnPath;

/// In smaller row groups, the footer would outweigh the rows.
const LEAST_ROW_GROUP_BYTES: u64 = 64 * KIB;
/// Every core holds a compressor. These are zstd levels, each with what one may take up to that level.
const COMPRESSOR_BYTES: [(i32, u64); 2] = [(22, 40 * MIB), (6, 4 * MIB)];
/// This level costs little more than our usual one.
const CHEAP_ZSTD_LEVEL: i32 = 3;

/// Where a field is `None`, Dredger chooses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WriterOptions {
    pub row_group_bytes: Option<u64>,
    pub page_bytes: Option<u64>,
    pub page_rows: Option<u64>,
    pub dictionary_bytes: Option<u64>,
    /// Within the codec's range.
    pub compression_level: Option<i32>,
    pub leaves: HashMap<ColumnPath, LeafOptions>,
}

/// What is asked of one leaf column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeafOptions {
    pub bloom_filter: BloomFilter,
    pub forbids_dictionary: bool,
}

/// Whether a leaf gets a bloom filter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BloomFilter {
    #[default]
    AsTheInputs,
    Off,
    On {
        /// Above zero and below one.
        false_positives: f64,
        most_bytes: u64,
    },
}

impl WriterOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_leaf(&self, path: &ColumnPath) -> LeafOptions {
        self.leaves.get(path).copied().unwrap_or_default()
    }

    /// Whether anything is asked of this leaf's pages.
    pub fn concern(&self, path: &ColumnPath) -> bool {
        self.page_bytes.is_some()
            || self.page_rows.is_some()
            || self.dictionary_bytes.is_some()
            || self.compression_level.is_some()
            || self.leaves.contains_key(path)
    }

    pub fn most_row_group_bytes(&self) -> u64 {
        let asked = self.row_group_bytes.unwrap_or(u64::MAX);
        asked.max(LEAST_ROW_GROUP_BYTES)
    }

    /// Lowers a zstd level whose compressors would not fit. Returns a warning if it did.
    pub fn fit_zstd_level(&mut self, memory: Memory) -> Option<Warning> {
        let fits = |bytes: u64| bytes * rayon::current_num_threads() as u64 <= memory.encoded();
        let affordable = COMPRESSOR_BYTES.iter().find(|(_, bytes)| fits(*bytes));
        let highest = affordable.map_or(CHEAP_ZSTD_LEVEL, |(level, _)| *level);
        let asked = self.compression_level.filter(|level| *level > highest)?;
        self.compression_level = Some(highest);
        let message = format!(
            "the table asks for compression level {asked}, but the memory allows only {highest}; give Dredger \
             more memory"
        );
        Some(Warning::new(WarningCode::ShortOfMemory, message))
    }
}

/// How many values a bloom filter of at most `bytes` holds. A filter's size is always a power of two.
pub fn bloom_filter_capacity(bytes: u64, false_positives: f64) -> u64 {
    let bytes = 1u64 << bytes.max(1).ilog2();
    let values_per_byte = -(1.0 - false_positives.powf(1.0 / 8.0)).ln();
    (bytes as f64 * values_per_byte) as u64
}

/// How outputs are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    Zstd,
    Snappy,
    Gzip,
    Lz4,
    Brotli,
    Uncompressed,
}
