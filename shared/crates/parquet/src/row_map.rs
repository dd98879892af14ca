//! Where a rewrite has put each row, so that a row that is deleted meanwhile can be found in the outputs.
//!
//! A row's *arrival* is its number among the live rows of a result's inputs, taken in their order. Without a sort, that
//! is also its position in the outputs, taken in theirs.

use std::sync::Arc;

use dredger_base::Result;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use crate::stash::Stash;

const ARRIVAL_BYTES: usize = size_of::<u32>();

/// The rows of one input.
#[derive(Clone, Copy)]
struct InputRows {
    first_arrival: u64,
    live: u64,
    stored: u64,
}

/// The arrivals of sorted rows in their new order, as stretches with their lengths in rows.
#[derive(Clone, Default)]
pub struct SortedArrivals(Arc<Mutex<Vec<(Stash, usize)>>>);

impl SortedArrivals {
    /// Notes the arrivals of the next sorted rows, each in four bytes with the lowest first.
    pub fn extend(&self, arrivals: &[u8]) {
        // Without the disk the map is incomplete, which costs the rewrite only if a delete races it.
        if let Ok(stash) = Stash::on_disk(arrivals) {
            self.0.lock().push((stash, arrivals.len() / ARRIVAL_BYTES));
        }
    }

    /// The new positions of `arrivals`. `None` unless all of the `rows` were noted.
    fn positions_of(&self, arrivals: &RoaringTreemap, rows: u64) -> Result<Option<RoaringTreemap>> {
        let mut positions = RoaringTreemap::new();
        let mut position = 0;
        for (stash, length) in self.0.lock().iter() {
            let bytes = stash.read(0..length * ARRIVAL_BYTES)?;
            for arrival in bytes.as_chunks::<ARRIVAL_BYTES>().0 {
                if arrivals.contains(u32::from_le_bytes(*arrival).into()) {
                    positions.insert(position);
                }
                position += 1;
            }
        }
        let is_whole = position == rows && u32::try_from(rows).is_ok();
        Ok(is_whole.then_some(positions))
    }
}

/// For one result. Its inputs and outputs are named by their positions there.
#[derive(Clone, Default)]
pub struct RowMap {
    inputs: Vec<InputRows>,
    /// `None` if the rows are in their order of arrival.
    pub(crate) sorted: Option<SortedArrivals>,
}

impl RowMap {
    /// For a result that another process made, whose inputs had these [counts](Self::counts). Where it `is_sorted`, no
    /// row can be found in it.
    pub fn from_counts(counts: impl IntoIterator<Item = (u64, u64)>, is_sorted: bool) -> Self {
        let mut map = Self {
            inputs: Vec::new(),
            sorted: is_sorted.then(SortedArrivals::default),
        };
        for (stored, live) in counts {
            map.add_input(stored, live.min(stored));
        }
        map
    }

    /// The stored rows and the live rows of each input.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.inputs.iter().map(|rows| (rows.stored, rows.live))
    }

    pub(crate) fn add_input(&mut self, stored: u64, live: u64) {
        self.inputs.push(InputRows {
            first_arrival: self.live_rows(),
            live,
            stored,
        });
    }

    pub fn live_rows(&self) -> u64 {
        let last = self.inputs.last();
        last.map_or(0, |last| last.first_arrival + last.live)
    }

    /// The arrivals of the rows of `input` that are `deleted` now, beyond those that the rewrite `dropped`. `None` if
    /// the outputs cannot stand for the input any more, as when a dropped row has been restored.
    pub fn newly_deleted(
        &self,
        input: usize,
        dropped: &RoaringTreemap,
        deleted: &RoaringTreemap,
    ) -> Option<RoaringTreemap> {
        let rows = self.inputs.get(input)?;
        let is_sound = rows.stored - rows.live == dropped.len()
            && dropped.is_subset(deleted)
            && deleted.max().is_none_or(|last| last < rows.stored);
        if !is_sound {
            return None;
        }
        let mut arrivals = RoaringTreemap::new();
        let mut arrival = rows.first_arrival;
        let mut next_position = 0;
        let mut dropped = dropped.iter().peekable();
        for position in deleted {
            arrival += position - next_position;
            next_position = position + 1;
            if dropped.next_if_eq(&position).is_none() {
                arrivals.insert(arrival);
                arrival += 1;
            }
        }
        Some(arrivals)
    }

    /// The positions of `arrivals` in each output, given the outputs' lengths. `None` if the order was not kept.
    pub fn place(
        &self,
        arrivals: RoaringTreemap,
        output_rows: &[u64],
    ) -> Result<Option<Vec<RoaringTreemap>>> {
        let count = arrivals.len();
        let positions = match &self.sorted {
            Some(sorted) if count > 0 => sorted.positions_of(&arrivals, self.live_rows())?,
            _ => Some(arrivals),
        };
        let mut positions = positions.iter().flatten().peekable();
        let mut start = 0;
        let mut by_output = Vec::new();
        for rows in output_rows {
            let own = std::iter::from_fn(|| positions.next_if(|it| *it < start + rows));
            by_output.push(RoaringTreemap::from_iter(own.map(|it| it - start)));
            start += rows;
        }
        let placed: u64 = by_output.iter().map(RoaringTreemap::len).sum();
        Ok((placed == count).then_some(by_output))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows<const N: usize>(positions: [u64; N]) -> RoaringTreemap {
        RoaringTreemap::from_iter(positions)
    }

    fn map() -> RowMap {
        let mut map = RowMap::default();
        map.add_input(4, 4);
        map.add_input(6, 4);
        map
    }

    #[test]
    fn a_position_moves_past_earlier_inputs_and_back_over_dropped_rows() {
        let arrivals = map().newly_deleted(1, &rows([0, 3]), &rows([0, 1, 3, 5]));
        assert_eq!(arrivals, Some(rows([4, 7])));
        let placed = map().place(rows([4, 7]), &[5, 3]).unwrap();
        assert_eq!(placed, Some(vec![rows([4]), rows([2])]));
    }

    #[test]
    fn what_the_outputs_cannot_express_is_refused() {
        let dropped = rows([0, 3]);
        assert!(map().newly_deleted(1, &dropped, &rows([0, 1, 2])).is_none());
        assert!(map().newly_deleted(1, &dropped, &rows([0, 3, 6])).is_none());
        assert!(map().newly_deleted(1, &rows([0]), &dropped).is_none());
        let unnoted = RowMap {
            sorted: Some(SortedArrivals::default()),
            ..map()
        };
        assert!(unnoted.place(rows([4]), &[8]).unwrap().is_none());
    }
}
