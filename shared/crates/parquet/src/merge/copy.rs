//! The fastest path: a flat column of a large row group, carried over as it is.

use std::mem::discriminant;

use dredger_base::{Result, total};
use parquet::basic::{ColumnOrder, PageType, Type as PhysicalType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::index::{ChunkIndex, PageFacts, as_parquet_wants};
use super::leaf_reader::can_read;
use super::pages::{PageReader, PageValues, codec, corrupt_page};
use super::values::{Bounds, BoundsScanner, MergedValues, scanner_for};
use crate::chunk::{Chunk, ROW_GROUP_ROWS};
use crate::fault::Fault;
use crate::raw::{PageHeader, PageKind, Pages, chunk_range};
use crate::read::FetchedRowGroup;
use crate::shape::{Codec, Conversion, LeafSource, OutputSchema, ValueSource};

const LARGE_ROW_GROUP_ROWS: u64 = 100_000;
/// A page is unpacked whole to be checked.
const MAX_PAGE_ENTRIES: usize = 1 << 23;

/// Whether the row group is large, and most of its bytes can be copied.
pub fn is_worth_copying(row_group: &FetchedRowGroup, schema: &OutputSchema) -> bool {
    if row_group.rows() < LARGE_ROW_GROUP_ROWS || row_group.deleted_rows() > 0 {
        return false;
    }
    // Whoever chose another codec has put speed before size.
    if schema.codec == Codec::Zstd && would_shrink_if_merged(row_group) {
        return false;
    }
    let copyable = schema
        .all_columns()
        .into_iter()
        .filter(|&column| can_copy(row_group, column, schema));
    let bytes = copyable
        .filter_map(|column| row_group.source_of(column, 0))
        .map(|source| row_group.metadata().column(source.leaf).compressed_size() as u64);
    2 * bytes.sum::<u64>() >= row_group.stored_bytes()
}

/// Whether dictionaries take much of it, and it is short enough to share them with a neighbour.
fn would_shrink_if_merged(row_group: &FetchedRowGroup) -> bool {
    let dictionary_bytes = |chunk: &ColumnChunkMetaData| {
        let start = chunk.dictionary_page_offset().filter(|start| *start > 0)?;
        u64::try_from(chunk.data_page_offset().saturating_sub(start)).ok()
    };
    let chunks = row_group.metadata().columns().iter();
    let bytes = total(chunks.filter_map(dictionary_bytes));
    row_group.rows() <= ROW_GROUP_ROWS / 2 && bytes > row_group.stored_bytes() / 5
}

/// Page headers are copied too, with their bounds. Those of floats do not say whether there is a NaN, and old writers
/// ordered bytes wrongly.
pub fn can_copy(row_group: &FetchedRowGroup, column: usize, schema: &OutputSchema) -> bool {
    let Some(source) = row_group.source_of(column, 0) else {
        return false;
    };
    let chunk = row_group.metadata().column(source.leaf);
    let file = row_group.file().footer.metadata.file_metadata();
    let is_flat = !schema.strict.field(column).data_type().is_nested();
    is_flat
        && is_stored_as_wanted(source)
        && !schema.roles[column].has_defaults()
        && can_read(row_group, column, schema)
        && row_group.surveys[source.leaf].is_simple
        && !schema.uses_v2_pages
        && !schema.has_options_for(column)
        && chunk.bloom_filter_offset().is_none()
        && discriminant(&chunk.compression()) == discriminant(&schema.compression())
        && matches!(
            file.column_order(source.leaf),
            ColumnOrder::TYPE_DEFINED_ORDER(_)
        )
        && scanner_for(chunk.column_type()).is_some()
}

fn is_stored_as_wanted(source: &LeafSource) -> bool {
    let has_same_type = matches!(
        source.values,
        ValueSource::Stored(Conversion::Same | Conversion::UnpackBooleans)
    );
    has_same_type && source.keeps_levels()
}

/// `None` if a page's header is not true of its values, so that the page must not be carried over.
pub fn copy_column(
    row_group: &FetchedRowGroup,
    column: usize,
    schema: &OutputSchema,
) -> Result<Option<Chunk>, Fault> {
    let descriptor = schema.parquet.column(schema.leaves[column].start);
    let chunk = row_group.metadata().column(row_group.leaves(column).start);
    copy_chunk(row_group, chunk, descriptor).map_err(|error| row_group.input().blame(error))
}

fn copy_chunk(
    row_group: &FetchedRowGroup,
    chunk: &ColumnChunkMetaData,
    descriptor: ColumnDescPtr,
) -> Result<Option<Chunk>> {
    let Some(mut scanner) = scanner_for(chunk.column_type()) else {
        return Ok(None);
    };
    let leaf = chunk.column_descr();
    let corrupt = || corrupt_page(leaf);
    let conversion = match chunk.column_type() {
        PhysicalType::BOOLEAN => Conversion::UnpackBooleans,
        _ => Conversion::Same,
    };
    let bytes = row_group.source.bytes(chunk_range(chunk)?)?;
    let mut index = ChunkIndex::new(descriptor, chunk.compression());
    let mut reader = PageReader::default();
    let mut chunk_bounds: Option<Bounds> = None;
    for (position, page) in Pages(&bytes).enumerate() {
        let (header, body) = page?;
        // A page index cannot describe a page without rows.
        let has_no_rows = header.values == 0 && header.kind != PageKind::Dictionary;
        if has_no_rows || header.values > MAX_PAGE_ENTRIES {
            return Ok(None);
        }
        let stored_bytes = header.header_bytes + body.len();
        let unpacked_bytes = header.header_bytes + header.uncompressed_bytes;
        // Each page is unpacked, so that a damaged one is not buried in a larger file.
        let page = match reader.read(leaf, chunk.compression(), &header, body) {
            Some(page) => page,
            None if codec::has_rare_forms(chunk.compression()) => return Ok(None),
            None => return Err(corrupt()),
        };
        let present = page.present;
        let page_type = match header.kind {
            PageKind::Data => PageType::DATA_PAGE,
            PageKind::DataV2 => PageType::DATA_PAGE_V2,
            PageKind::Dictionary if position == 0 => {
                scanner
                    .read_dictionary(page.values, present)
                    .ok_or_else(corrupt)?;
                index.add_dictionary(stored_bytes, unpacked_bytes);
                continue;
            }
            _ => return Err(corrupt()),
        };
        let encoding = header.encoding.ok_or_else(corrupt)?;
        let mut bounds = None;
        if present > 0 {
            let values = PageValues::decode(encoding, page.values, present, leaf, conversion);
            let found = values.and_then(|values| scanner.read_page(values, present));
            bounds = Some(found.ok_or_else(corrupt)?);
        }
        if !is_truthful(&header, present, bounds.as_ref(), &*scanner) {
            return Ok(None);
        }
        if let Some(bounds) = &bounds {
            chunk_bounds = scanner.union(chunk_bounds.as_ref().unwrap_or(bounds), bounds);
        }
        let facts = PageFacts {
            page_type,
            rows: header.values,
            entries: header.values,
            present,
            encoding,
            bounds: bounds.map(|bounds| as_parquet_wants(bounds, chunk.column_type())),
        };
        index.add_page(facts, stored_bytes, unpacked_bytes);
    }
    let values = MergedValues {
        bounds: chunk_bounds,
        ..MergedValues::default()
    };
    index.finish(vec![bytes.clone()], values).map(Some)
}

/// Whether the statistics in a page's header, if it has any, hold for its values.
fn is_truthful(
    header: &PageHeader,
    present: usize,
    found: Option<&Bounds>,
    scanner: &dyn BoundsScanner,
) -> bool {
    if header
        .null_count
        .is_some_and(|nulls| nulls != (header.values - present) as i64)
    {
        return false;
    }
    let Some(found) = found else { return true };
    let claimed = (
        header.min.unwrap_or(&found.0).to_vec(),
        header.max.unwrap_or(&found.1).to_vec(),
    );
    scanner.union(&claimed, found) == Some(claimed)
}
