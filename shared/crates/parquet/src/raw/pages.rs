//! Page headers, and the pages of a column chunk.

use dredger_base::{Error, Result, limits};
use parquet::basic::Encoding;

use super::thrift::{self, Value};

/// Parquet's number for this encoding.
const RLE: i64 = 3;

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
    /// `None` for one that we do not know.
    pub encoding: Option<Encoding>,
    pub has_bit_packed_definitions: bool,
    pub has_bit_packed_repetitions: bool,
    /// Of a V2 page, whose levels lie uncompressed before its values.
    pub definition_bytes: usize,
    pub repetition_bytes: usize,
    pub is_stored_raw: bool,
    pub null_count: Option<i64>,
    pub min: Option<&'a [u8]>,
    pub max: Option<&'a [u8]>,
}

pub fn corrupt(what: &str) -> Error {
    Error::damaged(format!("a page is corrupt: {what}"))
}

impl<'a> PageHeader<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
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
                .map(|code| self.encoding = encoding_of(code)),
            (Data, 3) => value
                .integer()
                .map(|code| self.has_bit_packed_definitions = code != RLE),
            (Data, 4) => value
                .integer()
                .map(|code| self.has_bit_packed_repetitions = code != RLE),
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

    pub fn check(&self) -> Result<()> {
        let bytes = self.uncompressed_bytes.max(self.compressed_bytes) as u64;
        limits::check("a page", bytes, limits::PAGE_BYTES)?;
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

fn encoding_of(code: i64) -> Option<Encoding> {
    match code {
        0 => Some(Encoding::PLAIN),
        2 | 8 => Some(Encoding::RLE_DICTIONARY),
        RLE => Some(Encoding::RLE),
        5 => Some(Encoding::DELTA_BINARY_PACKED),
        6 => Some(Encoding::DELTA_LENGTH_BYTE_ARRAY),
        7 => Some(Encoding::DELTA_BYTE_ARRAY),
        9 => Some(Encoding::BYTE_STREAM_SPLIT),
        _ => None,
    }
}

/// The pages of a column chunk that is in memory, each with its compressed body and its checksum checked.
pub struct Pages<'a>(pub &'a [u8]);

impl<'a> Pages<'a> {
    pub fn read(&mut self) -> Result<(PageHeader<'a>, &'a [u8])> {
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

/// Splits off the bytes that a four-byte length announces.
pub fn split_sized(data: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = data.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}
