//! An input file, and its row groups once they are fetched and checked.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parquet::basic::Type as PhysicalType;
use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use roaring::RoaringTreemap;

use crate::columnar::{
    ChunkSurvey, Footer, RemoteFile, Source, contain_panics, split_sized, survey_chunk,
};
use crate::error::{Error, Result};
use crate::rewrite::fault::{Culprit, Fault};
use crate::rewrite::output_schema::{Mapping, OutputSchema};
use crate::rewrite::pace::InputClock;

/// About what the parsed metadata of one column chunk takes in memory.
const CHUNK_METADATA_BYTES: u64 = 600;
const HARMLESS_EXPANSION_BYTES: u64 = 4 << 20;

/// A file to rewrite, and what the table knows of it.
#[derive(Clone)]
pub struct Input {
    /// The caller's name for it.
    pub id: usize,
    pub file: RemoteFile,
    pub deleted_rows: Option<RoaringTreemap>,
    pub partition_values: Arc<[Option<String>]>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    /// Whether it is worth rewriting even with nothing to merge it with.
    pub rewrite_alone: bool,
}

impl Input {
    pub fn new(id: usize, file: RemoteFile) -> Self {
        Self {
            id,
            file,
            deleted_rows: None,
            partition_values: Arc::default(),
            base_row_id: None,
            default_row_commit_version: None,
            rewrite_alone: false,
        }
    }

    pub fn blame(&self, error: impl Into<Error>) -> Fault {
        let error = error.into();
        let culprit = if error.is_permanent() {
            Culprit::Input(self.id)
        } else {
            Culprit::Unknown
        };
        Fault { culprit, error }
    }
}

pub fn metadata_bytes(leaves: usize) -> u64 {
    leaves as u64 * CHUNK_METADATA_BYTES
}

/// An input whose footer has been read.
pub struct OpenFile {
    pub input: Arc<Input>,
    pub footer: Footer,
    pub mapping: Arc<Mapping>,
    /// Started only for an input that might not be finished in time.
    pub clock: OnceLock<InputClock>,
}

impl OpenFile {
    pub fn new(input: Arc<Input>, tail: &[u8], schema: &OutputSchema) -> Result<Arc<Self>> {
        let footer = Footer::parse(tail, &schema.schemas)?;
        let rows = footer.metadata.file_metadata().num_rows() as u64;
        if input
            .deleted_rows
            .as_ref()
            .and_then(RoaringTreemap::max)
            .is_some_and(|last| last >= rows)
        {
            return Err(Error::damaged(
                "its deletion vector names a row that it does not have",
            ));
        }
        Ok(Arc::new(Self {
            mapping: schema.mapping(&footer)?,
            input,
            footer,
            clock: OnceLock::new(),
        }))
    }

    pub fn rows(&self) -> u64 {
        self.footer.metadata.file_metadata().num_rows() as u64
    }

    /// Gives the file up if, with `rows_done` behind it, it will not be finished in time.
    pub fn check_clock(&self, rows_done: u64) -> Result<(), Fault> {
        let share_done = rows_done as f64 / self.rows() as f64;
        if self
            .clock
            .get()
            .is_none_or(|clock| clock.will_finish(share_done))
        {
            return Ok(());
        }
        Err(Fault {
            culprit: Culprit::SlowInput(self.input.id),
            error: Error::out_of_time(),
        })
    }

    /// pyarrow up to 2.0 marked compressed pages as raw. Their sizes betray that, except by coincidence.
    fn mislabels_pages(&self) -> bool {
        let writer = self
            .footer
            .metadata
            .file_metadata()
            .created_by()
            .unwrap_or_default();
        writer.starts_with("parquet-cpp version 1.")
    }

    /// Counted from the footer and the deletion vector alone, to check what is written against.
    pub fn live_rows(&self) -> u64 {
        let deleted = self
            .input
            .deleted_rows
            .as_ref()
            .map_or(0, RoaringTreemap::len);
        self.rows() - deleted
    }

    /// The row groups that have rows.
    pub fn parts(self: &Arc<Self>) -> Result<Vec<RowGroupRef>> {
        let mut parts = Vec::new();
        let mut first_row = 0;
        for (row_group, metadata) in self.footer.metadata.row_groups().iter().enumerate() {
            let rows = first_row..first_row + metadata.num_rows() as u64;
            first_row = rows.end;
            if !rows.is_empty() {
                let bytes = self.footer.range_of(row_group, 0..metadata.num_columns())?;
                parts.push(RowGroupRef {
                    file: self.clone(),
                    row_group,
                    rows,
                    bytes,
                });
            }
        }
        Ok(parts)
    }
}

/// A row group that has yet to be fetched.
pub struct RowGroupRef {
    pub file: Arc<OpenFile>,
    pub row_group: usize,
    /// Positions in the file, deleted rows too.
    pub rows: Range<u64>,
    pub bytes: Range<u64>,
}

/// A row group whose page headers have passed their checks.
pub struct FetchedRowGroup {
    pub part: RowGroupRef,
    pub source: Source,
    /// For each leaf column of the file.
    pub surveys: Vec<ChunkSurvey>,
    widest_row: OnceLock<u64>,
}

