//! Unpacks the pages of a flat column into which rows are null, and the encoded values of the others.

use arrow_buffer::BooleanBufferBuilder;
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;

use super::{codec, rle};
use crate::columnar::{PageHeader, PageKind, split_sized};
use crate::error::{Error, Result};

/// Which rows of the output page have values.
pub struct Validity {
    bits: BooleanBufferBuilder,
    present: usize,
}

impl Default for Validity {
    fn default() -> Self {
        Self {
            bits: BooleanBufferBuilder::new(0),
            present: 0,
        }
    }
}

impl Validity {
    pub fn rows(&self) -> usize {
        self.bits.len()
    }

    pub fn present(&self) -> usize {
        self.present
    }

    pub fn clear(&mut self) {
        self.bits.truncate(0);
        self.present = 0;
    }

    /// Appends the definition levels of a V1 page, behind their length.
    pub fn write_levels(&self, page: &mut Vec<u8>) {
        let mut levels = Vec::new();
        if self.present == 0 || self.present == self.rows() {
            rle::write_repeated((self.present > 0).into(), self.rows(), 1, &mut levels);
        } else {
            rle::write_packed_header(self.rows().div_ceil(8), &mut levels);
            levels.extend_from_slice(&self.bits.as_slice()[..self.rows().div_ceil(8)]);
        }
        page.extend_from_slice(&(levels.len() as u32).to_le_bytes());
        page.extend_from_slice(&levels);
    }
}

/// Unpacks pages into a buffer that it reuses.
#[derive(Default)]
pub struct PageReader {
    buffer: Vec<u8>,
}

impl PageReader {
    /// Adds a data page's rows to `validity`. Returns the page's encoded values, and how many there are.
    pub fn read<'a>(
        &'a mut self,
        chunk: &ColumnChunkMetaData,
        header: &PageHeader,
        body: &'a [u8],
        validity: &mut Validity,
    ) -> Result<(&'a [u8], usize)> {
        let corrupt = || {
            Error::damaged(format!(
                "a page of column {} is corrupt",
                chunk.column_path()
            ))
        };
        self.unpack(chunk, header, body, validity)
            .ok_or_else(corrupt)
    }

    fn unpack<'a>(
        &'a mut self,
        chunk: &ColumnChunkMetaData,
        header: &PageHeader,
        body: &'a [u8],
        validity: &mut Validity,
    ) -> Option<(&'a [u8], usize)> {
        let (raw_levels, packed) =
            body.split_at_checked(header.repetition_bytes + header.definition_bytes)?;
        let codec = if header.is_stored_raw {
            Compression::UNCOMPRESSED
        } else {
            chunk.compression()
        };
        let data = codec::decompress(
            codec,
            packed,
            header.uncompressed_bytes - raw_levels.len(),
            &mut self.buffer,
        )?;
        let (levels, values) = match header.kind {
            PageKind::Dictionary => return Some((data, header.values)),
            _ if chunk.column_descr().max_def_level() == 0 => {
                validity.bits.append_n(header.values, true);
                validity.present += header.values;
                return Some((data, header.values));
            }
            PageKind::DataV2 => (&raw_levels[header.repetition_bytes..], data),
            _ => split_sized(data)?,
        };
        let present = rle::decode_bits(levels, header.values, &mut validity.bits)?;
        validity.present += present;
        Some((values, present))
    }
}
