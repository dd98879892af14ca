//! The checks that a column chunk passes before anything decodes it, and what they find out.

use std::borrow::Cow;
use std::ops::Range;

use dredger_base::{MIB, Result};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;

use super::footer::chunk_range;
use super::pages::{PageHeader, PageKind, corrupt};
use super::source::Source;
use crate::chunk::CARRIED_PAGE_BYTES;

/// How much to read for a page header. Old writers put whole values in a header's statistics.
const HEADER_BYTES: [u64; 2] = [MIB / 64, 16 * MIB];
/// A decoded value takes at least this, if only for its offset.
const LEAST_VALUE_BYTES: usize = 4;
/// Large rows that add up to less than this do no harm.
const STRETCH_BYTES: u64 = 4 * MIB;

/// Finds the stretch of pages in which rows are largest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Density {
    bytes: u64,
    rows: u64,
    densest: Option<u64>,
}

impl Density {
    /// Takes the next page.
    pub fn add(&mut self, bytes: u64, rows: u64) {
        if bytes >= STRETCH_BYTES {
            // The small rows before it must not hide it.
            self.bytes = 0;
            self.rows = 0;
        }
        self.bytes = self.bytes.saturating_add(bytes);
        self.rows += rows;
        if self.bytes >= STRETCH_BYTES {
            let densest = self.densest.max(Some(self.bytes / self.rows.max(1)));
            *self = Self {
                densest,
                ..Self::default()
            };
        }
    }

    pub fn bytes_per_row(&self) -> u64 {
        self.densest.unwrap_or(self.bytes / self.rows.max(1))
    }
}

/// What a chunk's page headers say of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkSurvey {
    /// An estimate of its size once decoded.
    pub decoded_bytes: u64,
    /// The same if its dictionary and its prefixes are not expanded.
    pub unpacked_bytes: u64,
    /// It takes each entry for a row, since the headers of a list's pages do not count rows.
    pub density: Density,
    pub dictionary_bytes: u64,
    /// The size of the largest page whose values share their first bytes, if it has any.
    pub largest_prefixed_page: u64,
    /// Whether it holds nothing but plain, dictionary and run-length pages.
    pub is_simple: bool,
    /// The encoding of its last V2 page that needs no dictionary and is large enough to be carried over.
    pub large_v2_pages: Option<Encoding>,
    /// Whether it has an encoding that only Arrow reads.
    pub needs_arrow: bool,
    /// Whether all its values are in its dictionary.
    pub is_all_indexed: bool,
    /// Whether a page says that it was left out of the chunk's compression.
    pub has_raw_pages: bool,
}

struct Surveyor<'a> {
    chunk: &'a ColumnChunkMetaData,
    survey: ChunkSurvey,
    entries: i64,
    /// On average.
    dictionary_entry_bytes: usize,
}

impl Surveyor<'_> {
    fn take(&mut self, header: &PageHeader) -> Result<()> {
        header.check()?;
        let has_codec = self.chunk.compression() != Compression::UNCOMPRESSED;
        let is_raw = header.is_stored_raw || !has_codec;
        if is_raw && header.compressed_bytes != header.uncompressed_bytes {
            return Err(corrupt(
                "it claims not to be compressed, but its two sizes differ",
            ));
        }
        let leaf = self.chunk.column_descr();
        let has_old_levels = (leaf.max_def_level() > 0 && header.has_bit_packed_definitions)
            || (leaf.max_rep_level() > 0 && header.has_bit_packed_repetitions);
        self.survey.has_raw_pages |= header.is_stored_raw && has_codec;
        self.survey.needs_arrow |= header.encoding.is_none() || has_old_levels;
        self.survey.is_simple &= matches!(
            header.encoding,
            Some(Encoding::PLAIN | Encoding::RLE_DICTIONARY | Encoding::RLE)
        );
        let unpacked_bytes = header.uncompressed_bytes + header.values * LEAST_VALUE_BYTES;
        self.survey.unpacked_bytes = self
            .survey
            .unpacked_bytes
            .saturating_add(unpacked_bytes as u64);
        if header.kind == PageKind::Dictionary {
            self.dictionary_entry_bytes = header.uncompressed_bytes / header.values.max(1);
            self.survey.dictionary_bytes = header.uncompressed_bytes as u64;
        } else {
            self.take_data_page(header);
        }
        Ok(())
    }

    fn take_data_page(&mut self, header: &PageHeader) {
        let survey = &mut self.survey;
        let is_indexed = header.encoding == Some(Encoding::RLE_DICTIONARY);
        let mut value_bytes = LEAST_VALUE_BYTES;
        if is_indexed {
            value_bytes = value_bytes.max(self.dictionary_entry_bytes);
        }
        if header.encoding == Some(Encoding::DELTA_BYTE_ARRAY) {
            let bytes = header.uncompressed_bytes as u64;
            survey.largest_prefixed_page = survey.largest_prefixed_page.max(bytes);
        }
        let decoded_bytes = header.uncompressed_bytes.max(header.values * value_bytes) as u64;
        if header.kind == PageKind::DataV2
            && !is_indexed
            && header.compressed_bytes >= CARRIED_PAGE_BYTES
        {
            survey.large_v2_pages = header.encoding;
        }
        survey.is_all_indexed &= is_indexed;
        survey.decoded_bytes = survey.decoded_bytes.saturating_add(decoded_bytes);
        survey.density.add(decoded_bytes, header.values as u64);
        self.entries += header.values as i64;
    }
}

/// Shows `visit` the header at the start of `range`, and returns the length of its page.
fn with_header(
    source: &Source,
    range: Range<u64>,
    visit: impl FnOnce(&PageHeader) -> Result<()>,
) -> Result<u64> {
    for length in HEADER_BYTES {
        let bytes = source.read(range.start..range.end.min(range.start + length))?;
        if let Some(header) = PageHeader::parse(&bytes) {
            visit(&header)?;
            return Ok((header.header_bytes + header.compressed_bytes) as u64);
        }
    }
    Err(corrupt("its header cannot be read"))
}

/// Bytes that begin with the first page of `range`. No more than that page is read from a disk.
pub fn first_page(source: &Source, mut range: Range<u64>) -> Result<Cow<'_, [u8]>> {
    if !source.is_in_memory() {
        range.end = range.start + with_header(source, range.clone(), |header| header.check())?;
    }
    source.read(range)
}

pub fn survey_chunk(source: &Source, chunk: &ColumnChunkMetaData) -> Result<ChunkSurvey> {
    let range = chunk_range(chunk)?;
    let mut surveyor = Surveyor {
        chunk,
        survey: ChunkSurvey {
            is_simple: true,
            is_all_indexed: true,
            ..ChunkSurvey::default()
        },
        entries: 0,
        dictionary_entry_bytes: 0,
    };
    let mut offset = range.start;
    while offset < range.end {
        offset += with_header(source, offset..range.end, |header| surveyor.take(header))?;
    }
    if offset != range.end || surveyor.entries != chunk.num_values() {
        return Err(corrupt("the pages do not add up to what the footer says"));
    }
    Ok(surveyor.survey)
}
