//! The fastest path: a column chunk of a large row group, carried over as it is.

use parquet::basic::{ColumnOrder, PageType, Type as PhysicalType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::column::can_merge;
use super::index::{ChunkIndex, PageFacts};
use super::merger::Bounds;
use super::read::{PageReader, Validity};
use super::scan::{BoundsScanner, scanner_for};
use crate::columnar::{PageHeader, PageKind, Pages, chunk_range};
use crate::error::{Error, Result};
use crate::rewrite::chunk::Chunk;
use crate::rewrite::fault::Fault;
use crate::rewrite::output_schema::OutputSchema;
use crate::rewrite::read::FetchedRowGroup;

const LARGE_ROW_GROUP_ROWS: u64 = 100_000;

/// Whether the row group is large, and most of its bytes can be copied.
pub fn is_worth_copying(row_group: &FetchedRowGroup, schema: &OutputSchema) -> bool {
    if row_group.rows() < LARGE_ROW_GROUP_ROWS || row_group.deleted_rows() > 0 {
        return false;
    }
    let copyable = schema
        .all_columns()
        .into_iter()
        .filter(|&column| can_copy(row_group, column, schema));
    let bytes = copyable
        .filter_map(|column| row_group.simple_chunk(column))
        .map(|chunk| chunk.compressed_size() as u64);
    2 * bytes.sum::<u64>() >= row_group.stored_bytes()
}

/// Page headers are copied too, with their bounds. Those of floats do not say whether there is a NaN, and old writers
/// ordered bytes wrongly.
pub fn can_copy(row_group: &FetchedRowGroup, column: usize, schema: &OutputSchema) -> bool {
    let Some(chunk) = row_group
        .simple_chunk(column)
        .filter(|_| can_merge(row_group, column, schema))
    else {
        return false;
    };
    let order = row_group
        .file()
        .footer
        .metadata
        .file_metadata()
        .column_order(row_group.leaves(column)[0]);
    std::mem::discriminant(&chunk.compression()) == std::mem::discriminant(&schema.compression(1))
        && (chunk.column_descr().max_def_level() > 0) == schema.lenient.field(column).is_nullable()
        && matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))
        && !matches!(
            chunk.column_type(),
            PhysicalType::FLOAT | PhysicalType::DOUBLE
        )
}

/// `None` if a page's header is not true of its values, so that the page must not be carried over.
pub fn copy_column(
    row_group: &FetchedRowGroup,
    column: usize,
    descriptor: ColumnDescPtr,
) -> Result<Option<Chunk>, Fault> {
    let chunk = row_group.metadata().column(row_group.leaves(column)[0]);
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
    let corrupt = || {
        Error::damaged(format!(
            "a page of column {} is corrupt",
            chunk.column_path()
        ))
    };
    let bytes = row_group.source.bytes(chunk_range(chunk)?)?;
    let mut index = ChunkIndex::new(descriptor, chunk.compression());
    let mut reader = PageReader::default();
    let mut chunk_bounds: Option<Bounds> = None;
    for (position, page) in Pages(&bytes).enumerate() {
        let (header, body) = page?;
        let stored_bytes = header.header_bytes + body.len();
        let unpacked_bytes = header.header_bytes + header.uncompressed_bytes;
        // Each page is unpacked, so that a damaged one is not buried in a larger file.
        let (values, present) = reader.read(chunk, &header, body, &mut Validity::default())?;
        let page_type = match header.kind {
            PageKind::Data => PageType::DATA_PAGE,
            PageKind::DataV2 => PageType::DATA_PAGE_V2,
            PageKind::Dictionary if position == 0 => {
                scanner
                    .read_dictionary(values, header.values)
                    .ok_or_else(corrupt)?;
                index.add_dictionary(stored_bytes, unpacked_bytes);
                continue;
            }
            _ => return Err(corrupt()),
        };
        let encoding = header.encoding.ok_or_else(corrupt)?;
        let bounds = (present > 0)
            .then(|| {
                scanner
                    .read_page(encoding, values, present)
                    .ok_or_else(corrupt)
            })
            .transpose()?;
        if !is_truthful(&header, present, bounds.as_ref(), &*scanner) {
            return Ok(None);
        }
        if let Some(bounds) = &bounds {
            chunk_bounds = scanner.union(chunk_bounds.as_ref().unwrap_or(bounds), bounds);
        }
        let facts = PageFacts {
            page_type,
            rows: header.values,
            present,
            encoding,
            bounds,
        };
        index.add_page(facts, stored_bytes, unpacked_bytes);
    }
    index.finish(bytes.clone(), chunk_bounds).map(Some)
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
