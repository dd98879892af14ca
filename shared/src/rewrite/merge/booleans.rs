//! Booleans, which are bits and have no dictionary.

use arrow_buffer::BooleanBufferBuilder;
use parquet::basic::Encoding;

use super::merger::{Bounds, ValueMerger};
use super::rle;
use crate::columnar::split_sized;

/// The values of a boolean column, as they are merged.
pub struct Booleans {
    page: BooleanBufferBuilder,
    true_in_page: usize,
    true_in_chunk: usize,
    values_in_chunk: usize,
}

impl Default for Booleans {
    fn default() -> Self {
        Self {
            page: BooleanBufferBuilder::new(0),
            true_in_page: 0,
            true_in_chunk: 0,
            values_in_chunk: 0,
        }
    }
}

fn bounds(true_count: usize, values: usize) -> Option<Bounds> {
    (values > 0).then(|| {
        (
            vec![(true_count == values).into()],
            vec![(true_count > 0).into()],
        )
    })
}

impl ValueMerger for Booleans {
    fn forget_dictionary(&mut self) {}

    fn read_dictionary(&mut self, _data: &[u8], _entries: usize) -> Option<()> {
        None
    }

    fn read_page(
        &mut self,
        encoding: Encoding,
        data: &[u8],
        count: usize,
        _share: f64,
    ) -> Option<()> {
        self.true_in_page += match encoding {
            Encoding::PLAIN => {
                rle::append_packed_bits(data.get(..count.div_ceil(8))?, count, &mut self.page)
            }
            Encoding::RLE => rle::decode_bits(split_sized(data)?.0, count, &mut self.page)?,
            _ => return None,
        };
        Some(())
    }

    fn pending_bytes(&self) -> usize {
        self.page.len().div_ceil(8)
    }

    fn write_page(&mut self, page: &mut Vec<u8>, _share: f64) -> (Encoding, Option<Bounds>) {
        page.extend_from_slice(&self.page.as_slice()[..self.pending_bytes()]);
        let true_count = std::mem::take(&mut self.true_in_page);
        let values = self.page.len();
        self.page.truncate(0);
        self.true_in_chunk += true_count;
        self.values_in_chunk += values;
        (Encoding::PLAIN, bounds(true_count, values))
    }

    fn finish(self) -> (Option<(Vec<u8>, usize)>, Option<Bounds>) {
        (None, bounds(self.true_in_chunk, self.values_in_chunk))
    }
}
