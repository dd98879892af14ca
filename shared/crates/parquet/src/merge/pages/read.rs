//! Unpacks a page into its levels and its still encoded values.

use dredger_base::{Error, Result};
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;

use super::codec;
use super::levels::{Levels, count_of, depth_of};
use crate::raw::{PageHeader, PageKind, rle, split_sized};

/// A page as its input stores it. A dictionary page has no levels.
pub struct StoredPage<'a> {
    pub levels: Levels,
    pub values: &'a [u8],
    /// How many values there are.
    pub present: usize,
}

pub fn corrupt_page(chunk: &ColumnChunkMetaData) -> Error {
    let column = chunk.column_path();
    Error::damaged(format!("a page of column {column} is corrupt"))
}

/// Unpacks pages into a buffer that it reuses.
#[derive(Default)]
pub struct PageReader {
    buffer: Vec<u8>,
}

impl PageReader {
    pub fn read<'a>(
        &'a mut self,
        chunk: &ColumnChunkMetaData,
        header: &PageHeader,
        body: &'a [u8],
    ) -> Result<StoredPage<'a>> {
        self.unpack(chunk, header, body)
            .ok_or_else(|| corrupt_page(chunk))
    }

    fn unpack<'a>(
        &'a mut self,
        chunk: &ColumnChunkMetaData,
        header: &PageHeader,
        body: &'a [u8],
    ) -> Option<StoredPage<'a>> {
        // Only a V2 page has levels outside its compressed part.
        let (raw_repetitions, rest) = body.split_at_checked(header.repetition_bytes)?;
        let (raw_definitions, packed) = rest.split_at_checked(header.definition_bytes)?;
        let codec = if header.is_stored_raw {
            Compression::UNCOMPRESSED
        } else {
            chunk.compression()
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
        let depth = depth_of(chunk.column_descr());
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
