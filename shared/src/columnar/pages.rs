//! Page headers, and the checks that a column chunk passes before anything decodes it.

use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaData;

use super::Source;
use super::footer::chunk_range;
use super::thrift::{self, Value};
use crate::error::{Error, Result};
use crate::limits::{self, MIB};

/// Old writers put whole values in a header's statistics.
const HEADER_BYTES: [u64; 2] = [MIB / 64, 16 * MIB];

/// What a page holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PageKind {
    Data,
    DataV2,
    Dictionary,
    #[default]
    Other,
}

/// What a page says of itself. Sizes are in bytes.
#[derive(Clone, Debug, Default)]
pub struct PageHeader<'a> {
    pub kind: PageKind,
    pub header_bytes: usize,
    pub compressed_bytes: usize,
    pub uncompressed_bytes: usize,
    crc: Option<u32>,
    /// Nulls too.
    pub values: usize,
    /// `None` for an encoding that only the general path reads.
    pub encoding: Option<Encoding>,
    has_bit_packed_levels: bool,
    /// Of a V2 page, whose levels lie uncompressed before its values.
    pub definition_bytes: usize,
    pub repetition_bytes: usize,
    pub is_stored_raw: bool,
    pub null_count: Option<i64>,
    pub min: Option<&'a [u8]>,
    pub max: Option<&'a [u8]>,
}

fn corrupt(what: &str) -> Error {
    Error::damaged(format!("a page is corrupt: {what}"))
}

impl<'a> PageHeader<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut page = Self::default();
        let mut rest = bytes;
        let mut declared = None;
        thrift::read_struct(&mut rest, |id, value| match id {
            1 => value.integer().map(|kind| declared = Some(kind)),
            2 => value.size().map(|bytes| page.uncompressed_bytes = bytes),
            3 => value.size().map(|bytes| page.compressed_bytes = bytes),
            4 => value.integer().map(|crc| page.crc = Some(crc as u32)),
            5 => page.read_details(PageKind::Data, value),
            7 => page.read_details(PageKind::Dictionary, value),
            8 => page.read_details(PageKind::DataV2, value),
            _ => value.skip(),
        })?;
        page.header_bytes = bytes.len() - rest.len();
        let kinds = [
            PageKind::Data,
            PageKind::Other,
            PageKind::Dictionary,
            PageKind::DataV2,
        ];
        (kinds.get(usize::try_from(declared?).ok()?) == Some(&page.kind)).then_some(page)
    }

    fn read_details(&mut self, kind: PageKind, details: Value<'a, '_>) -> Option<()> {
        use PageKind::{Data, DataV2, Dictionary};
        self.kind = kind;
        details.fields(|id, value| match (kind, id) {
            (_, 1) => value.size().map(|values| self.values = values),
            (Data | Dictionary, 2) | (DataV2, 4) => value
                .integer()
                .map(|code| self.encoding = simple_encoding(code)),
            (Data, 3) => value
                .integer()
                .map(|code| self.has_bit_packed_levels = code != 3),
            (DataV2, 5) => value.size().map(|bytes| self.definition_bytes = bytes),
            (DataV2, 6) => value.size().map(|bytes| self.repetition_bytes = bytes),
            (DataV2, 7) => value
                .boolean()
                .map(|is_compressed| self.is_stored_raw = !is_compressed),
            (Data, 5) | (DataV2, 8) => value.fields(|id, value| match id {
                3 => value.integer().map(|nulls| self.null_count = Some(nulls)),
                5 => value.binary().map(|max| self.max = Some(max)),
                6 => value.binary().map(|min| self.min = Some(min)),
                _ => value.skip(),
            }),
            _ => value.skip(),
        })
    }

    fn check(&self) -> Result<()> {
        limits::check(
            "a page",
            self.uncompressed_bytes.max(self.compressed_bytes) as u64,
            limits::PAGE_BYTES,
        )?;
        if self.definition_bytes + self.repetition_bytes
            > self.compressed_bytes.min(self.uncompressed_bytes)
        {
            return Err(corrupt("its levels are longer than the page"));
        }
        if self.kind == PageKind::Dictionary && self.values > self.uncompressed_bytes {
            return Err(corrupt(
                "its dictionary claims more entries than it has bytes",
            ));
        }
        Ok(())
    }
}

