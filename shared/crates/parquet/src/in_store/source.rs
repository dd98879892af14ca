//! Which inputs can be copied inside the store.

use std::mem::discriminant;
use std::sync::Arc;

use dredger_base::{MIB, Result, blocking};
use dredger_store::MIN_EXTRACT_BYTES;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::job::Rewrite;
use crate::raw::{Footer, Source, chunk_range, full_metadata};
use crate::read::Input;
use crate::shape::OutputSchema;
use crate::write::{has_our_marks, is_output_key};

/// The magic word that begins every Parquet file.
pub const MAGIC_BYTES: u64 = 4;

/// Row groups stay as they are, so on average they must have this many rows, or else this many bytes.
const LARGE_ROW_GROUP_ROWS: u64 = 100_000;
const LARGE_ROW_GROUP_BYTES: u64 = 8 * MIB;

/// An output of ours whose row groups can go into another output as they are.
pub struct SourceFile {
    pub input: Arc<Input>,
    pub etag: String,
    /// With its page indexes.
    pub metadata: ParquetMetaData,
    /// Where its row groups and bloom filters end, and its page indexes begin.
    pub data_end: u64,
}

/// Whether an input's footer is worth a request.
pub fn may_qualify(input: &Input, rewrite: &Rewrite) -> bool {
    // A file that is worth rewriting alone is meant to come out changed.
    !input.rewrite_alone
        && input.deleted_rows.is_none()
        && rewrite.schema.options.is_empty()
        && input.file.size > MIN_EXTRACT_BYTES
        && input.file.store.id() == rewrite.folder.store.id()
        && is_output_key(&input.file.key, rewrite.schema.codec)
}

impl SourceFile {
    /// `None` if the input does not qualify, or if its footer and page indexes take more than `max_ending_bytes`.
    pub async fn open(
        input: Arc<Input>,
        schema: Arc<OutputSchema>,
        max_ending_bytes: u64,
    ) -> Result<Option<Self>> {
        match Self::read(input, &schema, max_ending_bytes).await {
            // The ordinary pass reports the damage, or does without the part that is damaged.
            Err(error) if error.is_permanent() => Ok(None),
            other => other,
        }
    }

    async fn read(
        input: Arc<Input>,
        schema: &OutputSchema,
        max_ending_bytes: u64,
    ) -> Result<Option<Self>> {
        let size = input.file.size;
        let tail = input.file.tail().await?;
        let footer = Footer::parse(&tail, &schema.schemas)?;
        let Some(data_end) = end_of_data(&footer.metadata) else {
            return Ok(None);
        };
        let etag = input.file.etag().unwrap_or_default().to_owned();
        let qualifies = is_like_an_output(&footer.metadata, schema)
            && stores_every_row_id(&footer.metadata, schema)
            && has_large_row_groups(&footer.metadata, data_end)
            && (MAGIC_BYTES + MIN_EXTRACT_BYTES..size).contains(&data_end)
            && size - data_end <= max_ending_bytes
            && !etag.is_empty();
        if !qualifies {
            return Ok(None);
        }

        let tail_start = size - tail.len() as u64;
        let mut ending = tail.to_vec();
        if data_end < tail_start {
            let indexes = input.file.read(data_end..tail_start).await?;
            ending = [&indexes[..], &tail[..]].concat();
        }
        let ending = Source::in_memory(ending.into(), data_end.min(tail_start));
        let metadata = blocking(move || full_metadata(&footer, &ending)).await??;
        Ok(Some(Self {
            input,
            etag,
            metadata,
            data_end,
        }))
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// The size of its row groups and bloom filters.
    pub fn data_bytes(&self) -> u64 {
        self.data_end - MAGIC_BYTES
    }
}

fn is_like_an_output(footer: &ParquetMetaData, schema: &OutputSchema) -> bool {
    // A footer does not record the level of compression.
    let codec = discriminant(&schema.compression());
    let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    has_our_marks(footer.file_metadata())
        && footer.file_metadata().schema() == schema.parquet.root_schema()
        && chunks.all(|chunk| discriminant(&chunk.compression()) == codec)
}

/// A null in a row-tracking column stands for a value that follows from the file, which the new file would lose.
fn stores_every_row_id(footer: &ParquetMetaData, schema: &OutputSchema) -> bool {
    let has_no_nulls = |chunk: &ColumnChunkMetaData| {
        chunk.statistics().and_then(Statistics::null_count_opt) == Some(0)
    };
    for (role, leaves) in schema.roles.iter().zip(&schema.leaves) {
        let mut groups = footer.row_groups().iter();
        if role.has_defaults() && !groups.all(|group| has_no_nulls(group.column(leaves.start))) {
            return false;
        }
    }
    true
}

fn has_large_row_groups(footer: &ParquetMetaData, data_bytes: u64) -> bool {
    let groups = footer.num_row_groups() as u64;
    let rows = footer.file_metadata().num_rows() as u64;
    rows >= groups * LARGE_ROW_GROUP_ROWS || data_bytes >= groups * LARGE_ROW_GROUP_BYTES
}

/// `None` unless the file is laid out as we write: each row group's chunks and then its bloom filters, with no gaps.
fn end_of_data(footer: &ParquetMetaData) -> Option<u64> {
    let mut end = MAGIC_BYTES;
    for group in footer.row_groups() {
        for chunk in group.columns() {
            let range = chunk_range(chunk).ok()?;
            if range.start != end {
                return None;
            }
            end = range.end;
        }
        for chunk in group.columns() {
            let Some(start) = chunk.bloom_filter_offset() else {
                continue;
            };
            if u64::try_from(start).ok()? != end {
                return None;
            }
            end += u64::try_from(chunk.bloom_filter_length()?).ok()?;
        }
    }
    Some(end)
}
