//! How large a chunk's rows can be once decoded. An average would miss large rows that sit together.

use std::sync::Arc;

use dredger_base::MIB;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::pages::split_sized;
use super::panics::contain_panics;
use super::source::Source;
use super::survey::{ChunkSurvey, Density};
use super::{delta, rle};

/// A chunk that cannot decode to more than this needs no closer look.
const HARMLESS_BYTES: u64 = 4 * MIB;
/// The levels of a longer page are not unpacked just to count its rows.
const MAX_COUNTED_ENTRIES: usize = 1 << 24;
const MAX_COUNTED_PREFIXES: usize = 1 << 22;

/// About the bytes of one decoded row, where the `rows` of `chunk` are largest.
pub fn densest_row_bytes(
    source: &Source,
    chunk: &ColumnChunkMetaData,
    survey: &ChunkSurvey,
    rows: u64,
) -> u64 {
    let entries = chunk.num_values().unsigned_abs();
    let from_headers = survey.density.bytes_per_row().saturating_mul(entries) / rows;
    let mut longest_possible = 0;
    if chunk.column_type() == PhysicalType::BYTE_ARRAY {
        longest_possible = survey.dictionary_bytes.max(survey.largest_prefixed_page);
    }
    let at_worst = longest_possible
        .saturating_mul(entries)
        .max(survey.decoded_bytes);
    let is_flat = chunk.column_descr().max_rep_level() == 0;
    if at_worst <= HARMLESS_BYTES || (is_flat && longest_possible == 0) {
        return from_headers;
    }
    let needs_data_pages = !is_flat || survey.largest_prefixed_page > 0;
    let measured = contain_panics(|| Ok(measure(source, chunk, rows, needs_data_pages)));
    // The chunk's reader will report whatever is wrong with it.
    from_headers.max(measured.ok().flatten().unwrap_or(0))
}

fn measure(
    source: &Source,
    chunk: &ColumnChunkMetaData,
    rows: u64,
    needs_data_pages: bool,
) -> Option<u64> {
    let pages = SerializedPageReader::new(Arc::new(source.clone()), chunk, rows as usize, None);
    let fixed_bytes = match chunk.column_type() {
        PhysicalType::FIXED_LEN_BYTE_ARRAY => 16,
        _ => 8,
    };
    let mut longest_entry = 0;
    let mut density = Density::default();
    for page in pages.ok()? {
        let page = page.ok()?;
        if page.is_dictionary_page() {
            if chunk.column_type() == PhysicalType::BYTE_ARRAY {
                longest_entry = longest_value(page.buffer());
            }
            if needs_data_pages {
                continue;
            }
            // Half, because a batch of nothing but the longest is rare, and may be twice the size.
            return Some(longest_entry / 2);
        }
        let contents = DataPage::split(&page, chunk)?;
        let hidden_bytes = match page.encoding() {
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => longest_entry,
            Encoding::DELTA_BYTE_ARRAY => longest_prefix(contents.values)?,
            _ => 0,
        };
        let entry_bytes = fixed_bytes + hidden_bytes / 2;
        let bytes = page.buffer().len() as u64 + u64::from(page.num_values()) * entry_bytes;
        density.add(bytes, contents.rows);
    }
    Some(density.bytes_per_row())
}

fn longest_value(plain: &[u8]) -> u64 {
    let values = std::iter::successors(split_sized(plain), |(_, rest)| split_sized(rest));
    values
        .map(|(value, _)| value.len() as u64)
        .max()
        .unwrap_or(0)
}

/// What follows a data page's levels, and how many rows start in it.
struct DataPage<'a> {
    values: &'a [u8],
    rows: u64,
}

impl<'a> DataPage<'a> {
    fn split(page: &'a Page, chunk: &ColumnChunkMetaData) -> Option<Self> {
        let mut values: &[u8] = page.buffer();
        if let Page::DataPageV2 {
            num_rows,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } = page
        {
            let level_bytes = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
            return Some(Self {
                values: values.get(level_bytes..)?,
                rows: u64::from(*num_rows),
            });
        }
        let leaf = chunk.column_descr();
        let entries = page.num_values() as usize;
        let mut rows = entries;
        if leaf.max_rep_level() > 0 {
            let (encoded, rest) = split_sized(values)?;
            values = rest;
            rows = 1;
            if entries <= MAX_COUNTED_ENTRIES {
                let levels = rle::decode_levels(encoded, leaf.max_rep_level() as u8, entries)?;
                rows = levels.iter().filter(|level| **level == 0).count();
            }
        }
        if leaf.max_def_level() > 0 {
            values = split_sized(values)?.1;
        }
        Some(Self {
            values,
            rows: rows as u64,
        })
    }
}

/// The most bytes that a value of a `DELTA_BYTE_ARRAY` page shares with the one before it. The page
/// begins with those lengths.
fn longest_prefix(mut data: &[u8]) -> Option<u64> {
    let lengths = delta::decode(&mut data, MAX_COUNTED_PREFIXES)?.into_iter();
    Some(
        lengths
            .map(|length| u64::from(length as u32))
            .fold(0, u64::max),
    )
}
