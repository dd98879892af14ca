//! Merges a flat column page by page, without building arrays.

mod booleans;
mod codec;
mod dictionary;
mod index;
mod read;
pub mod rle;
mod scan;
mod values;
mod write;

use std::sync::Arc;

use parquet::basic::{Encoding, PageType, Type as PhysicalType};
use parquet::schema::types::ColumnDescPtr;

use self::booleans::Booleans;
use self::dictionary::Values;
pub use self::index::{ChunkIndex, PageFacts};
pub use self::read::{PageReader, Validity, split_sized};
pub use self::scan::{BoundsScanner, scanner_for};
use self::values::{ByteArray, Double, Float, Int32, Int64};
use self::write::ChunkWriter;
use super::encode::Chunk;
use super::input::Segment;
use super::{Fault, Shape};
use crate::columnar::{PageKind, Pages, chunk_range};
use crate::error::{Error, Result};

/// An output page ends with the first input page that takes it past either of these.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;

/// A minimum and a maximum, each as PLAIN encodes it but without a length.
pub type Bounds = (Vec<u8>, Vec<u8>);

/// The non-null values of a column, on their way from input pages to output pages.
trait ValueMerger {
    /// Starts an input chunk that has no dictionary so far.
    fn forget_dictionary(&mut self);
    fn read_dictionary(&mut self, data: &[u8], entries: usize) -> Option<()>;
    /// `None` if the page is malformed or expands too far.
    /// `share` is how much of the output column has been seen with this page.
    fn read_page(&mut self, encoding: Encoding, data: &[u8], count: usize, share: f64) -> Option<()>;
    fn pending_bytes(&self) -> usize;
    /// Appends the values read since the last call to `page`. There are no bounds without values, or with a NaN.
    fn write_page(&mut self, page: &mut Vec<u8>, share: f64) -> (Encoding, Option<Bounds>);
    /// The dictionary page with its number of entries, if pages use one, and the bounds of the whole chunk.
    fn finish(self) -> (Option<(Vec<u8>, usize)>, Option<Bounds>);
}

pub fn can_merge(segment: &Segment, column: usize, shape: &Shape) -> bool {
    !shape.uses_v2_pages
        && codec::is_supported(shape.compression(1))
        && segment.simple_chunk(column).is_some_and(|chunk| codec::is_supported(chunk.compression()))
        && !segment.has_bloom_filter(column)
}

/// `None` if a page cannot be taken. The general path will then cut it into pieces, or say what is wrong with it.
pub fn merge(
    segments: &[Arc<Segment>],
    column: usize,
    descriptor: ColumnDescPtr,
    shape: &Shape,
) -> Result<Option<Chunk>, Fault> {
    let (physical, writer) = (descriptor.physical_type(), ChunkWriter::new(descriptor, shape.compression(1)));
    match physical {
        PhysicalType::BOOLEAN => merge_with(Booleans::default(), segments, column, writer),
        PhysicalType::INT32 => merge_with(Values::<Int32>::default(), segments, column, writer),
        PhysicalType::INT64 => merge_with(Values::<Int64>::default(), segments, column, writer),
        PhysicalType::FLOAT => merge_with(Values::<Float>::default(), segments, column, writer),
        PhysicalType::DOUBLE => merge_with(Values::<Double>::default(), segments, column, writer),
        _ => merge_with(Values::<ByteArray>::default(), segments, column, writer),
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
    segments: &[Arc<Segment>],
    column: usize,
    writer: ChunkWriter,
) -> Result<Option<Chunk>, Fault> {
    let rows = segments.iter().map(|segment| segment.rows() as usize).sum();
    let mut merger = ColumnMerger {
        values,
        validity: Validity::default(),
        reader: PageReader::default(),
        writer,
        rows_seen: 0,
        rows,
    };
    for segment in segments {
        if !merger.append(segment, column).map_err(|error| segment.input().blame(error))? {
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
    fn append(&mut self, segment: &Segment, column: usize) -> Result<bool> {
        let chunk = segment.metadata().column(segment.leaves(column)[0]);
        let corrupt = || Error::damaged(format!("a page of column {} is corrupt", chunk.column_path()));
        self.values.forget_dictionary();
        for page in Pages(&segment.source.read(chunk_range(chunk)?)?) {
            let (header, body) = page?;
            let is_dictionary = header.kind == PageKind::Dictionary;
            self.rows_seen += if is_dictionary { 0 } else { header.values };
            let share = self.share();
            let (data, present) = self.reader.read(chunk, &header, body, &mut self.validity)?;
            if is_dictionary {
                self.values.read_dictionary(data, header.values).ok_or_else(corrupt)?;
                continue;
            } else if present < header.values && !self.writer.is_nullable() {
                return Err(Error::damaged(format!(
                    "column {} has nulls, which the table forbids",
                    chunk.column_path()
                )));
            } else if present > 0
                && header.encoding.and_then(|it| self.values.read_page(it, data, present, share)).is_none()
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
        let (rows, present, share) = (self.validity.rows(), self.validity.present(), self.share());
        if rows == 0 {
            return Ok(());
        }
        let mut page = Vec::with_capacity(self.values.pending_bytes() + rows / 8 + 64);
        if self.writer.is_nullable() {
            self.validity.write_levels(&mut page);
        }
        self.validity.clear();
        let (encoding, bounds) = self.values.write_page(&mut page, share);
        self.writer.add_page(page, PageFacts { page_type: PageType::DATA_PAGE, rows, present, encoding, bounds })
    }
}
