//! One output row group from row groups of the inputs, each column by the fastest path that can take it.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::chunk::{Chunk, ChunkCounts, RowGroup};
use super::fault::Fault;
use super::merge::{can_copy, can_merge, copy_column, merge_column};
use super::output_schema::OutputSchema;
use super::read::{DecodedRows, FetchedRowGroup, bloom_filters};
use super::write::{Encoder, Tuning};
use crate::error::Result;

/// Opening a reader costs something for every column of the file, so decoded columns share readers. Each also holds
/// a compressor and an open page, which caps how many may.
const MAX_COLUMNS_PER_READER: usize = 32;

enum Work {
    Copy(usize),
    Merge(usize),
    Decode(Vec<usize>),
}

impl Work {
    fn columns(&self) -> &[usize] {
        match self {
            Self::Copy(column) | Self::Merge(column) => std::slice::from_ref(column),
            Self::Decode(columns) => columns,
        }
    }
}

pub fn merge_row_groups(
    row_groups: &[Arc<FetchedRowGroup>],
    schema: &OutputSchema,
) -> Result<RowGroup, Fault> {
    build(row_groups, schema, false)
}

/// A row group for each row group, with the chunks that can be copied as they are.
pub fn copy_row_groups(
    row_groups: &[Arc<FetchedRowGroup>],
    schema: &OutputSchema,
) -> Result<Vec<RowGroup>, Fault> {
    row_groups
        .par_chunks(1)
        .map(|row_group| build(row_group, schema, true))
        .collect()
}

fn divide(row_groups: &[Arc<FetchedRowGroup>], schema: &OutputSchema, may_copy: bool) -> Vec<Work> {
    let keeps_every_row = row_groups
        .iter()
        .all(|row_group| row_group.deleted_rows() == 0);
    let mut work = Vec::new();
    let mut decoded = Vec::new();
    for column in schema.all_columns() {
        if may_copy && can_copy(&row_groups[0], column, schema) {
            work.push(Work::Copy(column));
        } else if keeps_every_row
            && row_groups
                .iter()
                .all(|row_group| can_merge(row_group, column, schema))
        {
            work.push(Work::Merge(column));
        } else {
            decoded.push(column);
        }
    }
    let per_reader = decoded
        .len()
        .div_ceil(rayon::current_num_threads())
        .clamp(1, MAX_COLUMNS_PER_READER);
    work.extend(
        decoded
            .chunks(per_reader)
            .map(|columns| Work::Decode(columns.to_vec())),
    );
    // The longest first, so that no core is left with it at the end.
    let first = &row_groups[0];
    let cost = |work: &Work| {
        let leaves = work
            .columns()
            .iter()
            .flat_map(|&column| first.leaves(column));
        leaves
            .map(|&leaf| first.metadata().column(leaf).uncompressed_size())
            .fold(0, i64::saturating_add)
    };
    work.sort_by_cached_key(|work| Reverse((matches!(work, Work::Decode(_)), cost(work))));
    work
}

fn build(
    row_groups: &[Arc<FetchedRowGroup>],
    schema: &OutputSchema,
    may_copy: bool,
) -> Result<RowGroup, Fault> {
    let rows = row_groups
        .iter()
        .map(|row_group| row_group.live_rows())
        .sum();
    let work = divide(row_groups, schema, may_copy);
    let leaves = schema.leaves();
    let descriptor = |column: usize| schema.parquet.column(leaves[column][0]);
    let perform = |work: &Work| match work {
        Work::Copy(column) => match copy_column(&row_groups[0], *column, descriptor(*column))? {
            Some(chunk) => Ok(vec![vec![chunk]]),
            None => decode(row_groups, &[*column], schema, rows),
        },
        Work::Merge(column) => {
            match merge_column(row_groups, *column, descriptor(*column), schema)? {
                Some(chunk) => Ok(vec![vec![chunk]]),
                None => decode(row_groups, &[*column], schema, rows),
            }
        }
        Work::Decode(columns) => decode(row_groups, columns, schema, rows),
    };
    let mut results: Vec<_> = work
        .iter()
        .par_bridge()
        .map(|work| (work, perform(work)))
        .collect();
    results.sort_by_key(|(work, _)| work.columns()[0]);

    let mut columns = Vec::new();
    let mut counts = ChunkCounts::default();
    for (work, chunks) in results {
        let chunks = chunks?;
        match work {
            Work::Copy(_) if matches!(chunks[0][0], Chunk::Pages(..)) => counts.copied += 1,
            Work::Merge(_) if matches!(chunks[0][0], Chunk::Pages(..)) => counts.merged += 1,
            _ => counts.decoded += chunks.iter().flatten().count() as u64,
        }
        columns.extend(work.columns().iter().zip(chunks));
    }
    columns.sort_by_key(|(column, _)| **column);
    Ok(RowGroup {
        chunks: columns.into_iter().flat_map(|(_, chunks)| chunks).collect(),
        rows,
        counts,
    })
}

fn decode(
    row_groups: &[Arc<FetchedRowGroup>],
    columns: &[usize],
    schema: &OutputSchema,
    rows: u64,
) -> Result<Vec<Vec<Chunk>>, Fault> {
    let tuning = Tuning {
        bloom_filters: bloom_filters(row_groups, columns),
        ..Tuning::default()
    };
    let mut encoder = Encoder::new(schema, columns, &tuning, rows)?;
    for batch in row_groups
        .iter()
        .flat_map(|row_group| DecodedRows::new(row_group.clone(), schema, columns))
    {
        encoder.write(&batch?)?;
    }
    Ok(encoder.finish()?)
}
