//! Takes row groups through the unpacker, no more at a time than the memory allows.
//!
//! Those that take too much together are unpacked in halves, and a single one in stretches. What cannot be read that way
//! either is read through Arrow, a batch at a time.

use std::sync::Arc;

use super::block::{Block, OrderedRows};
use super::parcel::Parcel;
use super::unpack::{Bookmarks, Unpacker};
use crate::fault::Fault;
use crate::merge::Stretch;
use crate::read::{DecodedRows, FetchedRowGroup};

type RowGroups = Vec<Arc<FetchedRowGroup>>;

/// Each stretch unpacks a page of every leaf twice, so Arrow is quicker than very many.
const MOST_STRETCHES: u64 = 256;

/// The live rows of some row groups in their order, some parcels at a time.
pub struct Parcels {
    unpacker: Arc<Unpacker>,
    /// The next are last.
    waiting: Vec<RowGroups>,
    large: Option<LargeRowGroup>,
}

impl Parcels {
    pub fn new(unpacker: &Arc<Unpacker>, row_groups: RowGroups) -> Self {
        Self {
            unpacker: unpacker.clone(),
            waiting: vec![row_groups],
            large: None,
        }
    }

    /// The same rows, in blocks that each take about the bytes that parcels may. One can be empty, if its rows are deleted.
    pub fn into_blocks(mut self) -> impl Iterator<Item = Result<OrderedRows, Fault>> {
        let mut next_block = move || {
            let Some(first) = self.next() else {
                return Ok(None);
            };
            let mut block = Block::new(&self.unpacker.descriptors());
            block.append(first?)?;
            while block.bytes() <= self.unpacker.most_bytes
                && let Some(some) = self.next()
            {
                block.append(some?)?;
            }
            Ok(Some(OrderedRows::as_they_came(block)))
        };
        std::iter::from_fn(move || next_block().transpose())
    }
}

impl Iterator for Parcels {
    type Item = Result<Vec<Parcel>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(large) = &mut self.large
                && let Some(parcel) = large.next(&self.unpacker).transpose()
            {
                return Some(parcel.map(|parcel| vec![parcel]));
            }
            self.large = None;
            let mut row_groups = self.waiting.pop()?;
            if let Some(parcels) = self.unpacker.unpack_all(&row_groups).transpose() {
                return Some(parcels);
            } else if let [only] = &row_groups[..] {
                self.large = Some(LargeRowGroup::new(only.clone(), &self.unpacker));
            } else {
                self.waiting
                    .push(row_groups.split_off(row_groups.len() / 2));
                self.waiting.push(row_groups);
            }
        }
    }
}

/// One that is too large to unpack whole.
struct LargeRowGroup {
    row_group: Arc<FetchedRowGroup>,
    /// The position in the file at which the next stretch starts.
    next_row: u64,
    rows_per_stretch: u64,
    bookmarks: Bookmarks,
    /// Once stretches have failed.
    batches: Option<DecodedRows>,
    /// Arrow starts from the beginning, so it passes over the live rows of the stretches.
    rows_to_skip: usize,
}

impl LargeRowGroup {
    fn new(row_group: Arc<FetchedRowGroup>, unpacker: &Unpacker) -> Self {
        // They are short enough for a block to take several.
        let stretches = unpacker
            .expected_bytes(&row_group)
            .div_ceil(unpacker.most_bytes / 4 + 1);
        Self {
            next_row: row_group.part.rows.start,
            rows_per_stretch: row_group.rows().div_ceil(stretches.max(2)),
            bookmarks: Bookmarks::new(),
            batches: None,
            rows_to_skip: 0,
            row_group,
        }
    }

    fn next(&mut self, unpacker: &Unpacker) -> Result<Option<Parcel>, Fault> {
        let row_group = &self.row_group;
        let end = row_group.part.rows.end;
        if self.next_row == end {
            return Ok(None);
        }
        while self.rows_per_stretch > row_group.rows() / MOST_STRETCHES {
            let rows = self.next_row..end.min(self.next_row + self.rows_per_stretch);
            let stretch = Stretch::new(row_group, rows);
            if let Some(parcel) = unpacker.unpack_stretch(&stretch, &mut self.bookmarks)? {
                self.next_row = stretch.rows.end;
                self.rows_to_skip += parcel.rows;
                return Ok(Some(parcel));
            }
            self.rows_per_stretch /= 4;
        }
        let start = || DecodedRows::new(row_group.clone(), &unpacker.schema, &unpacker.columns);
        for batch in self.batches.get_or_insert_with(start) {
            let batch = batch?;
            let skipped = self.rows_to_skip.min(batch.num_rows());
            self.rows_to_skip -= skipped;
            if skipped < batch.num_rows() {
                let rest = batch.slice(skipped, batch.num_rows() - skipped);
                return unpacker.parcel_of(&rest, row_group).map(Some);
            }
        }
        Ok(None)
    }
}
