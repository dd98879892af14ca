//! Rows in memory, leaf by leaf.

use dredger_base::Error;
use parquet::schema::types::ColumnDescPtr;

use super::leaf::HeldLeaf;
use super::parcel::{LeafPages, Parcel};
use crate::allowance::Allowance;
use crate::chunk::{Chunk, ChunkCounts, RowGroup};
use crate::fault::Fault;
use crate::longest_first::longest_first;
use crate::merge::pages::corrupt_page;
use crate::merge::{DictionaryUse, LeafPlan, LeafWriter, write_leaves};
use crate::shape::{Nesting, OutputSchema};
use crate::write::Tuning;

/// Entries are numbered in 32 bits. This leaves room for the last parcels.
const MAX_ENTRIES: usize = 1 << 31;
/// Chunks smaller than this would save less memory than their metadata takes.
const LEAST_CHUNK_BYTES: u64 = 1_024;

/// A block, and the rows of it to write, in their order.
pub struct OrderedRows {
    pub block: Block,
    pub order: Vec<u32>,
}

impl OrderedRows {
    pub fn as_they_came(block: Block) -> Self {
        let order = block.all_rows();
        Self { block, order }
    }
}

/// The leaves of the output come first. Any others serve only to sort it.
pub struct Block {
    pub rows: usize,
    pub leaves: Vec<HeldLeaf>,
}

impl Block {
    pub fn new(descriptors: &[ColumnDescPtr]) -> Self {
        Self {
            rows: 0,
            leaves: descriptors.iter().cloned().map(HeldLeaf::new).collect(),
        }
    }

    /// One with the same leaves, and no rows.
    pub fn emptied(&self) -> Self {
        let descriptors: Vec<_> = self.leaves.iter().map(|it| it.descriptor.clone()).collect();
        Self::new(&descriptors)
    }

    /// Leaves this one empty.
    pub fn take(&mut self) -> Self {
        let empty = self.emptied();
        std::mem::replace(self, empty)
    }

    pub fn all_rows(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.leaves.iter().map(HeldLeaf::bytes).sum()
    }

    pub fn can_take_more(&self) -> bool {
        self.leaves.iter().all(|leaf| leaf.entries() < MAX_ENTRIES)
    }

    /// Makes room for so many `times` more than it holds.
    pub fn reserve(&mut self, times: f64) {
        self.leaves.iter_mut().for_each(|leaf| leaf.reserve(times));
    }

    pub fn append(&mut self, parcels: Vec<Parcel>) -> Result<(), Fault> {
        let mut inputs = Vec::new();
        let mut by_leaf: Vec<Vec<LeafPages>> = Vec::new();
        by_leaf.resize_with(self.leaves.len(), || Vec::with_capacity(parcels.len()));
        for parcel in parcels {
            self.rows += parcel.rows;
            inputs.push(parcel.input);
            for (all, pages) in by_leaf.iter_mut().zip(parcel.leaves) {
                all.push(pages);
            }
        }
        let append = |(leaf, all): (&mut HeldLeaf, Vec<LeafPages>)| {
            for (pages, input) in all.into_iter().zip(&inputs) {
                if leaf.append(pages).is_none() {
                    let error = corrupt_page(&leaf.descriptor);
                    return Err(match input {
                        Some(input) => input.blame(error),
                        None => error.into(),
                    });
                }
            }
            Ok(())
        };
        let bytes = |(_, all): &(_, Vec<LeafPages>)| all.iter().map(LeafPages::bytes).sum();
        let work = self.leaves.iter_mut().zip(by_leaf);
        longest_first(work, bytes, append).into_iter().collect()
    }

    /// One leaf of `rows`, in that order. `None` if it does not fit, which a single row always does.
    pub fn write_leaf(
        &self,
        number: usize,
        rows: &[u32],
        mut plan: LeafPlan,
        allowance: &Allowance,
    ) -> Result<Option<Chunk>, Fault> {
        // The levels were checked on their way in.
        plan.nesting = Nesting::default();
        if rows.len() == 1 {
            // A dictionary has a limit on its size.
            plan.dictionary = DictionaryUse::Never;
        }
        let feed = |writers: &mut [LeafWriter]| self.leaves[number].send(rows, &mut writers[0]);
        let written = write_leaves(vec![plan], rows.len() as u64, allowance, feed)?;
        Ok(written.and_then(|mut it| it.pop()).map(|it| it.chunk))
    }

    /// `None` if it takes more than `most_bytes` while it is built, and has several rows.
    pub fn write_row_group(
        &self,
        rows: &[u32],
        schema: &OutputSchema,
        tuning: &Tuning,
        most_bytes: u64,
    ) -> Result<Option<RowGroup>, Fault> {
        let most_bytes = most_bytes.max(schema.leaf_count() as u64 * LEAST_CHUNK_BYTES);
        let allowance = Allowance::new(if rows.len() > 1 { most_bytes } else { u64::MAX });
        let write = |number: usize| {
            let plan = LeafPlan::new(schema, number, tuning, rows.len() as u64);
            self.write_leaf(number, rows, plan, &allowance)
        };
        let chunks = longest_first(0..schema.leaf_count(), |it| self.leaves[*it].bytes(), write);
        let chunks: Option<Vec<Chunk>> = chunks.into_iter().collect::<Result<_, _>>()?;
        if chunks.is_none() && rows.len() == 1 {
            let error = Error::damaged("a row could not be written");
            return Err(error.with_remedy("please report this as a bug").into());
        }
        Ok(chunks.map(|chunks| RowGroup {
            counts: ChunkCounts {
                decoded: chunks.len() as u64,
                ..ChunkCounts::default()
            },
            chunks,
            rows: rows.len() as u64,
        }))
    }
}
