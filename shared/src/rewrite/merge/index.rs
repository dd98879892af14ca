//! The metadata, statistics and page indexes of a chunk that was merged or copied.

use std::collections::BTreeMap;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType, Type as PhysicalType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::merger::Bounds;
use crate::error::Result;
use crate::rewrite::bounds::{parquet_max, parquet_min};
use crate::rewrite::chunk::Chunk;

/// What a chunk's indexes say of one data page.
pub struct PageFacts {
    pub page_type: PageType,
    pub rows: usize,
    pub present: usize,
    pub encoding: Encoding,
    pub bounds: Option<Bounds>,
}

/// Gathers the facts of a chunk's pages into its metadata.
pub struct ChunkIndex {
    descriptor: ColumnDescPtr,
    codec: Compression,
    offsets: OffsetIndexBuilder,
    bounds: ColumnIndexBuilder,
    pages_by_encoding: BTreeMap<(PageType, Encoding), i32>,
    dictionary_bytes: usize,
    stored_bytes: usize,
    unpacked_bytes: usize,
    rows: usize,
    nulls: usize,
}

impl ChunkIndex {
    pub fn new(descriptor: ColumnDescPtr, codec: Compression) -> Self {
        Self {
            bounds: ColumnIndexBuilder::new(descriptor.physical_type()),
            descriptor,
            codec,
            offsets: OffsetIndexBuilder::new(),
            pages_by_encoding: BTreeMap::new(),
            dictionary_bytes: 0,
            stored_bytes: 0,
            unpacked_bytes: 0,
            rows: 0,
            nulls: 0,
        }
    }

    /// Sizes include the page's header.
    pub fn add_dictionary(&mut self, stored_bytes: usize, unpacked_bytes: usize) {
        self.dictionary_bytes = stored_bytes;
        self.stored_bytes = stored_bytes;
        self.unpacked_bytes = unpacked_bytes;
    }

    pub fn add_page(&mut self, page: PageFacts, stored_bytes: usize, unpacked_bytes: usize) {
        let nulls = page.rows - page.present;
        match page.bounds.map(|bounds| self.as_parquet_wants(bounds)) {
            _ if page.present == 0 => {
                self.bounds
                    .append(true, Vec::new(), Vec::new(), nulls as i64)
            }
            Some((min, max)) => self.bounds.append(false, min, max, nulls as i64),
            None => self.bounds.to_invalid(),
        }
        self.offsets.append_row_count(page.rows as i64);
        self.offsets
            .append_offset_and_size(self.stored_bytes as i64, stored_bytes as i32);
        *self
            .pages_by_encoding
            .entry((page.page_type, page.encoding))
            .or_default() += 1;
        self.stored_bytes += stored_bytes;
        self.unpacked_bytes += unpacked_bytes;
        self.rows += page.rows;
        self.nulls += nulls;
    }

    fn as_parquet_wants(&self, (mut min, mut max): Bounds) -> Bounds {
        match self.descriptor.physical_type() {
            PhysicalType::BYTE_ARRAY => return (parquet_min(&min), parquet_max(&max)),
            // Readers differ on whether the two zeros are equal, so a bound of zero takes in both.
            PhysicalType::FLOAT | PhysicalType::DOUBLE => {
                for (bound, sign) in [(&mut min, 0x80), (&mut max, 0)] {
                    if let Some((last @ (0 | 0x80), rest)) = bound.split_last_mut()
                        && rest.iter().all(|byte| *byte == 0)
                    {
                        *last = sign;
                    }
                }
            }
            _ => {}
        }
        (min, max)
    }

    fn statistics(&self, exact: Option<Bounds>) -> Statistics {
        let written = exact.clone().map(|bounds| self.as_parquet_wants(bounds));
        let is_uncut =
            self.descriptor.physical_type() != PhysicalType::BYTE_ARRAY || written == exact;
        let is_exact = is_uncut && exact.is_some();
        macro_rules! typed {
            ($variant:ident, $decode:expr) => {{
                let (min, max) =
                    written.map_or((None, None), |(min, max)| ($decode(min), $decode(max)));
                let statistics =
                    ValueStatistics::new(min, max, None, Some(self.nulls as u64), false);
                Statistics::$variant(
                    statistics
                        .with_min_is_exact(is_exact)
                        .with_max_is_exact(is_exact),
                )
            }};
        }
        match self.descriptor.physical_type() {
            PhysicalType::BOOLEAN => typed!(Boolean, |bytes: Vec<u8>| bytes
                .first()
                .map(|byte| *byte != 0)),
            PhysicalType::INT32 => typed!(Int32, |bytes: Vec<u8>| bytes
                .try_into()
                .ok()
                .map(i32::from_le_bytes)),
            PhysicalType::INT64 => typed!(Int64, |bytes: Vec<u8>| bytes
                .try_into()
                .ok()
                .map(i64::from_le_bytes)),
            PhysicalType::FLOAT => typed!(Float, |bytes: Vec<u8>| bytes
                .try_into()
                .ok()
                .map(f32::from_le_bytes)),
            PhysicalType::DOUBLE => typed!(Double, |bytes: Vec<u8>| bytes
                .try_into()
                .ok()
                .map(f64::from_le_bytes)),
            _ => typed!(ByteArray, |bytes: Vec<u8>| Some(bytes.into())),
        }
    }

    pub fn finish(self, bytes: Bytes, bounds: Option<Bounds>) -> Result<Chunk> {
        let has_dictionary = self.dictionary_bytes > 0;
        let dictionary = has_dictionary.then_some((PageType::DICTIONARY_PAGE, Encoding::PLAIN, 1));
        let data = self
            .pages_by_encoding
            .iter()
            .map(|(&(page_type, encoding), &count)| (page_type, encoding, count));
        let pages = dictionary.into_iter().chain(data);
        let pages: Vec<_> = pages
            .map(|(page_type, encoding, count)| PageEncodingStats {
                page_type,
                encoding,
                count,
            })
            .collect();
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(self.codec)
            .set_encodings(
                pages
                    .iter()
                    .map(|pages| pages.encoding)
                    .chain([Encoding::RLE])
                    .collect(),
            )
            .set_page_encoding_stats(pages)
            .set_num_values(self.rows as i64)
            .set_total_compressed_size(self.stored_bytes as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_statistics(self.statistics(bounds))
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: self.stored_bytes as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: self
                .bounds
                .valid()
                .then(|| self.bounds.build())
                .transpose()?,
            offset_index: Some(self.offsets.build()),
        };
        Ok(Chunk::Pages(bytes, Box::new(close)))
    }
}
