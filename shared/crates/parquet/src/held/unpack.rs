//! Unpacks row groups into parcels, no more at a time than the memory allows.

use std::sync::Arc;

use arrow_array::RecordBatch;
use dredger_base::{Error, MIB, Result, total};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::block::{Block, OrderedRows};
use super::parcel::{Counted, LeafPages, Parcel};
use crate::allowance::Allowance;
use crate::fault::Fault;
use crate::merge::pages::{Page, PageReader, ShapeCheck, depth_of, outlines_agree};
use crate::merge::{Leaf, PageSink, Stop, can_read, read_leaf, transcode};
use crate::read::{DecodedRows, FetchedRowGroup};
use crate::shape::OutputSchema;

type RowGroups = Vec<Arc<FetchedRowGroup>>;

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

    /// The live rows of `row_groups` in their order, some parcels at a time.
    pub fn parcels(self: &Arc<Self>, row_groups: RowGroups) -> Parcels {
        Parcels {
            unpacker: self.clone(),
            waiting: vec![row_groups],
            decoding: None,
        }
    }

    /// The same for one row group, in blocks that each take about the bytes that parcels may.
    pub fn blocks(
        self: &Arc<Self>,
        row_group: Arc<FetchedRowGroup>,
    ) -> impl Iterator<Item = Result<OrderedRows, Fault>> + use<> {
        let mut parcels = self.parcels(vec![row_group]);
        let mut block = Block::new(&self.descriptors());
        let most_bytes = self.most_bytes;
        let mut next_block = move || {
            while block.bytes() <= most_bytes
                && let Some(some) = parcels.next()
            {
                block.append(some?)?;
            }
            Ok((block.rows > 0).then(|| OrderedRows::as_they_came(block.take())))
        };
        std::iter::from_fn(move || next_block().transpose())
    }

    /// `None` if they take too much memory.
    fn unpack_all(
        &self,
        row_groups: &[Arc<FetchedRowGroup>],
    ) -> Result<Option<Vec<Parcel>>, Fault> {
        let allowance = Allowance::new(self.most_bytes);
        let unpack = |row_group| self.unpack(row_group, &allowance);
        let parcels: Vec<_> = row_groups.par_iter().with_max_len(1).map(unpack).collect();
        match parcels.into_iter().collect() {
            Ok(parcels) => Ok(Some(parcels)),
            Err(Stop::Failed(fault)) => Err(fault),
            Err(_) => Ok(None),
        }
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
        let unpack_column = |column: &usize| match self.read_column(row_group, *column, allowance) {
            Err(Stop::Declined) if !allowance.is_spent() => {
                self.decode_column(row_group, *column, allowance)
            }
            result => result,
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

    fn read_column(
        &self,
        row_group: &FetchedRowGroup,
        column: usize,
        allowance: &Allowance,
    ) -> Result<Vec<LeafPages>, Stop> {
        let schema = &*self.schema;
        if !can_read(row_group, column, schema) {
            return Err(Stop::Declined);
        }
        let mut leaves = Vec::new();
        let mut outlines = Vec::new();
        for leaf in Leaf::all_of(column, schema) {
            let mut sink = counted(allowance);
            read_leaf(
                row_group,
                leaf,
                schema,
                &mut PageReader::default(),
                &mut sink,
            )?;
            let number = leaf.number(schema);
            let depth = depth_of(&schema.parquet.columns()[number]);
            let mut shape = ShapeCheck::new(&schema.nestings[number], depth);
            shape.take_in(&sink.pages.levels).ok_or(Stop::Declined)?;
            outlines.push(shape.finish());
            leaves.push(sink.pages);
        }
        outlines_agree(&outlines)
            .then_some(leaves)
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

/// Row groups that take too much memory together are unpacked in halves. A single one is then read through Arrow, a
/// batch at a time.
pub struct Parcels {
    unpacker: Arc<Unpacker>,
    /// The next are last.
    waiting: Vec<RowGroups>,
    decoding: Option<(Arc<FetchedRowGroup>, DecodedRows)>,
}

impl Iterator for Parcels {
    type Item = Result<Vec<Parcel>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let unpacker = &self.unpacker;
        loop {
            if let Some((row_group, batches)) = &mut self.decoding
                && let Some(batch) = batches.next()
            {
                return Some(batch.and_then(|it| Ok(vec![unpacker.parcel_of(&it, row_group)?])));
            }
            self.decoding = None;
            let mut row_groups = self.waiting.pop()?;
            if let Some(parcels) = unpacker.unpack_all(&row_groups).transpose() {
                return Some(parcels);
            } else if let [only] = &row_groups[..] {
                let batches = DecodedRows::new(only.clone(), &unpacker.schema, &unpacker.columns);
                self.decoding = Some((only.clone(), batches));
            } else {
                self.waiting
                    .push(row_groups.split_off(row_groups.len() / 2));
                self.waiting.push(row_groups);
            }
        }
    }
}
