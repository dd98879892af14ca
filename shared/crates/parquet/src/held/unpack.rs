//! Unpacks row groups into parcels.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use dredger_base::{Error, MIB, Result, total};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::parcel::{Counted, LeafPages, Parcel};
use crate::allowance::Allowance;
use crate::fault::Fault;
use crate::merge::pages::{Page, PageReader, ShapeCheck, depth_of, outlines_agree};
use crate::merge::{Bookmark, Leaf, PageSink, Stop, Stretch, can_read, read_leaf, transcode};
use crate::read::{DecodedRows, FetchedRowGroup};
use crate::shape::OutputSchema;

/// By the number of the leaf.
pub type Bookmarks = HashMap<usize, Bookmark>;

/// No more is unpacked at once, whatever the memory, so that entries can be numbered in 32 bits.
const MOST_BYTES: u64 = 1_024 * MIB;
/// Arrow's writer takes memory for each column that it has open.
const COLUMNS_PER_TRANSCODING: usize = 32;

/// A leaf that no file stores, such as the day of a time, by which rows are to be sorted.
pub trait ComputedLeaf: Send + Sync {
    fn descriptor(&self) -> ColumnDescPtr;
    /// The column of the output that it follows from.
    fn column(&self) -> usize;
    /// `batch` has that column.
    fn compute(&self, batch: &RecordBatch) -> Result<Page<'static>>;
}

/// What to unpack of each row group.
pub struct Unpacker {
    pub schema: Arc<OutputSchema>,
    pub columns: Vec<usize>,
    /// They come after the leaves of the output, and follow from `columns`.
    pub computed: Vec<Arc<dyn ComputedLeaf>>,
    /// What the parcels that are unpacked together may take.
    pub most_bytes: u64,
}

impl Unpacker {
    /// For every column.
    pub fn new(schema: Arc<OutputSchema>, most_bytes: u64) -> Self {
        Self {
            columns: schema.all_columns(),
            schema,
            computed: Vec::new(),
            most_bytes: most_bytes.min(MOST_BYTES),
        }
    }

    pub fn descriptors(&self) -> Vec<ColumnDescPtr> {
        let stored = self.schema.parquet.columns().iter().cloned();
        stored
            .chain(self.computed.iter().map(|it| it.descriptor()))
            .collect()
    }

    /// A guess from the headers of its pages.
    pub fn expected_bytes(&self, row_group: &FetchedRowGroup) -> u64 {
        let leaves = self
            .columns
            .iter()
            .flat_map(|column| row_group.leaves(*column));
        total(leaves.map(|leaf| row_group.surveys[leaf].unpacked_bytes))
    }

    /// `None` if they take too much memory.
    pub fn unpack_all(
        &self,
        row_groups: &[Arc<FetchedRowGroup>],
    ) -> Result<Option<Vec<Parcel>>, Fault> {
        let allowance = Allowance::new(self.most_bytes);
        let unpack = |row_group| self.unpack(row_group, &allowance);
        let parcels: Vec<_> = row_groups.par_iter().with_max_len(1).map(unpack).collect();
        unless_declined(parcels.into_iter().collect())
    }

    /// `None` if it takes too much memory, or needs Arrow. Otherwise `bookmarks` become those for the next stretch.
    pub fn unpack_stretch(
        &self,
        stretch: &Stretch,
        bookmarks: &mut Bookmarks,
    ) -> Result<Option<Parcel>, Fault> {
        let row_group = stretch.row_group;
        row_group.file().check_clock(stretch.rows.start)?;
        let is_readable = |column: &usize| can_read(row_group, *column, &self.schema);
        if !self.computed.is_empty() || !self.columns.iter().all(is_readable) {
            return Ok(None);
        }
        let allowance = Allowance::new(self.most_bytes);
        let read = |column: &usize| self.read_column(stretch, *column, bookmarks, &allowance);
        let columns: Vec<_> = self.columns.par_iter().with_max_len(1).map(read).collect();
        let Some(columns): Option<Vec<_>> = unless_declined(columns.into_iter().collect())? else {
            return Ok(None);
        };
        let mut leaves = Vec::new();
        for (own_leaves, own_bookmarks) in columns {
            leaves.extend(own_leaves);
            bookmarks.extend(own_bookmarks);
        }
        Ok(Some(self.parcel(
            leaves,
            stretch.live_rows() as usize,
            row_group,
        )))
    }

    fn unpack(
        &self,
        row_group: &Arc<FetchedRowGroup>,
        allowance: &Allowance,
    ) -> Result<Parcel, Stop> {
        row_group.file().check_clock(row_group.part.rows.start)?;
        if allowance.is_spent() || self.expected_bytes(row_group) > self.most_bytes {
            return Err(Stop::Declined);
        }
        let rows = Stretch::whole(row_group);
        let none = Bookmarks::new();
        let unpack_column =
            |column: &usize| match self.read_column(&rows, *column, &none, allowance) {
                Err(Stop::Declined) if !allowance.is_spent() => {
                    self.decode_column(row_group, *column, allowance)
                }
                result => result.map(|(leaves, _)| leaves),
            };
        let columns: Vec<_> = self.columns.par_iter().map(unpack_column).collect();
        let mut leaves = Vec::new();
        for column in columns {
            leaves.extend(column?);
        }
        let mut parcel = self.parcel(leaves, row_group.live_rows() as usize, row_group);
        for computed in &self.computed {
            let mut sink = counted(allowance);
            for batch in DecodedRows::new(row_group.clone(), &self.schema, &[computed.column()]) {
                sink.take_page(computed.compute(&batch?)?)?;
            }
            parcel.leaves.push(sink.pages);
        }
        Ok(parcel)
    }

