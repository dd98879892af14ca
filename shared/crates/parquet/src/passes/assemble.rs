//! One output row group from row groups of the inputs, each column by the fastest path that can take it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dredger_base::Result;
use rayon::prelude::*;

use crate::allowance::Allowance;
use crate::chunk::{Chunk, ChunkCounts, RowGroup};
use crate::fault::Fault;
use crate::longest_first::longest_first;
use crate::merge::pages::{Outline, PageReader, outlines_agree};
use crate::merge::{
    Leaf, LeafPlan, LeafWriter, Stretch, WrittenLeaf, can_copy, can_read, copy_column, read_leaf,
    transcode, write_leaves,
};
use crate::read::{DecodedRows, FetchedRowGroup};
use crate::shape::OutputSchema;
use crate::write::Tuning;

/// Opening a reader costs something for every column of the file, so decoded columns share readers. Each also holds
/// an open page, which caps how many may.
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
    /// Those that are live.
    pub rows: u64,
    pub schema: &'a OutputSchema,
    pub tuning: Tuning,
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
        let rows = self.rows;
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
            row_groups.all(|row_group| can_read(row_group, *column, self.schema))
        });
        let of_column = |column: &usize| Leaf::all_of(*column, self.schema);
        let leaves: Vec<Leaf> = columns.iter().flat_map(of_column).collect();
        let merge = |leaf: Leaf| self.merge_leaf(leaf);
        let mut results = longest_first(leaves, |leaf| self.leaf_bytes(*leaf), merge).into_iter();
        for column in columns {
            let own = results.by_ref().take(self.schema.leaves[column].len());
            let own: Vec<Option<WrittenLeaf>> = own.collect::<Result<_, _>>()?;
            let Some(merged) = own.into_iter().collect::<Option<Vec<WrittenLeaf>>>() else {
                continue;
            };
            let outlines: Vec<Outline> = merged.iter().map(|leaf| leaf.outline).collect();
            if outlines_agree(&outlines) {
                finished.counts.merged += merged.len() as u64;
                let chunks = merged.into_iter().map(|leaf| leaf.chunk);
                finished.chunks.insert(column, chunks.collect());
            }
        }
        Ok(())
    }

    fn plan(&self, leaf: Leaf) -> LeafPlan {
        LeafPlan::new(
            self.schema,
            leaf.number(self.schema),
            &self.tuning,
            self.rows,
        )
    }

    /// `None` if its column needs Arrow after all, or if the allowance is spent.
    fn merge_leaf(&self, leaf: Leaf) -> Result<Option<WrittenLeaf>, Fault> {
        let feed = |writers: &mut [LeafWriter]| {
            let mut reader = PageReader::default();
            for row_group in self.row_groups {
                let rows = Stretch::whole(row_group);
                read_leaf(&rows, leaf, self.schema, &mut reader, None, &mut writers[0])?;
            }
            Ok(())
        };
        let written = write_leaves(vec![self.plan(leaf)], self.rows, self.allowance, feed)?;
        Ok(written.and_then(|mut leaves| leaves.pop()))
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
            let Some(written) = result? else {
                // Nothing is wrong with Arrow's pages, so they were too large.
                self.allowance.spend_all();
                return Ok(());
            };
            finished.counts.decoded += written.len() as u64;
            let mut chunks = written.into_iter().map(|leaf| leaf.chunk);
            for &column in share {
                let own = chunks.by_ref().take(self.schema.leaves[column].len());
                finished.chunks.insert(column, own.collect());
            }
        }
        Ok(())
    }

    /// The leaves of `columns`, or `None` once the allowance is spent.
    fn decode_together(&self, columns: &[usize]) -> Result<Option<Vec<WrittenLeaf>>, Fault> {
        let leaves = columns
            .iter()
            .flat_map(|column| Leaf::all_of(*column, self.schema));
        let plans = leaves.map(|leaf| self.plan(leaf)).collect();
        let feed = |writers: &mut [LeafWriter]| {
            for row_group in self.row_groups {
                for batch in DecodedRows::new(row_group.clone(), self.schema, columns) {
                    transcode(&batch?, columns, self.schema, writers)?;
                }
            }
            Ok(())
        };
        write_leaves(plans, self.rows, self.allowance, feed)
    }
}
