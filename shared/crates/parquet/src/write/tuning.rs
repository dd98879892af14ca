//! The general path's choices that change a file's size and speed, but never its rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use parquet::basic::{Encoding, Type as PhysicalType};

use crate::chunk::dictionary_pays_well;
use crate::read::FetchedRowGroup;
use crate::shape::{OutputSchema, Role};

/// The default of most other writers.
const THOROUGH_ZSTD_LEVEL: i32 = 3;

/// How hard a merge tries to keep its output small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Care {
    #[default]
    Usual,
    /// Decodes every column, and encodes it as the inputs did. It is for data that grew otherwise.
    Thorough,
}

/// How to encode and compress.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub zstd_level: i32,
    /// By leaf; a dictionary where there is none.
    pub encodings: Vec<Option<Encoding>>,
    /// The columns that get bloom filters.
    pub bloom_filters: BTreeSet<usize>,
    /// The columns whose dictionaries may grow past the usual size.
    pub large_dictionaries: BTreeSet<usize>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            zstd_level: 1,
            encodings: Vec::new(),
            bloom_filters: BTreeSet::new(),
            large_dictionaries: BTreeSet::new(),
        }
    }
}

impl Tuning {
    /// For writing some `columns` of `row_groups` in the order in which they are.
    pub fn for_merging(
        row_groups: &[Arc<FetchedRowGroup>],
        columns: &[usize],
        schema: &OutputSchema,
        care: Care,
    ) -> Self {
        let mut tuning = Self::default();
        for row_group in row_groups {
            tuning.take_in(row_group, columns);
            if care == Care::Thorough {
                tuning.zstd_level = THOROUGH_ZSTD_LEVEL;
                tuning.follow_encodings(row_group, columns, schema);
            }
        }
        tuning
    }

    /// Keeps the bloom filters that an input has, and the dictionaries that serve it well.
    pub fn take_in(&mut self, row_group: &FetchedRowGroup, columns: &[usize]) {
        for &column in columns {
            for leaf in row_group.leaves(column) {
                let chunk = row_group.metadata().column(leaf);
                let survey = &row_group.surveys[leaf];
                if chunk.bloom_filter_offset().is_some() {
                    self.bloom_filters.insert(column);
                }
                let (values, bytes) = (chunk.num_values() as f64, survey.decoded_bytes as f64);
                let pays = dictionary_pays_well(survey.dictionary_bytes as f64, values, bytes);
                if survey.is_all_indexed && pays {
                    self.large_dictionaries.insert(column);
                }
            }
        }
    }

    fn follow_encodings(
        &mut self,
        row_group: &FetchedRowGroup,
        columns: &[usize],
        schema: &OutputSchema,
    ) {
        self.encodings.resize(schema.leaf_count(), None);
        for &column in columns {
            let mut leaves = row_group.leaves(column);
            if leaves.any(|leaf| row_group.surveys[leaf].is_all_indexed) {
                self.large_dictionaries.insert(column);
            }
            for (position, leaf) in schema.leaves[column].clone().enumerate() {
                let by_difference = match schema.parquet.column(leaf).physical_type() {
                    PhysicalType::INT32 | PhysicalType::INT64 => Encoding::DELTA_BINARY_PACKED,
                    PhysicalType::BYTE_ARRAY => Encoding::DELTA_BYTE_ARRAY,
                    _ => continue,
                };
                let source = row_group.source_of(column, position);
                let chunk = source.map(|source| row_group.metadata().column(source.leaf));
                let was_used = chunk.is_some_and(|it| it.encodings().any(|it| it == by_difference));
                // Row ids count up, and an input stores none of those.
                if was_used || schema.roles[column] == Role::RowId {
                    self.encodings[leaf] = Some(by_difference);
                }
            }
        }
    }
}