    /// `unpacked` are the leaves of the wanted columns.
    fn parcel(&self, unpacked: Vec<LeafPages>, rows: usize, row_group: &FetchedRowGroup) -> Parcel {
        let mut leaves = Vec::new();
        leaves.resize_with(self.schema.leaf_count(), LeafPages::default);
        let numbers = self
            .columns
            .iter()
            .flat_map(|it| self.schema.leaves[*it].clone());
        for (number, pages) in numbers.zip(unpacked) {
            leaves[number] = pages;
        }
        Parcel {
            rows,
            leaves,
            input: Some(row_group.input().clone()),
        }
    }

    /// With the bookmarks for the next stretch.
    fn read_column(
        &self,
        stretch: &Stretch,
        column: usize,
        bookmarks: &Bookmarks,
        allowance: &Allowance,
    ) -> Result<(Vec<LeafPages>, Bookmarks), Stop> {
        let schema = &*self.schema;
        if !can_read(stretch.row_group, column, schema) {
            return Err(Stop::Declined);
        }
        let mut leaves = Vec::new();
        let mut next_bookmarks = Bookmarks::new();
        let mut outlines = Vec::new();
        let mut reader = PageReader::default();
        for leaf in Leaf::all_of(column, schema) {
            let number = leaf.number(schema);
            let mut sink = counted(allowance);
            let bookmark = bookmarks.get(&number).copied();
            let next = read_leaf(stretch, leaf, schema, &mut reader, bookmark, &mut sink)?;
            next_bookmarks.extend(next.map(|next| (number, next)));
            let depth = depth_of(&schema.parquet.columns()[number]);
            let mut shape = ShapeCheck::new(&schema.nestings[number], depth);
            shape.take_in(&sink.pages.levels).ok_or(Stop::Declined)?;
            outlines.push(shape.finish());
            leaves.push(sink.pages);
        }
        outlines_agree(&outlines)
            .then_some((leaves, next_bookmarks))
            .ok_or(Stop::Declined)
    }

    fn decode_column(
        &self,
        row_group: &Arc<FetchedRowGroup>,
        column: usize,
        allowance: &Allowance,
    ) -> Result<Vec<LeafPages>, Stop> {
        let leaves = self.schema.leaves[column].clone();
        let mut sinks: Vec<Counted> = leaves.map(|_| counted(allowance)).collect();
        for batch in DecodedRows::new(row_group.clone(), &self.schema, &[column]) {
            transcode(&batch?, &[column], &self.schema, &mut sinks)?;
        }
        Ok(sinks.into_iter().map(|sink| sink.pages).collect())
    }

    /// `batch` has the wanted columns of some rows of `row_group`.
    pub fn parcel_of(
        &self,
        batch: &RecordBatch,
        row_group: &FetchedRowGroup,
    ) -> Result<Parcel, Fault> {
        let transcode_share = |share: &[usize]| {
            let columns: Vec<usize> = share.iter().map(|at| self.columns[*at]).collect();
            let leaves = columns
                .iter()
                .flat_map(|it| self.schema.leaves[*it].clone());
            let mut sinks: Vec<LeafPages> = leaves.map(|_| LeafPages::default()).collect();
            match transcode(&batch.project(share)?, &columns, &self.schema, &mut sinks) {
                Ok(()) => Ok(sinks),
                Err(Stop::Failed(fault)) => Err(fault),
                Err(_) => Err(row_group
                    .input()
                    .blame(Error::damaged("its rows could not be encoded"))),
            }
        };
        let positions: Vec<usize> = (0..self.columns.len()).collect();
        let per_thread = positions.len().div_ceil(rayon::current_num_threads());
        let shares = positions.par_chunks(per_thread.clamp(1, COLUMNS_PER_TRANSCODING));
        let shares: Vec<Result<Vec<LeafPages>, Fault>> = shares.map(transcode_share).collect();
        let mut leaves = Vec::new();
        for share in shares {
            leaves.extend(share?);
        }
        let mut parcel = self.parcel(leaves, batch.num_rows(), row_group);
        for computed in &self.computed {
            let mut pages = LeafPages::default();
            pages.add(computed.compute(batch)?);
            parcel.leaves.push(pages);
        }
        Ok(parcel)
    }
}

fn counted(allowance: &Allowance) -> Counted<'_> {
    Counted {
        pages: LeafPages::default(),
        claim: allowance.claim(),
    }
}

fn unless_declined<T>(result: Result<T, Stop>) -> Result<Option<T>, Fault> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Failed(fault)) => Err(fault),
        Err(_) => Ok(None),
    }
}
