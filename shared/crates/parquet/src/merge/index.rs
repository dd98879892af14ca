//! The metadata, statistics and page indexes of a chunk that was merged or copied.

use std::collections::BTreeMap;

use bytes::Bytes;
use dredger_base::Result;
use parquet::basic::{Compression, Encoding, PageType, Type as PhysicalType};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, LevelHistogram, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescPtr;

use super::pages::{Levels, count_of};
use super::values::{Bounds, MergedValues};
use crate::bounds::{parquet_max, parquet_min};
use crate::chunk::Chunk;

/// What a chunk's indexes say of one data page.
pub struct PageFacts {
    pub page_type: PageType,
    pub rows: usize,
    /// Nulls and empty lists too.
    pub entries: usize,
    pub present: usize,
    pub encoding: Encoding,
    /// As [`as_parquet_wants`] gives them.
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
    entries: usize,
    nulls: usize,
    /// How many entries have each level, if the leaf is nested. The nulls of its column follow from these.
    repetitions: Vec<i64>,
    definitions: Vec<i64>,
}

impl ChunkIndex {
    pub fn new(descriptor: ColumnDescPtr, codec: Compression) -> Self {
        let is_nested = descriptor.path().parts().len() > 1;
        let histogram = |highest: i16| match highest {
            1.. if is_nested => vec![0; highest as usize + 1],
            _ => Vec::new(),
        };
        Self {
            repetitions: histogram(descriptor.max_rep_level()),
            definitions: histogram(descriptor.max_def_level()),
            bounds: ColumnIndexBuilder::new(descriptor.physical_type()),
            descriptor,
            codec,
            offsets: OffsetIndexBuilder::new(),
            pages_by_encoding: BTreeMap::new(),
            dictionary_bytes: 0,
            stored_bytes: 0,
            unpacked_bytes: 0,
            rows: 0,
            entries: 0,
            nulls: 0,
        }
    }

    /// Sizes include the page's header.
    pub fn add_dictionary(&mut self, stored_bytes: usize, unpacked_bytes: usize) {
        self.dictionary_bytes = stored_bytes;
        self.stored_bytes = stored_bytes;
        self.unpacked_bytes = unpacked_bytes;
    }

    pub fn count_levels(&mut self, levels: &Levels) {
        for (level, count) in (0..).zip(&mut self.repetitions) {
            *count += count_of(level, &levels.repetitions) as i64;
        }
        for (level, count) in (0..).zip(&mut self.definitions) {
            *count += count_of(level, &levels.definitions) as i64;
        }
    }

    pub fn add_page(&mut self, page: PageFacts, stored_bytes: usize, unpacked_bytes: usize) {
        let nulls = page.entries - page.present;
        match page.bounds {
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
        self.entries += page.entries;
        self.nulls += nulls;
    }

    fn statistics(&self, exact: Option<Bounds>) -> Statistics {
        let physical = self.descriptor.physical_type();
        let written = exact
            .clone()
            .map(|bounds| as_parquet_wants(bounds, physical));
        let is_uncut = physical != PhysicalType::BYTE_ARRAY || written == exact;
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
        match physical {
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
            PhysicalType::FIXED_LEN_BYTE_ARRAY => {
                typed!(FixedLenByteArray, |bytes: Vec<u8>| Some(bytes.into()))
            }
            _ => typed!(ByteArray, |bytes: Vec<u8>| Some(bytes.into())),
        }
    }

    pub fn finish(self, pieces: Vec<Bytes>, values: MergedValues) -> Result<Chunk> {
        let histogram =
            |counts: &Vec<i64>| (!counts.is_empty()).then(|| LevelHistogram::from(counts.clone()));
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
            .set_num_values(self.entries as i64)
            .set_repetition_level_histogram(histogram(&self.repetitions))
            .set_definition_level_histogram(histogram(&self.definitions))
            .set_total_compressed_size(self.stored_bytes as i64)
            .set_total_uncompressed_size(self.unpacked_bytes as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(self.dictionary_bytes as i64)
            .set_statistics(self.statistics(values.bounds))
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: self.stored_bytes as u64,
            rows_written: self.rows as u64,
            metadata,
            bloom_filter: values.bloom_filter,
            column_index: self
                .bounds
                .valid()
                .then(|| self.bounds.build())
                .transpose()?,
            offset_index: Some(self.offsets.build()),
        };
        Ok(Chunk {
            pages: pieces,
            close: Box::new(close),
        })
    }
}

/// Bounds that are short, and that every reader takes alike.
pub fn as_parquet_wants((mut min, mut max): Bounds, physical: PhysicalType) -> Bounds {
    match physical {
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