fn simple_encoding(code: i64) -> Option<Encoding> {
    match code {
        0 => Some(Encoding::PLAIN),
        2 | 8 => Some(Encoding::RLE_DICTIONARY),
        3 => Some(Encoding::RLE),
        _ => None,
    }
}

/// The pages of a column chunk that is in memory, each with its compressed body and its checksum checked.
pub struct Pages<'a>(pub &'a [u8]);

impl<'a> Pages<'a> {
    fn read(&mut self) -> Result<(PageHeader<'a>, &'a [u8])> {
        let bytes = std::mem::take(&mut self.0);
        let header =
            PageHeader::parse(bytes).ok_or_else(|| corrupt("its header cannot be read"))?;
        header.check()?;
        let parts = bytes[header.header_bytes..].split_at_checked(header.compressed_bytes);
        let (body, rest) = parts.ok_or_else(|| corrupt("it runs past the end of its column"))?;
        if header.crc.is_some_and(|crc| crc != crc32fast::hash(body)) {
            return Err(corrupt("its checksum is wrong"));
        }
        self.0 = rest;
        Ok((header, body))
    }
}

impl<'a> Iterator for Pages<'a> {
    type Item = Result<(PageHeader<'a>, &'a [u8])>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.read())
    }
}

/// What a chunk's page headers say of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkSurvey {
    /// An estimate of its size once decoded.
    pub decoded_bytes: u64,
    pub dictionary_bytes: u64,
    /// Whether it holds nothing but plain, dictionary and run-length pages.
    pub is_simple: bool,
    /// Whether a page says that it was left out of the chunk's compression.
    pub has_raw_pages: bool,
}

pub fn survey_chunk(source: &Source, chunk: &ColumnChunkMetaData) -> Result<ChunkSurvey> {
    let range = chunk_range(chunk)?;
    let is_optional = chunk.column_descr().max_def_level() > 0;
    let mut survey = ChunkSurvey {
        is_simple: true,
        ..ChunkSurvey::default()
    };
    let mut offset = range.start;
    let mut values = 0;
    let mut entry_bytes = 0;
    let mut count = |header: PageHeader| {
        header.check()?;
        let has_codec = chunk.compression() != Compression::UNCOMPRESSED;
        if (header.is_stored_raw || !has_codec)
            && header.compressed_bytes != header.uncompressed_bytes
        {
            return Err(corrupt(
                "it claims not to be compressed, but its two sizes differ",
            ));
        }
        survey.has_raw_pages |= header.is_stored_raw && has_codec;
        survey.is_simple &=
            header.encoding.is_some() && !(is_optional && header.has_bit_packed_levels);
        if header.kind == PageKind::Dictionary {
            entry_bytes = header.uncompressed_bytes / header.values.max(1);
            survey.dictionary_bytes = header.uncompressed_bytes as u64;
        } else {
            let value_bytes = if header.encoding == Some(Encoding::RLE_DICTIONARY) {
                entry_bytes.max(4)
            } else {
                4
            };
            let decoded = header.uncompressed_bytes.max(header.values * value_bytes);
            survey.decoded_bytes = survey.decoded_bytes.saturating_add(decoded as u64);
            values += header.values as i64;
        }
        Ok::<_, Error>((header.header_bytes + header.compressed_bytes) as u64)
    };
    'pages: while offset < range.end {
        for length in HEADER_BYTES {
            if let Some(header) =
                PageHeader::parse(&source.read(offset..range.end.min(offset + length))?)
            {
                offset += count(header)?;
                continue 'pages;
            }
        }
        return Err(corrupt("its header cannot be read"));
    }
    if offset != range.end || values != chunk.num_values() {
        return Err(corrupt("the pages do not add up to what the footer says"));
    }
    Ok(survey)
}

/// Splits off the bytes that a four-byte length announces.
pub fn split_sized(data: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = data.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}
