//! One output row group from row groups of the inputs, each column by the fastest path that can take it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use dredger_base::Result;
use rayon::prelude::*;

use crate::allowance::Allowance;
use crate::chunk::{Chunk, ChunkCounts, RowGroup};
use crate::fault::Fault;
use crate::merge::{Leaf, MergedLeaf, can_copy, can_merge, copy_column, merge_leaf, shapes_agree};
use crate::read::{DecodedRows, FetchedRowGroup};
use crate::shape::OutputSchema;
use crate::write::{Care, Encoder, Tuning};

/// Opening a reader costs something for every column of the file, so decoded columns share readers. Each also holds
/// a compressor and an open page, which caps how many may.
const MAX_COLUMNS_PER_READER: usize = 32;

/// The ways to make a column's chunks, fastest first. A column that one declines goes to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Path {
    Copy,
    Merge,
    Decode,
}

/// The making of one row group.
pub struct Assembly<'a> {
    pub row_groups: &'a [Arc<FetchedRowGroup>],
    pub schema: &'a OutputSchema,
    pub care: Care,
    pub allowance: &'a Allowance,
}

/// The chunks of the columns that are finished.
#[derive(Default)]
struct Finished {
    chunks: BTreeMap<usize, Vec<Chunk>>,
    counts: ChunkCounts,
}

impl Assembly<'_> {
    /// `None` if it does not fit in its allowance. Only a single row group can be copied.
    pub fn build(&self, fastest: Path) -> Result<Option<RowGroup>, Fault> {
        let rows = self.rows();
        let mut finished = Finished::default();
        for path in [Path::Copy, Path::Merge, Path::Decode] {
            if path < fastest || rows == 0 {
                continue;
            }
            let mut columns = self.schema.all_columns();
            columns.retain(|column| !finished.chunks.contains_key(column));
            match path {
                Path::Copy => self.copy(columns, &mut finished)?,
                Path::Merge => self.merge(columns, &mut finished)?,
                Path::Decode => self.decode(columns, &mut finished)?,
            }
            if self.allowance.is_spent() {
                return Ok(None);
            }
        }
        Ok(Some(RowGroup {
            chunks: finished.chunks.into_values().flatten().collect(),
            rows,
            counts: finished.counts,
        }))
    }

    fn rows(&self) -> u64 {
        self.row_groups.iter().map(|it| it.live_rows()).sum()
    }

    fn copy(&self, mut columns: Vec<usize>, finished: &mut Finished) -> Result<(), Fault> {
        let row_group = &self.row_groups[0];
        columns.retain(|column| can_copy(row_group, *column, self.schema));
        let copy = |column: &usize| copy_column(row_group, *column, self.schema);
        let chunks: Vec<_> = columns.par_iter().with_max_len(1).map(copy).collect();
        for (column, chunk) in columns.into_iter().zip(chunks) {
            if let Some(chunk) = chunk? {
                finished.counts.copied += 1;
                finished.chunks.insert(column, vec![chunk]);
            }
        }
        Ok(())
    }

    fn merge(&self, mut columns: Vec<usize>, finished: &mut Finished) -> Result<(), Fault> {
        columns.retain(|column| {
            let mut row_groups = self.row_groups.iter();
            row_groups.all(|row_group| can_merge(row_group, *column, self.schema))
        });
        let mut leaves = Vec::new();
        for &column in &columns {
            let positions = 0..self.schema.leaves[column].len();
            leaves.extend(positions.map(|position| Leaf { column, position }));
        }
        let merge = |leaf: &Leaf| merge_leaf(self.row_groups, *leaf, self.schema, self.allowance);
        let mut results = longest_first(&leaves, |leaf| self.leaf_bytes(*leaf), merge).into_iter();
        for column in columns {
            let own = results.by_ref().take(self.schema.leaves[column].len());
            let own: Vec<Option<MergedLeaf>> = own.collect::<Result<_, _>>()?;
            let merged: Option<Vec<MergedLeaf>> = own.into_iter().collect();
            if let Some(merged) = merged.filter(|leaves| shapes_agree(leaves)) {
                finished.counts.merged += merged.len() as u64;
                let chunks = merged.into_iter().map(|leaf| leaf.chunk);
                finished.chunks.insert(column, chunks.collect());
            }
        }
        Ok(())
    }

    /// How much work `leaf` is, judging by the last row group, which is likeliest to have it.
    fn leaf_bytes(&self, leaf: Leaf) -> u64 {
        let row_group = &self.row_groups[self.row_groups.len() - 1];
        let source = row_group.source_of(leaf.column, leaf.position);
        source.map_or(0, |source| row_group.surveys[source.leaf].decoded_bytes)
    }

    fn decode(&self, columns: Vec<usize>, finished: &mut Finished) -> Result<(), Fault> {
        let per_thread = columns.len().div_ceil(rayon::current_num_threads());
        let per_reader = per_thread.clamp(1, MAX_COLUMNS_PER_READER);
        let shares = columns.par_chunks(per_reader).with_max_len(1);
        let results: Vec<_> = shares.map(|share| self.decode_together(share)).collect();
        for (share, result) in columns.chunks(per_reader).zip(results) {
            for (column, chunks) in share.iter().zip(result?) {
                finished.counts.decoded += chunks.len() as u64;
                finished.chunks.insert(*column, chunks);
            }
        }
        Ok(())
    }

    /// The chunks of each of `columns`, or none once the allowance is spent.
    fn decode_together(&self, columns: &[usize]) -> Result<Vec<Vec<Chunk>>, Fault> {
        let tuning = Tuning::for_merging(self.row_groups, columns, self.schema, self.care);
        let mut encoder = Encoder::new(self.schema, columns, &tuning, self.rows())?;
        let mut claim = self.allowance.claim();
        for row_group in self.row_groups {
            for batch in DecodedRows::new(row_group.clone(), self.schema, columns) {
                if self.allowance.is_spent() {
                    return Ok(Vec::new());
                }
                encoder.write(&batch?)?;
                claim.set(encoder.estimated_bytes());
            }
        }
        let chunks = encoder.finish()?;
        claim.set(chunks.iter().flatten().map(Chunk::stored_bytes).sum());
        Ok(chunks)
    }
}

/// Does the work on all cores, and gives the results in the order of `items`. The longest go first,
/// so that no core is left with one at the end.
fn longest_first<T: Sync, R: Send>(
    items: &[T],
    length: impl Fn(&T) -> u64,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_cached_key(|at| Reverse(length(&items[*at])));
    let turns = order.into_iter().par_bridge();
    let mut results: Vec<(usize, R)> = turns.map(|at| (at, work(&items[at]))).collect();
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
