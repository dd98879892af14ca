//! One page of a leaf, on its way from an input to the output.

use std::borrow::Cow;
use std::ops::Range;

use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::schema::types::ColumnDescriptor;

use super::encodings::to_plain;
use super::levels::{Levels, count_of, depth_of, keep_ranges};
use crate::raw::{PageHeader, PageKind, rle, split_sized};
use crate::shape::{Conversion, DECIMAL_BYTES, is_decimal};

/// The entries of a page.
pub struct Page<'a> {
    pub levels: Levels,
    pub values: PageValues<'a>,
    /// How many entries have a value.
    pub present: usize,
    /// Only if those bytes would be a page of the output's leaf with exactly these entries.
    pub original: Option<Original<'a>>,
}

/// A page as an input stores it, without its header.
#[derive(Clone, Copy)]
pub struct Original<'a> {
    pub body: &'a [u8],
    pub unpacked_bytes: usize,
    pub codec: Compression,
    pub encoding: Encoding,
    /// The bytes of a V2 page's repetition and definition levels.
    pub v2_levels: Option<[usize; 2]>,
}

impl<'a> Original<'a> {
    /// `None` for a page that was left out of its chunk's compression.
    pub fn of(header: &PageHeader, body: &'a [u8], codec: Compression) -> Option<Self> {
        let level_bytes = [header.repetition_bytes, header.definition_bytes];
        (!header.is_stored_raw).then_some(Self {
            body,
            unpacked_bytes: header.uncompressed_bytes,
            codec,
            encoding: header.encoding?,
            v2_levels: (header.kind == PageKind::DataV2).then_some(level_bytes),
        })
    }
}

/// What it takes to find a leaf's values in a page.
#[derive(Clone, Copy)]
pub struct ValueLayout {
    /// The definition level of an entry that has a value.
    pub level: u8,
    /// The bytes of a value in the working form, or zero where each follows its length.
    pub width: usize,
}

impl ValueLayout {
    /// For a leaf of the output.
    pub fn of(leaf: &ColumnDescriptor) -> Self {
        let width = match leaf.physical_type() {
            PhysicalType::BOOLEAN => 1,
            PhysicalType::INT32 | PhysicalType::FLOAT => 4,
            PhysicalType::INT64 | PhysicalType::DOUBLE => 8,
            PhysicalType::FIXED_LEN_BYTE_ARRAY if is_decimal(leaf) => DECIMAL_BYTES,
            _ => 0,
        };
        let level = depth_of(leaf).definition;
        Self { level, width }
    }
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
            original: None,
        }
    }

    /// The same entries, in pages in which at most `rows` start. `None` if values are missing.
    pub fn slices(&self, rows: usize, layout: ValueLayout) -> Option<Vec<Page<'_>>> {
        let mut ends: Vec<usize> = if self.levels.repetitions.is_empty() {
            (0..self.levels.len()).step_by(rows).collect()
        } else {
            self.levels.row_starts().into_iter().step_by(rows).collect()
        };
        ends.retain(|end| *end > 0);
        ends.push(self.levels.len());
        let mut slices = Vec::new();
        let mut entries_passed = 0;
        // Bytes, or indices.
        let mut passed = 0;
        for end in ends {
            let levels = self.levels.slice(entries_passed..end);
            let present = count_of(layout.level, &levels.definitions);
            let start = passed;
            let values = match &self.values {
                PageValues::Indexed(indices) => {
                    passed += present;
                    PageValues::Indexed(indices.get(start..passed)?.to_vec())
                }
                PageValues::Plain(data) => {
                    passed += plain_length(data.get(start..)?, present, layout.width)?;
                    PageValues::Plain(data[start..passed].into())
                }
            };
            slices.push(Page {
                levels,
                values,
                present,
                original: None,
            });
            entries_passed = end;
        }
        Some(slices)
    }
}

impl<'a> PageValues<'a> {
    /// `None` if `data` is malformed, or holds a value that the output's type cannot.
    pub fn decode(
        encoding: Encoding,
        data: &'a [u8],
        count: usize,
        stored: &ColumnDescriptor,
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
            _ => {
                let plain = to_plain(encoding, data, count, stored)?;
                let converted = match conversion.apply(&plain, count)? {
                    Cow::Owned(converted) => converted,
                    Cow::Borrowed(_) => plain,
                };
                Some(Self::Plain(converted.into()))
            }
        }
    }

    pub fn into_owned(self) -> PageValues<'static> {
        match self {
            Self::Plain(data) => PageValues::Plain(data.into_owned().into()),
            Self::Indexed(indices) => PageValues::Indexed(indices),
        }
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Plain(data) => data.len(),
            Self::Indexed(indices) => size_of_val(&indices[..]),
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

/// The bytes that the first `count` values of `data` take, if it has them.
fn plain_length(data: &[u8], count: usize, width: usize) -> Option<usize> {
    if width > 0 {
        return Some(count * width).filter(|length| *length <= data.len());
    }
    let rest = (0..count).try_fold(data, |rest, _| Some(split_sized(rest)?.1))?;
    Some(data.len() - rest.len())
}

/// Where the `ranges` of values lie in `data`, in which each value follows its length.
fn byte_ranges(data: &[u8], ranges: &[Range<usize>]) -> Option<Vec<Range<usize>>> {
    let mut offset = 0;
    let mut values_passed = 0;
    let mut offset_of = |value: usize| {
        offset += plain_length(&data[offset..], value - values_passed, 0)?;
        values_passed = value;
        Some(offset)
    };
    ranges
        .iter()
        .map(|range| Some(offset_of(range.start)?..offset_of(range.end)?))
        .collect()
}
