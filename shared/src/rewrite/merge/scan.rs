//! Finds the true bounds of pages that are copied, since a writer's own can be false.

use parquet::basic::{Encoding, Type as PhysicalType};

use super::booleans::Booleans;
use super::merger::{Bounds, ValueMerger};
use super::rle;
use super::values::{ByteArray, Int32, Int64, List, Physical, bounds};
use crate::columnar::split_sized;

/// Reads the pages of one chunk. Each method answers `None` for malformed data.
pub trait BoundsScanner {
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()>;
    /// The bounds of a page of `count` values, at least one.
    fn read_page(&mut self, encoding: Encoding, data: &[u8], count: usize) -> Option<Bounds>;
    /// The narrowest bounds that take in both.
    fn union(&self, a: &Bounds, b: &Bounds) -> Option<Bounds>;
}

/// `None` for a type that is never copied.
pub fn scanner_for(physical: PhysicalType) -> Option<Box<dyn BoundsScanner>> {
    match physical {
        PhysicalType::BOOLEAN => Some(Box::new(Booleans::default())),
        PhysicalType::INT32 => Some(Box::new(Scanner::<Int32>::default())),
        PhysicalType::INT64 => Some(Box::new(Scanner::<Int64>::default())),
        PhysicalType::BYTE_ARRAY => Some(Box::new(Scanner::<ByteArray>::default())),
        _ => None,
    }
}

#[derive(Default)]
struct Scanner<P> {
    dictionary: List<P>,
    indices: Vec<u32>,
}

impl<P: Physical> Scanner<P> {
    fn bounds_of_plain(mut data: &[u8], count: usize) -> Option<Bounds> {
        if P::WIDTH > 0 {
            return bounds::<P>(data.get(..count * P::WIDTH)?.chunks_exact(P::WIDTH));
        }
        let mut found = 0;
        let values = std::iter::from_fn(|| {
            let (value, rest) = split_sized(data)?;
            data = rest;
            found += 1;
            Some(value)
        });
        bounds::<P>(values.take(count)).filter(|_| found == count)
    }

    fn bounds_of_indexed(&mut self, data: &[u8], count: usize) -> Option<Bounds> {
        self.indices.clear();
        rle::decode_indices(data, count, &mut self.indices)?;
        let mut is_used = vec![false; self.dictionary.len()];
        for index in &self.indices {
            *is_used.get_mut(*index as usize)? = true;
        }
        let used = (0..is_used.len()).filter(|entry| is_used[*entry]);
        bounds::<P>(used.map(|entry| self.dictionary.get(entry)))
    }
}

impl<P: Physical> BoundsScanner for Scanner<P> {
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()> {
        self.dictionary.extend_plain(data, entries)
    }

    fn read_page(&mut self, encoding: Encoding, data: &[u8], count: usize) -> Option<Bounds> {
        match encoding {
            Encoding::PLAIN => Self::bounds_of_plain(data, count),
            Encoding::RLE_DICTIONARY => self.bounds_of_indexed(data, count),
            _ => None,
        }
    }

    fn union(&self, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let ends = [&a.0, &a.1, &b.0, &b.1];
        let are_whole = P::WIDTH == 0 || ends.iter().all(|end| end.len() == P::WIDTH);
        bounds::<P>(ends.into_iter().map(Vec::as_slice)).filter(|_| are_whole)
    }
}

impl BoundsScanner for Booleans {
    fn read_dictionary(&mut self, _data: &[u8], _entries: usize) -> Option<()> {
        None
    }

    fn read_page(&mut self, encoding: Encoding, data: &[u8], count: usize) -> Option<Bounds> {
        ValueMerger::read_page(self, encoding, data, count, 1.0)?;
        self.write_page(&mut Vec::new(), 1.0).1
    }

    fn union(&self, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        Some((a.0.clone().min(b.0.clone()), a.1.clone().max(b.1.clone())))
    }
}
