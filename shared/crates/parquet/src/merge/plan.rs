//! How to write one leaf: what the table asks for, and where it is silent, what the tuning does.

use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::file::properties::DEFAULT_BLOOM_FILTER_FPP;
use parquet::schema::types::ColumnDescPtr;

use crate::shape::{BloomFilter, Nesting, OutputSchema, bloom_filter_capacity};
use crate::write::Tuning;

/// A filter for more would take over 8 MiB. With more distinct values than this, it lets more false matches through.
const MAX_FILTERED_VALUES: u64 = 1 << 22;

/// When a leaf's values go into a dictionary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DictionaryUse {
    IfItPays,
    /// From the start. Up to this many entries it is kept, though the values that will pay for it are still to come.
    Trusted(usize),
    Never,
}

/// The size of a bloom filter.
#[derive(Clone, Copy)]
pub struct FilterPlan {
    pub values: u64,
    pub false_positives: f64,
}

/// Where a field is `None`, the writer chooses.
#[derive(Clone)]
pub struct LeafPlan {
    pub descriptor: ColumnDescPtr,
    /// The fields above the leaf, against which its levels are checked.
    pub nesting: Nesting,
    pub codec: Compression,
    pub zstd_level: Option<i32>,
    pub has_v2_pages: bool,
    pub page_rows: Option<u64>,
    pub page_bytes: Option<u64>,
    pub dictionary: DictionaryUse,
    pub dictionary_bytes: Option<u64>,
    /// Of the values that are in no dictionary.
    pub encoding: Encoding,
    pub bloom_filter: Option<FilterPlan>,
    /// Whether an input's page may be stored as it is.
    pub may_carry_pages: bool,
}

impl LeafPlan {
    /// For a chunk that only this process will read.
    pub fn simple(
        descriptor: ColumnDescPtr,
        codec: Compression,
        dictionary: DictionaryUse,
    ) -> Self {
        Self {
            descriptor,
            nesting: Nesting::default(),
            codec,
            zstd_level: None,
            has_v2_pages: false,
            page_rows: None,
            page_bytes: None,
            dictionary,
            dictionary_bytes: None,
            encoding: Encoding::PLAIN,
            bloom_filter: None,
            may_carry_pages: false,
        }
    }

    /// For the leaf of the output that has this `number`, in a row group of `rows`.
    pub fn new(schema: &OutputSchema, number: usize, tuning: &Tuning, rows: u64) -> Self {
        let descriptor = schema.parquet.column(number);
        let options = &schema.options;
        let (dictionary, encoding) = choose_encoding(schema, number, tuning);
        let zstd_level = options
            .compression_level
            .or(tuning.zstd_levels.get(&number).copied());
        Self {
            nesting: schema.nestings[number].clone(),
            codec: schema.compression(),
            zstd_level,
            has_v2_pages: schema.uses_v2_pages || tuning.v2_pages.contains_key(&number),
            page_rows: options.page_rows,
            page_bytes: options.page_bytes,
            dictionary,
            dictionary_bytes: options.dictionary_bytes,
            encoding,
            bloom_filter: choose_filter(schema, number, tuning, rows),
            may_carry_pages: zstd_level.is_none(),
            descriptor,
        }
    }
}

fn choose_encoding(
    schema: &OutputSchema,
    number: usize,
    tuning: &Tuning,
) -> (DictionaryUse, Encoding) {
    let leaf = &schema.parquet.columns()[number];
    if schema.options.of_leaf(leaf.path()).forbids_dictionary {
        return (DictionaryUse::Never, Encoding::PLAIN);
    }
    let has_differences = schema.may_choose_encodings && tuning.differences.contains(&number);
    // A table of V2 pages has readers that know the delta encodings.
    let usual = match leaf.physical_type() {
        PhysicalType::INT32 | PhysicalType::INT64 if schema.uses_v2_pages || has_differences => {
            Encoding::DELTA_BINARY_PACKED
        }
        PhysicalType::BYTE_ARRAY if schema.uses_v2_pages => Encoding::DELTA_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    };
    let usual = tuning.v2_pages.get(&number).copied().unwrap_or(usual);
    match tuning.encodings.get(&number) {
        Some(Encoding::RLE_DICTIONARY) => (DictionaryUse::Trusted(usize::MAX), usual),
        Some(&chosen) if schema.may_choose_encodings || chosen == Encoding::PLAIN => {
            (DictionaryUse::Never, chosen)
        }
        _ => (DictionaryUse::IfItPays, usual),
    }
}

fn choose_filter(
    schema: &OutputSchema,
    number: usize,
    tuning: &Tuning,
    rows: u64,
) -> Option<FilterPlan> {
    let leaf = &schema.parquet.columns()[number];
    let (capacity, false_positives) = match schema.options.of_leaf(leaf.path()).bloom_filter {
        _ if leaf.physical_type() == PhysicalType::BOOLEAN => return None,
        BloomFilter::AsTheInputs if tuning.bloom_filters.contains(&number) => {
            (MAX_FILTERED_VALUES, DEFAULT_BLOOM_FILTER_FPP)
        }
        BloomFilter::AsTheInputs | BloomFilter::Off => return None,
        BloomFilter::On {
            false_positives,
            most_bytes,
        } => (
            bloom_filter_capacity(most_bytes, false_positives),
            false_positives,
        ),
    };
    // A list can hold any number of values. The filter shrinks afterwards to fit those that came.
    let values = match leaf.max_rep_level() {
        0 => capacity.min(rows),
        _ => capacity,
    };
    Some(FilterPlan {
        values: values.max(1),
        false_positives,
    })
}
