//! Sorted runs in temporary storage, and their merge.
//!
//! A run is cut into *pieces*, whose first keys stay in memory. The merge reads pieces in the order of those keys until
//! the memory is full, and sorts them together. Every row before the first of the piece that it read last is then in its
//! final place. The pieces that have rows beyond that, at most one of each run, are read again with the next.

use std::collections::VecDeque;

use parquet::basic::Compression;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::keys::Keys;
use super::pieces::{Piece, cut};
use super::sorter::sorting_bytes;
use crate::fault::Fault;
use crate::held::{Block, OrderedRows};

/// One piece of each run then takes under two thirds of the memory.
const MAX_RUNS: usize = 64;

/// Each piece costs something for every leaf, so they are smaller only once there are many runs.
fn pieces_of_run(number: usize) -> u64 {
    if number < MAX_RUNS / 4 { 64 } else { 128 }
}

/// The blocks that did not fit in memory, each sorted.
pub struct Runs {
    pub keys: Keys,
    descriptors: Vec<ColumnDescPtr>,
    budget: u64,
    free_disk: u64,
    codec: Compression,
    count: usize,
    /// Run after run, so that among rows that tie, those of an earlier piece arrived earlier.
    pieces: Vec<Piece>,
    /// A row for each piece, with the keys of its first.
    heads: Block,
    disk_bytes: u64,
}

impl Runs {
    pub fn new(
        keys: Keys,
        descriptors: Vec<ColumnDescPtr>,
        budget: u64,
        stored_bytes: u64,
    ) -> Self {
        let disk = rustix::fs::statvfs(std::env::temp_dir());
        let free_disk = disk.map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        // Compression costs time, so it is used only when it lets a larger group fit.
        let codec = if free_disk / 16 < stored_bytes {
            Compression::LZ4_RAW
        } else {
            Compression::UNCOMPRESSED
        };
        Self {
            keys,
            heads: Block::new(&descriptors),
            descriptors,
            budget,
            free_disk,
            codec,
            count: 0,
            pieces: Vec::new(),
            disk_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether there is room for little more than the run that is being read.
    pub fn is_full(&self) -> bool {
        self.count + 1 >= MAX_RUNS
            || self.disk_bytes + 2 * self.budget > self.free_disk / 4 * 3
            || self.heads.bytes() > self.budget / 4
    }

    pub fn add(&mut self, block: Block) -> Result<(), Fault> {
        if block.rows == 0 {
            return Ok(());
        }
        let order = self.keys.sort(&block, block.all_rows());
        let stretches = cut(
            &block,
            &order,
            sorting_bytes(&block),
            self.budget / pieces_of_run(self.count),
        );
        let write = |rows: &&[u32]| Piece::write(&block, rows, self.codec);
        let pieces: Vec<Piece> = stretches.par_iter().map(write).collect::<Result<_, _>>()?;
        self.disk_bytes += pieces
            .iter()
            .map(|it| it.stored_bytes() as u64)
            .sum::<u64>();
        self.pieces.extend(pieces);
        self.count += 1;

        let first_rows: Vec<u32> = stretches.iter().map(|rows| rows[0]).collect();
        self.heads.append(vec![self.keys.copy(&block, &first_rows)])
    }

    pub fn merge(self) -> Merge {
        let order = self.keys.sort(&self.heads, self.heads.all_rows());
        let mut turns = vec![0; order.len()];
        for (turn, number) in order.into_iter().enumerate() {
            turns[number as usize] = turn;
        }
        let mut unread: Vec<(usize, Piece)> = self.pieces.into_iter().enumerate().collect();
        unread.sort_by_key(|(number, _)| turns[*number]);
        Merge {
            keys: self.keys,
            descriptors: self.descriptors,
            budget: self.budget,
            unread: unread.into(),
            unfinished: Vec::new(),
        }
    }
}

/// Gives the rows of all the runs in order, a block at a time. Each piece comes with its number.
pub struct Merge {
    keys: Keys,
    descriptors: Vec<ColumnDescPtr>,
    budget: u64,
    /// In the order of their first rows.
    unread: VecDeque<(usize, Piece)>,
    /// In that order too. The rows before the first of the last one have been given.
    unfinished: Vec<(usize, Piece)>,
}

impl Merge {
    fn read_into(&self, block: &mut Block, pieces: &[(usize, Piece)]) -> Result<(), Fault> {
        for some in pieces.chunks(rayon::current_num_threads()) {
            let parcels = some
                .par_iter()
                .map(|(_, piece)| piece.read(&self.descriptors));
            block.append(parcels.collect::<Result<_, _>>()?)?;
        }
        Ok(())
    }

    /// Adds unread pieces to the `pieces` that `block` holds: some, and then as many as fit.
    fn fill(&mut self, block: &mut Block, pieces: &mut Vec<(usize, Piece)>) -> Result<(), Fault> {
        let mut next_forecast = 0;
        loop {
            let first_new = pieces.len();
            let count = self.unread.len().min(rayon::current_num_threads());
            pieces.extend(self.unread.drain(..count));
            self.read_into(block, &pieces[first_new..])?;
            let bytes = sorting_bytes(block);
            if self.unread.is_empty() || bytes >= self.budget || !block.can_take_more() {
                return Ok(());
            } else if bytes > next_forecast {
                block.reserve(self.budget as f64 / bytes as f64 - 1.0);
                next_forecast = 2 * bytes;
            }
        }
    }

    fn next_block(&mut self) -> Result<OrderedRows, Fault> {
        let mut block = Block::new(&self.descriptors);
        let mut pieces = std::mem::take(&mut self.unfinished);
        let last_bound = pieces.len().checked_sub(1);
        self.read_into(&mut block, &pieces)?;
        self.fill(&mut block, &mut pieces)?;

        // The first row of each piece in the block, and then the end of the last.
        let mut starts = vec![0u32];
        for (at, (_, piece)) in pieces.iter().enumerate() {
            starts.push(starts[at] + piece.rows() as u32);
        }
        let mut by_arrival: Vec<usize> = (0..pieces.len()).collect();
        by_arrival.sort_unstable_by_key(|at| pieces[*at].0);
        let rows = by_arrival
            .into_iter()
            .flat_map(|at| starts[at]..starts[at + 1]);
        let mut order = self.keys.sort(&block, rows.collect());

        let place_of = |piece: usize| {
            order
                .iter()
                .take_while(|row| **row != starts[piece])
                .count()
        };
        let start = last_bound.map_or(0, place_of);
        if !self.unread.is_empty() {
            let later_rows = order.split_off(place_of(pieces.len() - 1));
            let mut is_unfinished = vec![false; pieces.len()];
            for row in later_rows {
                is_unfinished[starts.partition_point(|start| *start <= row) - 1] = true;
            }
            let mut is_unfinished = is_unfinished.into_iter();
            pieces.retain(|_| is_unfinished.next() == Some(true));
            self.unfinished = pieces;
        }
        order.drain(..start);
        Ok(OrderedRows { block, order })
    }
}

impl Iterator for Merge {
    type Item = Result<OrderedRows, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        // An error loses pieces, so nothing may follow it.
        (!self.unread.is_empty()).then(|| self.next_block().inspect_err(|_| self.unread.clear()))
    }
}
