//! The page indexes and footer of a joined file: those of its sources, with every offset moved.

use std::io::{self, Read};

use bytes::Bytes;
use dredger_base::{Error, ErrorKind, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataWriter,
    RowGroupMetaData,
};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;

use super::source::{MAGIC_BYTES, SourceFile};
use crate::raw::{Footer, chunk_range};
use crate::schema::ColumnStatistics;
use crate::shape::OutputSchema;
use crate::write::{SkippingWriter, file_statistics, row_group_offsets};

/// What follows the sources' data in a joined file, and what it says of that file.
pub struct Ending {
    pub bytes: Bytes,
    pub file_size: u64,
    pub rows: u64,
    pub chunks: u64,
    pub statistics: Vec<ColumnStatistics>,
    pub row_group_offsets: Vec<u64>,
}

impl Ending {
    /// For a file that holds the magic word, and then the data of each source in turn.
    pub fn new(sources: &[SourceFile], schema: &OutputSchema) -> Result<Self> {
        let metadata = joined_metadata(sources)?;
        let data_end = MAGIC_BYTES + sources.iter().map(SourceFile::data_bytes).sum::<u64>();
        let bytes = encode(&metadata, data_end)?;
        // Reading it back holds it to the limits that any input must keep.
        let written = Footer::parse(&bytes, &schema.schemas)?;
        Ok(Self {
            file_size: data_end + bytes.len() as u64,
            rows: written.metadata.file_metadata().num_rows() as u64,
            chunks: (metadata.num_row_groups() * schema.leaf_count()) as u64,
            statistics: file_statistics(schema, &metadata),
            row_group_offsets: row_group_offsets(&metadata),
            bytes,
        })
    }
}

fn joined_metadata(sources: &[SourceFile]) -> Result<ParquetMetaData> {
    let incomplete = || Error::damaged("its page indexes are incomplete");
    let mut row_groups: Vec<RowGroupMetaData> = Vec::new();
    let mut column_indexes = Vec::new();
    let mut offset_indexes = Vec::new();
    let mut shift: i64 = 0;
    for source in sources {
        let columns = source.metadata.column_index().ok_or_else(incomplete)?;
        let offsets = source.metadata.offset_index().ok_or_else(incomplete)?;
        // A column index holds no offsets.
        column_indexes.extend_from_slice(columns);
        for (group, indexes) in source.metadata.row_groups().iter().zip(offsets) {
            let ordinal =
                i16::try_from(row_groups.len()).map_err(Error::wrap(ErrorKind::Damaged))?;
            row_groups.push(moved_row_group(group, ordinal, shift)?);
            offset_indexes.push(moved_offset_indexes(group, indexes, shift)?);
        }
        shift += source.data_bytes() as i64;
    }
    // The sources agree on the schema and the keys. The writer works out the row count and the column orders.
    let first = sources.first().ok_or_else(incomplete)?;
    Ok(
        ParquetMetaDataBuilder::new(first.metadata.file_metadata().clone())
            .set_row_groups(row_groups)
            .set_column_index(Some(column_indexes))
            .set_offset_index(Some(offset_indexes))
            .build(),
    )
}

fn moved_row_group(group: &RowGroupMetaData, ordinal: i16, shift: i64) -> Result<RowGroupMetaData> {
    let mut chunks = Vec::new();
    for chunk in group.columns() {
        chunks.push(moved_chunk(chunk, shift)?);
    }
    let mut builder = group
        .clone()
        .into_builder()
        .set_ordinal(ordinal)
        .set_column_metadata(chunks);
    if let Some(offset) = group.file_offset() {
        builder = builder.set_file_offset(offset.saturating_add(shift));
    }
    Ok(builder.build()?)
}

/// The offsets of its page indexes are set when those are written.
fn moved_chunk(chunk: &ColumnChunkMetaData, shift: i64) -> Result<ColumnChunkMetaData> {
    let moved = |offset: i64| offset.saturating_add(shift);
    let builder = chunk
        .clone()
        .into_builder()
        .set_data_page_offset(moved(chunk.data_page_offset()))
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(moved))
        .set_bloom_filter_offset(chunk.bloom_filter_offset().map(moved));
    Ok(builder.build()?)
}

fn moved_offset_indexes(
    group: &RowGroupMetaData,
    indexes: &[OffsetIndexMetaData],
    shift: i64,
) -> Result<Vec<OffsetIndexMetaData>> {
    let mut moved = indexes.to_vec();
    for (chunk, index) in group.columns().iter().zip(&mut moved) {
        let range = chunk_range(chunk)?;
        for page in &mut index.page_locations {
            if !u64::try_from(page.offset).is_ok_and(|offset| range.contains(&offset)) {
                return Err(Error::damaged("its page index points outside the column"));
            }
            page.offset += shift;
        }
    }
    Ok(moved)
}

/// The page indexes and the footer, as they are when they begin at `data_end`.
fn encode(metadata: &ParquetMetaData, data_end: u64) -> Result<Bytes> {
    let mut sink = SkippingWriter {
        to_skip: data_end,
        kept: Vec::new(),
    };
    let mut tracked = TrackedWrite::new(&mut sink);
    let mut zeros = io::repeat(0).take(data_end);
    io::copy(&mut zeros, &mut tracked).map_err(Error::wrap(ErrorKind::Damaged))?;
    ParquetMetaDataWriter::new_with_tracked(tracked, metadata).finish()?;
    Ok(sink.kept.into())
}
