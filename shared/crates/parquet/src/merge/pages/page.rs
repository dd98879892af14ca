//! One page of a leaf, on its way from an input to the output.

use std::borrow::Cow;
use std::ops::Range;

use parquet::basic::Encoding;

use super::levels::{Levels, keep_ranges};
use crate::raw::{rle, split_sized};
use crate::shape::Conversion;

/// The entries of a page.
pub struct Page<'a> {
    pub levels: Levels,
    pub values: PageValues<'a>,
    /// How many entries have a value.
    pub present: usize,
}

/// The values of those entries that have one.
pub enum PageValues<'a> {
    /// In the working form of `conversion.rs`. Other bytes may follow them.
    Plain(Cow<'a, [u8]>),
    /// Positions in the dictionary of the page's chunk.
    Indexed(Vec<u32>),
}

impl Page<'_> {
    pub fn without_values(levels: Levels) -> Self {
        Self {
            levels,
            values: PageValues::Plain(Cow::Borrowed(&[])),
            present: 0,
        }
    }
}

impl<'a> PageValues<'a> {
    /// `None` if `data` is malformed, or holds a value that the output's type cannot.
    pub fn decode(
        encoding: Encoding,
        data: &'a [u8],
        count: usize,
        conversion: Conversion,
    ) -> Option<Self> {
        match encoding {
            Encoding::PLAIN => conversion.apply(data, count).map(Self::Plain),
            Encoding::RLE_DICTIONARY => {
                let mut indices = Vec::with_capacity(count + 8);
                rle::decode_indices(data, count, &mut indices)?;
                Some(Self::Indexed(indices))
            }
            Encoding::RLE if conversion == Conversion::UnpackBooleans => {
                let booleans = rle::decode_levels(split_sized(data)?.0, 1, count)?;
                Some(Self::Plain(booleans.into()))
            }
            _ => None,
        }
    }

    /// Only the `kept` values. Each is `width` bytes long, or follows its length if that is zero.
    pub fn keep(&self, width: usize, kept: &[Range<usize>]) -> Option<Self> {
        Some(match self {
            Self::Indexed(indices) => Self::Indexed(keep_ranges(indices, 1, kept)?),
            Self::Plain(data) if width > 0 => Self::Plain(keep_ranges(data, width, kept)?.into()),
            Self::Plain(data) => {
                let kept_bytes = byte_ranges(data, kept)?;
                Self::Plain(keep_ranges(data, 1, &kept_bytes)?.into())
            }
        })
    }
}

/// Where the `ranges` of values lie in `data`, in which each value follows its length.
fn byte_ranges(data: &[u8], ranges: &[Range<usize>]) -> Option<Vec<Range<usize>>> {
    let mut rest = data;
    let mut values_passed = 0;
    let mut offset_of = |value: usize| {
        for _ in values_passed..value {
            rest = split_sized(rest)?.1;
        }
        values_passed = value;
        Some(data.len() - rest.len())
    };
    ranges
        .iter()
        .map(|range| Some(offset_of(range.start)?..offset_of(range.end)?))
        .collect()
}
