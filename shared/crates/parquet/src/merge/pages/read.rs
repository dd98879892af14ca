//! Unpacks a page into its levels and its still encoded values.

use dredger_base::Error;
use parquet::basic::Compression;
use parquet::schema::types::ColumnDescriptor;

use super::codec;
use super::levels::{Levels, count_of, depth_of};
use super::page::{Page, PageValues};
use crate::raw::{PageHeader, PageKind, rle, split_sized};
use crate::shape::Conversion;

/// A page as its input stores it. A dictionary page has no levels.
pub struct StoredPage<'a> {
    pub levels: Levels,
    pub values: &'a [u8],
    /// How many values there are.
    pub present: usize,
}

impl<'a> StoredPage<'a> {
    /// `None` if its values are malformed, or if one does not fit the output's type.
    pub fn decode(
        self,
        header: &PageHeader,
        leaf: &ColumnDescriptor,
        conversion: Conversion,
    ) -> Option<Page<'a>> {
        if self.present == 0 {
            return Some(Page::without_values(self.levels));
        }
        Some(Page {
            values: PageValues::decode(
                header.encoding?,
                self.values,
                self.present,
                leaf,
                conversion,
            )?,
            levels: self.levels,
            present: self.present,
            original: None,
        })
    }
}

pub fn corrupt_page(leaf: &ColumnDescriptor) -> Error {
    let column = leaf.path();
    Error::damaged(format!("a page of column {column} is corrupt"))
}

/// Unpacks pages into a buffer that it reuses.
#[derive(Default)]
pub struct PageReader {
    buffer: Vec<u8>,
}

impl PageReader {
    /// `None` if the page is malformed.
    pub fn read<'a>(
        &'a mut self,
        leaf: &ColumnDescriptor,
        codec: Compression,
        header: &PageHeader,
        body: &'a [u8],
    ) -> Option<StoredPage<'a>> {
        // Only a V2 page has levels outside its compressed part.
        let (raw_repetitions, rest) = body.split_at_checked(header.repetition_bytes)?;
        let (raw_definitions, packed) = rest.split_at_checked(header.definition_bytes)?;
        let codec = if header.is_stored_raw {
            Compression::UNCOMPRESSED
        } else {
            codec
        };
        let length = header.uncompressed_bytes - (body.len() - packed.len());
        let mut data = codec::decompress(codec, packed, length, &mut self.buffer)?;
        if header.kind == PageKind::Dictionary {
            return Some(StoredPage {
                levels: Levels::default(),
                values: data,
                present: header.values,
            });
        }

        let mut read_levels = |raw: &'a [u8], highest: u8| {
            let mut encoded = raw;
            if header.kind == PageKind::Data {
                (encoded, data) = split_sized(data)?;
            }
            rle::decode_levels(encoded, highest, header.values)
        };
        let depth = depth_of(leaf);
        let repetitions = match depth.repetition {
            0 => Vec::new(),
            highest => read_levels(raw_repetitions, highest)?,
        };
        let definitions = match depth.definition {
            0 => vec![0; header.values],
            highest => read_levels(raw_definitions, highest)?,
        };
        Some(StoredPage {
            present: count_of(depth.definition, &definitions),
            values: data,
            levels: Levels {
                repetitions,
                definitions,
            },
        })
    }
}
