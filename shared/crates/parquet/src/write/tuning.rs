//! The choices that change a file's size and speed, but never its rows.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;

use parquet::basic::{Encoding, Type as PhysicalType};

use crate::merge::Leaf;
use crate::merge::pages::encodings::can_write;
use crate::read::FetchedRowGroup;
use crate::shape::{Conversion, OutputSchema, Role, ValueSource};

/// The default of most other writers.
const THOROUGH_ZSTD_LEVEL: i32 = 3;

/// How hard a merge tries to keep its output small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Care {
    #[default]
    Usual,
    /// Encodes every column as the inputs did, and compresses harder. It is for data that grew otherwise.
    Thorough,
}

/// How to encode and compress. Leaves go by their numbers, and whatever is unsaid is left to the writer.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub zstd_levels: BTreeMap<usize, i32>,
    pub encodings: BTreeMap<usize, Encoding>,
    pub bloom_filters: BTreeSet<usize>,
    /// The numbers that an input stores as differences, so that its readers must know that encoding.
    pub differences: BTreeSet<usize>,
    /// The leaves that are written as V2 pages of some encoding, so that an input's large ones can be carried over.
    pub v2_pages: BTreeMap<usize, Encoding>,
}

impl Tuning {
    /// For writing `row_groups` in the order in which they are.
    pub fn for_merging(
        row_groups: &[Arc<FetchedRowGroup>],
        schema: &OutputSchema,
        care: Care,
    ) -> Self {
        let mut tuning = Self::default();
        for row_group in row_groups {
            tuning.take_in(row_group, schema);
            tuning.follow_v2_pages(row_group, schema);
            if care == Care::Thorough {
                tuning.follow_encodings(row_group, schema);
            }
        }
        tuning
    }

    /// Keeps the bloom filters that an input has, and its differences, which are quicker to write than plain numbers.
    pub fn take_in(&mut self, row_group: &FetchedRowGroup, schema: &OutputSchema) {
        if row_group.is_ordinary {
            return;
        }
        for leaf in Leaf::all(schema) {
            for chunk in stored_leaves(row_group, leaf).map(|it| row_group.metadata().column(it)) {
                if chunk.bloom_filter_offset().is_some() {
                    self.bloom_filters.insert(leaf.number(schema));
                }
                if chunk
                    .encodings()
                    .any(|it| it == Encoding::DELTA_BINARY_PACKED)
                {
                    self.differences.insert(leaf.number(schema));
                }
            }
        }
    }

    fn follow_v2_pages(&mut self, row_group: &FetchedRowGroup, schema: &OutputSchema) {
        if row_group.is_ordinary
            || !schema.may_choose_encodings
            || row_group.file().deleted_rows.is_some()
        {
            return;
        }
        for leaf in Leaf::all(schema) {
            let source = row_group.source_of(leaf.column, leaf.position);
            let Some(source) =
                source.filter(|it| it.values == ValueSource::Stored(Conversion::Same))
            else {
                continue;
            };
            let chunk = row_group.metadata().column(source.leaf);
            if let Some(encoding) = row_group.surveys[source.leaf].large_v2_pages
                && can_write(encoding, chunk.column_type())
                && discriminant(&chunk.compression()) == discriminant(&schema.compression())
            {
                self.v2_pages.insert(leaf.number(schema), encoding);
            }
        }
    }

    fn follow_encodings(&mut self, row_group: &FetchedRowGroup, schema: &OutputSchema) {
        for leaf in Leaf::all(schema) {
            let number = leaf.number(schema);
            self.zstd_levels.insert(number, THOROUGH_ZSTD_LEVEL);
            let mut stored = stored_leaves(row_group, leaf);
            if stored
                .clone()
                .any(|it| row_group.surveys[it].is_all_indexed)
            {
                self.encodings
                    .entry(number)
                    .or_insert(Encoding::RLE_DICTIONARY);
            }
            let by_difference = match schema.parquet.column(number).physical_type() {
                PhysicalType::INT32 | PhysicalType::INT64 => Encoding::DELTA_BINARY_PACKED,
                PhysicalType::BYTE_ARRAY => Encoding::DELTA_BYTE_ARRAY,
                _ => continue,
            };
            let uses_it = |stored: usize| {
                let mut encodings = row_group.metadata().column(stored).encodings();
                encodings.any(|it| it == by_difference)
            };
            // Row ids count up, and an input stores none of those.
            if stored.any(uses_it) || schema.roles[leaf.column] == Role::RowId {
                self.encodings.insert(number, by_difference);
            }
        }
    }
}

/// The stored leaf that holds the values of `leaf`, or all those of its column where only Arrow can tell.
fn stored_leaves(row_group: &FetchedRowGroup, leaf: Leaf) -> std::ops::Range<usize> {
    match row_group.source_of(leaf.column, leaf.position) {
        Some(source) if matches!(source.values, ValueSource::Stored(_)) => {
            source.leaf..source.leaf + 1
        }
        Some(_) => 0..0,
        None => row_group.leaves(leaf.column),
    }
}
