//! Merges a flat column page by page, without building arrays.

use std::sync::Arc;

use parquet::basic::{PageType, Type as PhysicalType};
use parquet::schema::types::ColumnDescPtr;

use super::booleans::Booleans;
use super::codec;
use super::dictionary::Values;
use super::index::PageFacts;
use super::merger::ValueMerger;
use super::read::{PageReader, Validity};
use super::values::{ByteArray, Double, Float, Int32, Int64};
use super::write::ChunkWriter;
use crate::columnar::{PageKind, Pages, chunk_range};
use crate::error::{Error, Result};
use crate::rewrite::chunk::Chunk;
use crate::rewrite::fault::Fault;
use crate::rewrite::output_schema::OutputSchema;
use crate::rewrite::read::FetchedRowGroup;

/// An output page ends with the first input page that takes it past either of these.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;

pub fn can_merge(row_group: &FetchedRowGroup, column: usize, schema: &OutputSchema) -> bool {
    !schema.uses_v2_pages
        && codec::is_supported(schema.compression(1))
        && row_group
            .simple_chunk(column)
            .is_some_and(|chunk| codec::is_supported(chunk.compression()))
        && !row_group.has_bloom_filter(column)
}

/// `None` if a page cannot be taken. The general path will then cut it into pieces, or say what is wrong with it.
pub fn merge_column(
    row_groups: &[Arc<FetchedRowGroup>],
    column: usize,
    descriptor: ColumnDescPtr,
    schema: &OutputSchema,
) -> Result<Option<Chunk>, Fault> {
    let physical = descriptor.physical_type();
    let writer = ChunkWriter::new(descriptor, schema.compression(1));
    match physical {
        PhysicalType::BOOLEAN => merge_with(Booleans::default(), row_groups, column, writer),
        PhysicalType::INT32 => merge_with(Values::<Int32>::default(), row_groups, column, writer),
        PhysicalType::INT64 => merge_with(Values::<Int64>::default(), row_groups, column, writer),
        PhysicalType::FLOAT => merge_with(Values::<Float>::default(), row_groups, column, writer),
        PhysicalType::DOUBLE => merge_with(Values::<Double>::default(), row_groups, column, writer),
        _ => merge_with(Values::<ByteArray>::default(), row_groups, column, writer),
    }
}

struct ColumnMerger<V> {
    values: V,
    validity: Validity,
    reader: PageReader,
    writer: ChunkWriter,
    rows_seen: usize,
    rows: usize,
}

fn merge_with<V: ValueMerger>(
    values: V,
    row_groups: &[Arc<FetchedRowGroup>],
    column: usize,
    writer: ChunkWriter,
) -> Result<Option<Chunk>, Fault> {
    let rows = row_groups
        .iter()
        .map(|row_group| row_group.rows() as usize)
        .sum();
    let mut merger = ColumnMerger {
        values,
        validity: Validity::default(),
        reader: PageReader::default(),
        writer,
        rows_seen: 0,
        rows,
    };
    for row_group in row_groups {
        if !merger
            .append(row_group, column)
            .map_err(|error| row_group.input().blame(error))?
        {
            return Ok(None);
        }
    }
    merger.end_page()?;
    let (dictionary, bounds) = merger.values.finish();
    Ok(Some(merger.writer.finish(dictionary, bounds)?))
}

impl<V: ValueMerger> ColumnMerger<V> {
    fn share(&self) -> f64 {
        self.rows_seen as f64 / self.rows as f64
    }

    /// Returns whether it took every page.
    fn append(&mut self, row_group: &FetchedRowGroup, column: usize) -> Result<bool> {
        let chunk = row_group.metadata().column(row_group.leaves(column)[0]);
        let corrupt = || {
            Error::damaged(format!(
                "a page of column {} is corrupt",
                chunk.column_path()
            ))
        };
        self.values.forget_dictionary();
        for page in Pages(&row_group.source.read(chunk_range(chunk)?)?) {
            let (header, body) = page?;
            let is_dictionary = header.kind == PageKind::Dictionary;
            self.rows_seen += if is_dictionary { 0 } else { header.values };
            let share = self.share();
            let (data, present) = self.reader.read(chunk, &header, body, &mut self.validity)?;
            if is_dictionary {
                self.values
                    .read_dictionary(data, header.values)
                    .ok_or_else(corrupt)?;
                continue;
            } else if present < header.values && !self.writer.is_nullable() {
                return Err(Error::damaged(format!(
                    "column {} has nulls, which the table forbids",
                    chunk.column_path()
                )));
            } else if present > 0
                && header
                    .encoding
                    .and_then(|it| self.values.read_page(it, data, present, share))
                    .is_none()
            {
                return Ok(false);
            }
            if self.validity.rows() >= PAGE_ROWS || self.values.pending_bytes() >= PAGE_BYTES {
                self.end_page()?;
            }
        }
        Ok(true)
    }

    fn end_page(&mut self) -> Result<()> {
        let rows = self.validity.rows();
        let present = self.validity.present();
        let share = self.share();
        if rows == 0 {
            return Ok(());
        }
        let mut page = Vec::with_capacity(self.values.pending_bytes() + rows / 8 + 64);
        if self.writer.is_nullable() {
            self.validity.write_levels(&mut page);
        }
        self.validity.clear();
        let (encoding, bounds) = self.values.write_page(&mut page, share);
        self.writer.add_page(
            page,
            PageFacts {
                page_type: PageType::DATA_PAGE,
                rows,
                present,
                encoding,
                bounds,
            },
        )
    }
}
