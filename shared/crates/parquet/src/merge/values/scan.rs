//! Finds the true bounds of pages that are copied, since a writer's own can be false.

use parquet::basic::Type as PhysicalType;

use super::merger::Bounds;
use super::types::{Boolean, ByteArray, Int32, Int64, List, Physical, bounds};
use crate::merge::pages::PageValues;
use crate::raw::split_sized;

/// Reads the pages of one chunk. Each method answers `None` for malformed data.
pub trait BoundsScanner {
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()>;
    /// The bounds of a page of `count` values, at least one.
    fn read_page(&self, values: PageValues, count: usize) -> Option<Bounds>;
    /// The narrowest bounds that take in both.
    fn union(&self, a: &Bounds, b: &Bounds) -> Option<Bounds>;
}

/// `None` for a type that is never copied.
pub fn scanner_for(physical: PhysicalType) -> Option<Box<dyn BoundsScanner>> {
    match physical {
        PhysicalType::BOOLEAN => Some(Box::new(Scanner::<Boolean>::default())),
        PhysicalType::INT32 => Some(Box::new(Scanner::<Int32>::default())),
        PhysicalType::INT64 => Some(Box::new(Scanner::<Int64>::default())),
        PhysicalType::BYTE_ARRAY => Some(Box::new(Scanner::<ByteArray>::default())),
        _ => None,
    }
}

#[derive(Default)]
struct Scanner<P> {
    dictionary: List<P>,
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

    fn bounds_of_indexed(&self, indices: &[u32]) -> Option<Bounds> {
        let mut is_used = vec![false; self.dictionary.len()];
        for index in indices {
            *is_used.get_mut(*index as usize)? = true;
        }
        self.dictionary.bounds_of_used(&is_used)
    }
}

impl<P: Physical> BoundsScanner for Scanner<P> {
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()> {
        self.dictionary.extend_plain(data, entries)
    }

    fn read_page(&self, values: PageValues, count: usize) -> Option<Bounds> {
        match values {
            PageValues::Plain(data) => Self::bounds_of_plain(&data, count),
            PageValues::Indexed(indices) => self.bounds_of_indexed(&indices),
        }
    }

    fn union(&self, a: &Bounds, b: &Bounds) -> Option<Bounds> {
        let ends = [&a.0, &a.1, &b.0, &b.1];
        let are_whole = P::WIDTH == 0 || ends.iter().all(|end| end.len() == P::WIDTH);
        bounds::<P>(ends.into_iter().map(Vec::as_slice)).filter(|_| are_whole)
    }
}
