//! A stable sort that spills to temporary storage rather than outgrow its memory.

use parquet::basic::Type as PhysicalType;

use super::computed::own_leaf;
use super::keys::Keys;
use super::runs::Runs;
use crate::fault::Fault;
use crate::held::{Block, LeafPages, OrderedRows, Parcel, Unpacker};
use crate::merge::pages::{Levels, Page, PageValues};
use crate::write::Blocks;

/// What sorting needs for each row: its code, its place in the order, and two entries of the radix sort.
const BYTES_PER_ROW: u64 = 28;

/// What `block` takes while it is sorted.
pub fn sorting_bytes(block: &Block) -> u64 {
    block.bytes() + block.rows as u64 * BYTES_PER_ROW
}

/// Takes parcels of rows, and gives them back in order.
pub struct Sorter {
    /// If it is set, each row is given its number in the order of arrival, as the last leaf.
    next_arrival: Option<u32>,
    budget: u64,
    block: Block,
    /// When the block has more rows than this, room is made for those to come.
    next_forecast: usize,
    runs: Runs,
}

impl Sorter {
    /// The rows are stored in `stored_bytes`.
    pub fn new(
        keys: Keys,
        unpacker: &Unpacker,
        numbers_rows: bool,
        budget: u64,
        stored_bytes: u64,
    ) -> Result<Self, Fault> {
        let mut descriptors = unpacker.descriptors();
        if numbers_rows {
            descriptors.push(own_leaf(PhysicalType::INT32)?);
        }
        Ok(Self {
            next_arrival: numbers_rows.then_some(0),
            budget,
            block: Block::new(&descriptors),
            next_forecast: 0,
            runs: Runs::new(keys, descriptors, budget, stored_bytes),
        })
    }

    /// Whether the group should end with the current input.
    pub fn is_full(&self) -> bool {
        let would_spill = sorting_bytes(&self.block) >= self.budget / 6 * 5;
        (would_spill || !self.runs.is_empty()) && self.runs.is_full()
    }

    /// About `rows_to_come` will follow these.
    pub fn push(&mut self, mut parcels: Vec<Parcel>, rows_to_come: u64) -> Result<(), Fault> {
        if let Some(next) = &mut self.next_arrival {
            for parcel in &mut parcels {
                parcel.leaves.push(arrivals(next, parcel.rows));
            }
        }
        let bytes_of = |parcel: &Parcel| parcel.bytes() + parcel.rows as u64 * BYTES_PER_ROW;
        let bytes = sorting_bytes(&self.block) + parcels.iter().map(bytes_of).sum::<u64>();
        if bytes > self.budget || !self.block.can_take_more() {
            self.spill()?;
        }
        self.block.append(parcels)?;
        self.make_room(rows_to_come);
        Ok(())
    }

    /// The forecast is made again whenever the rows have doubled, since a leaf may have given up its dictionary.
    fn make_room(&mut self, rows_to_come: u64) {
        let rows = self.block.rows;
        if rows <= self.next_forecast {
            return;
        }
        let by_rows = rows_to_come as f64 / rows as f64;
        let by_memory = self.budget as f64 / sorting_bytes(&self.block) as f64 - 1.0;
        self.block.reserve(by_rows.min(by_memory));
        self.next_forecast = 2 * rows;
    }

    fn spill(&mut self) -> Result<(), Fault> {
        self.next_forecast = 0;
        self.runs.add(self.block.take())
    }

    pub fn finish(mut self) -> Result<Blocks, Fault> {
        if self.runs.is_empty() {
            let block = self.block;
            let order = self.runs.keys.sort(&block, block.all_rows());
            return Ok(Box::new(std::iter::once(Ok(OrderedRows { block, order }))));
        }
        self.spill()?;
        Ok(Box::new(self.runs.merge()))
    }
}

/// The map of rows knows when there were too many to number.
fn arrivals(next: &mut u32, rows: usize) -> LeafPages {
    let number = |row: usize| next.wrapping_add(row as u32).to_le_bytes();
    let numbers: Vec<[u8; 4]> = (0..rows).map(number).collect();
    *next = next.wrapping_add(rows as u32);
    let mut pages = LeafPages::default();
    pages.add(Page {
        levels: Levels {
            repetitions: Vec::new(),
            definitions: vec![1; rows],
        },
        values: PageValues::Plain(numbers.into_flattened().into()),
        present: rows,
        original: None,
    });
    pages
}
