//! One output row group from a window of segments, each column by the fastest path that can take it.

use std::cmp::Reverse;
use std::sync::Arc;

use rayon::prelude::*;

use super::encode::{Chunk, Encoder, RowGroup, Tuning};
use super::input::{Segment, bloom_filters};
use super::rows::SegmentRows;
use super::{ChunkCounts, Fault, Shape, copy, merge};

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

pub fn merge(segments: &[Arc<Segment>], shape: &Shape) -> Result<RowGroup, Fault> {
    build(segments, shape, false)
}

/// A row group for each segment, with the chunks that can be copied as they are.
pub fn copy_each(segments: &[Arc<Segment>], shape: &Shape) -> Result<Vec<RowGroup>, Fault> {
    segments.par_chunks(1).map(|segment| build(segment, shape, true)).collect()
}

fn divide(segments: &[Arc<Segment>], shape: &Shape, may_copy: bool) -> Vec<Work> {
    let keeps_every_row = segments.iter().all(|segment| segment.deleted_rows() == 0);
    let (mut work, mut decoded) = (Vec::new(), Vec::new());
    for column in shape.all_columns() {
        if may_copy && copy::can_copy(&segments[0], column, shape) {
            work.push(Work::Copy(column));
        } else if keeps_every_row && segments.iter().all(|segment| merge::can_merge(segment, column, shape)) {
            work.push(Work::Merge(column));
        } else {
            decoded.push(column);
        }
    }
    let per_reader = decoded.len().div_ceil(rayon::current_num_threads()).clamp(1, MAX_COLUMNS_PER_READER);
    work.extend(decoded.chunks(per_reader).map(|columns| Work::Decode(columns.to_vec())));
    // The longest first, so that no core is left with it at the end.
    let first = &segments[0];
    let cost = |work: &Work| {
        let leaves = work.columns().iter().flat_map(|&column| first.leaves(column));
        leaves.map(|&leaf| first.metadata().column(leaf).uncompressed_size()).fold(0, i64::saturating_add)
    };
    work.sort_by_cached_key(|work| Reverse((matches!(work, Work::Decode(_)), cost(work))));
    work
}

fn build(segments: &[Arc<Segment>], shape: &Shape, may_copy: bool) -> Result<RowGroup, Fault> {
    let rows = segments.iter().map(|segment| segment.live_rows()).sum();
    let (work, leaves) = (divide(segments, shape, may_copy), shape.leaves());
    let descriptor = |column: usize| shape.parquet.column(leaves[column][0]);
    let perform = |work: &Work| match work {
        Work::Copy(column) => match copy::copy(&segments[0], *column, descriptor(*column))? {
            Some(chunk) => Ok(vec![vec![chunk]]),
            None => decode(segments, &[*column], shape, rows),
        },
        Work::Merge(column) => match merge::merge(segments, *column, descriptor(*column), shape)? {
            Some(chunk) => Ok(vec![vec![chunk]]),
            None => decode(segments, &[*column], shape, rows),
        },
        Work::Decode(columns) => decode(segments, columns, shape, rows),
    };
    let mut results: Vec<_> = work.iter().par_bridge().map(|work| (work, perform(work))).collect();
    results.sort_by_key(|(work, _)| work.columns()[0]);

    let (mut columns, mut counts) = (Vec::new(), ChunkCounts::default());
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
    Ok(RowGroup { chunks: columns.into_iter().flat_map(|(_, chunks)| chunks).collect(), rows, counts })
}

fn decode(segments: &[Arc<Segment>], columns: &[usize], shape: &Shape, rows: u64) -> Result<Vec<Vec<Chunk>>, Fault> {
    let tuning = Tuning { bloom_filters: bloom_filters(segments, columns), ..Tuning::default() };
    let mut encoder = Encoder::new(shape, columns, &tuning, rows)?;
    for batch in segments.iter().flat_map(|segment| SegmentRows::new(segment.clone(), shape, columns)) {
        encoder.write(&batch?)?;
    }
    Ok(encoder.finish()?)
}