impl FetchedRowGroup {
    pub fn new(part: RowGroupRef, source: Source) -> Result<Arc<Self>> {
        let rows = part.rows.end - part.rows.start;
        let survey = |chunk: &ColumnChunkMetaData| {
            if chunk.column_descr().max_rep_level() == 0 && chunk.num_values() as u64 != rows {
                return Err(Error::damaged(format!(
                    "column {} has the wrong number of rows",
                    chunk.column_path()
                )));
            }
            survey_chunk(&source, chunk)
        };
        let chunks = part
            .file
            .footer
            .metadata
            .row_group(part.row_group)
            .columns();
        let surveys: Vec<ChunkSurvey> = chunks.iter().map(survey).collect::<Result<_>>()?;
        if part.file.mislabels_pages() && surveys.iter().any(|survey| survey.has_raw_pages) {
            return Err(Error::damaged(
                "its writer marks compressed pages as raw, so they cannot be trusted",
            ));
        }
        Ok(Arc::new(Self {
            part,
            source,
            surveys,
            widest_row: OnceLock::new(),
        }))
    }

    pub fn file(&self) -> &Arc<OpenFile> {
        &self.part.file
    }

    pub fn input(&self) -> &Arc<Input> {
        &self.part.file.input
    }

    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file().footer.metadata.row_group(self.part.row_group)
    }

    pub fn rows(&self) -> u64 {
        self.part.rows.end - self.part.rows.start
    }

    pub fn deleted_rows(&self) -> u64 {
        let up_to = |deleted: &RoaringTreemap, end: u64| {
            end.checked_sub(1).map_or(0, |last| deleted.rank(last))
        };
        let within =
            |deleted| up_to(deleted, self.part.rows.end) - up_to(deleted, self.part.rows.start);
        self.input().deleted_rows.as_ref().map_or(0, within)
    }

    pub fn live_rows(&self) -> u64 {
        self.rows() - self.deleted_rows()
    }

    pub fn is_first(&self) -> bool {
        self.part.rows.start == 0
    }

    /// How much work the whole file is, as stored bytes of ordinary data, if the rest is like this row group.
    pub fn work_of_file(&self) -> u64 {
        const ORDINARY_EXPANSION: u64 = 8;
        let like_row_groups = self.file().rows().div_ceil(self.rows());
        let decoded_bytes = self.decoded_bytes().saturating_mul(like_row_groups);
        self.input()
            .file
            .size
            .max(decoded_bytes / ORDINARY_EXPANSION)
    }

    pub fn is_last(&self) -> bool {
        self.part.rows.end == self.file().rows()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.part.bytes.end - self.part.bytes.start
    }

    pub fn memory_bytes(&self) -> u64 {
        self.stored_bytes() + metadata_bytes(self.surveys.len())
    }

    pub fn decoded_bytes(&self) -> u64 {
        self.surveys
            .iter()
            .map(|survey| survey.decoded_bytes)
            .fold(0, u64::saturating_add)
    }

    /// The most bytes that a row can take from the dictionaries. An average would miss one long, frequent entry.
    pub fn widest_row(&self) -> u64 {
        let widest = |(chunk, survey): (&ColumnChunkMetaData, &ChunkSurvey)| {
            let values = chunk.num_values().unsigned_abs();
            let is_harmless =
                survey.dictionary_bytes.saturating_mul(values) <= HARMLESS_EXPANSION_BYTES;
            if chunk.column_type() != PhysicalType::BYTE_ARRAY || is_harmless {
                return 0;
            }
            self.longest_entry(chunk)
                .unwrap_or(0)
                .saturating_mul(values.div_ceil(self.rows()))
        };
        let chunks = self.metadata().columns().iter().zip(&self.surveys);
        *self
            .widest_row
            .get_or_init(|| chunks.map(widest).fold(0, u64::saturating_add))
    }

    /// `None` if the dictionary cannot be read, which its reader will then report.
    fn longest_entry(&self, chunk: &ColumnChunkMetaData) -> Option<u64> {
        let read = || {
            Ok(SerializedPageReader::new(
                Arc::new(self.source.clone()),
                chunk,
                self.rows() as usize,
                None,
            )?
            .get_next_page()?)
        };
        let page = contain_panics(read).ok()??;
        let entries =
            std::iter::successors(split_sized(page.buffer()), |(_, rest)| split_sized(rest));
        entries.map(|(entry, _)| entry.len() as u64).max()
    }

    /// The leaves that hold an output column.
    pub fn leaves(&self, column: usize) -> &[usize] {
        self.file().mapping.0[column]
            .as_ref()
            .map_or(&[], |stored| &stored.leaves)
    }

    pub fn has_bloom_filter(&self, column: usize) -> bool {
        self.leaves(column)
            .iter()
            .any(|&leaf| self.metadata().column(leaf).bloom_filter_offset().is_some())
    }

    /// The chunk of an output column, if its pages can be used without decoding them into arrays.
    pub fn simple_chunk(&self, column: usize) -> Option<&ColumnChunkMetaData> {
        let leaf = self.file().mapping.0[column]
            .as_ref()
            .filter(|stored| stored.is_identical)?
            .leaves[0];
        self.surveys[leaf]
            .is_simple
            .then(|| self.metadata().column(leaf))
    }
}

/// Those of `columns` that have a bloom filter in any of `row groups`.
pub fn bloom_filters(row_groups: &[Arc<FetchedRowGroup>], columns: &[usize]) -> BTreeSet<usize> {
    columns
        .iter()
        .copied()
        .filter(|&column| {
            row_groups
                .iter()
                .any(|row_group| row_group.has_bloom_filter(column))
        })
        .collect()
}
