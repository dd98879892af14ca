//! Merges one leaf of several row groups page by page, without building arrays.

use std::sync::Arc;

use dredger_base::Error;
use parquet::basic::PageType;
use parquet::file::metadata::ColumnChunkMetaData;

use super::index::PageFacts;
use super::pages::{
    Levels, Page, PageReader, PageValues, Shape, StoredPage, ValueLayout, codec, corrupt_page,
    depth_of, drop_deleted_rows, fill_with_defaults,
};
use super::values::{Entries, Expected, ValueMerger, merger_for};
use super::write::ChunkWriter;
use crate::allowance::{Allowance, Claim};
use crate::chunk::{Chunk, MAX_DICTIONARY_BYTES};
use crate::fault::Fault;
use crate::raw::{PageHeader, PageKind, Pages, chunk_range};
use crate::read::FetchedRowGroup;
use crate::shape::{Depth, LeafSource, Nesting, OutputSchema, Role, ValueSource};

/// An output page ends with the first input page that takes it past either of these.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;
/// A page is held whole here, so a larger one is left to the general path, which cuts it up.
const MAX_PAGE_ENTRIES: usize = 1 << 22;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// One leaf of the output.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub column: usize,
    /// Among the leaves of that column.
    pub position: usize,
}

/// A leaf's chunk, with checksums of the fields that it shares with the leaves on either side.
pub struct MergedLeaf {
    pub chunk: Chunk,
    shape_before: Option<u32>,
    shape_after: Option<u32>,
}

/// Whether the leaves of one column agree on its lists and nulls. See `pages/shape.rs`.
pub fn shapes_agree(leaves: &[MergedLeaf]) -> bool {
    leaves
        .windows(2)
        .all(|pair| pair[0].shape_after == pair[1].shape_before)
}

pub fn can_merge(row_group: &FetchedRowGroup, column: usize, schema: &OutputSchema) -> bool {
    if schema.uses_v2_pages
        || !codec::is_supported(schema.compression(1))
        || schema.has_options_for(column)
    {
        return false;
    }
    let Some(stored) = &row_group.file().mapping.columns[column] else {
        let field = schema.strict.field(column);
        let has_value = matches!(schema.roles[column], Role::Partition(_))
            || row_group.input().constant_of(field).is_some();
        return !has_value && field.is_nullable();
    };
    let is_readable = |source: &LeafSource| {
        let codec = row_group.metadata().column(source.leaf).compression();
        row_group.surveys[source.leaf].is_simple && codec::is_supported(codec)
    };
    let sources = stored.sources.as_ref();
    sources.is_some_and(|sources| sources.iter().all(is_readable))
}

/// Why a leaf was not merged.
enum Stop {
    /// The general path can do more, or will say what is wrong.
    Declined,
    /// A dictionary of this many entries would have paid.
    MissedDictionary(usize),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// `None` if the column needs the general path after all, or if `allowance` is spent.
pub fn merge_leaf(
    row_groups: &[Arc<FetchedRowGroup>],
    leaf: Leaf,
    schema: &OutputSchema,
    allowance: &Allowance,
) -> Result<Option<MergedLeaf>, Fault> {
    let mut expected_entries = None;
    // A second attempt has its dictionary from the start, so there is no third.
    loop {
        let mut merger = LeafMerger::new(row_groups, leaf, schema, allowance, expected_entries);
        let mut reader = PageReader::default();
        let mut outcome = Ok(());
        for row_group in row_groups {
            outcome = merger.append(row_group, &mut reader);
            match outcome {
                Ok(()) => {}
                Err(Stop::Failed(error)) => return Err(row_group.input().blame(error)),
                Err(_) => break,
            }
        }
        match outcome.and_then(|()| merger.finish()) {
            Ok(merged) => return Ok(Some(merged)),
            Err(Stop::Declined) => return Ok(None),
            Err(Stop::MissedDictionary(entries)) => expected_entries = Some(entries),
            Err(Stop::Failed(error)) => return Err(error.into()),
        }
    }
}

struct LeafMerger<'a> {
    leaf: Leaf,
    role: Role,
    depth: Depth,
    nesting: &'a Nesting,
    /// Of the output page that is being built.
    levels: Levels,
    page_rows: usize,
    page_present: usize,
    values: Box<dyn ValueMerger>,
    shape_before: Option<Shape>,
    shape_after: Option<Shape>,
    writer: ChunkWriter,
    claim: Claim<'a>,
    rows_seen: usize,
    rows: usize,
}

/// How far the reading of one row group has come.
struct Cursor<'a> {
    row_group: &'a FetchedRowGroup,
    /// The position in the file of the next row to start.
    next_row: u64,
    /// Kept only for a column that has defaults.
    dictionary: Vec<u8>,
}

impl<'a> LeafMerger<'a> {
    fn new(
        row_groups: &[Arc<FetchedRowGroup>],
        leaf: Leaf,
        schema: &'a OutputSchema,
        allowance: &'a Allowance,
        expected_entries: Option<usize>,
    ) -> Self {
        let number = schema.leaves[leaf.column].start + leaf.position;
        let descriptor = schema.parquet.column(number);
        let nesting = &schema.nestings[number];
        let rows: u64 = row_groups.iter().map(|it| it.live_rows()).sum();
        let has_bloom_filter = row_groups.iter().any(|row_group| {
            let chunk = stored_chunk(row_group, leaf);
            chunk.is_some_and(|chunk| chunk.bloom_filter_offset().is_some())
        });
        let filtered_values = has_bloom_filter.then(|| {
            let chunks = row_groups.iter().filter_map(|it| stored_chunk(it, leaf));
            chunks.map(|chunk| chunk.num_values() as u64).sum()
        });
        Self {
            leaf,
            role: schema.roles[leaf.column],
            depth: depth_of(&descriptor),
            nesting,
            levels: Levels::default(),
            page_rows: 0,
            page_present: 0,
            values: merger_for(
                &descriptor,
                Expected {
                    filtered_values,
                    entries: expected_entries,
                },
            ),
            shape_before: nesting.shared_with_previous.map(Shape::of),
            shape_after: nesting.shared_with_next.map(Shape::of),
            writer: ChunkWriter::new(descriptor, schema.compression(1)),
            claim: allowance.claim(),
            rows_seen: 0,
            rows: rows as usize,
        }
    }

    fn share(&self) -> f64 {
        self.rows_seen as f64 / self.rows as f64
    }

    fn append(&mut self, row_group: &FetchedRowGroup, reader: &mut PageReader) -> Result<(), Stop> {
        let mut cursor = Cursor {
            row_group,
            next_row: row_group.part.rows.start,
            dictionary: Vec::new(),
        };
        self.values.forget_dictionary();
        let Some(source) = row_group.source_of(self.leaf.column, self.leaf.position) else {
            return self.append_nulls(&mut cursor);
        };
        let chunk = row_group.metadata().column(source.leaf);
        let bytes = row_group.source.read(chunk_range(chunk)?)?;
        for (position, page) in Pages(&bytes).enumerate() {
            let (header, body) = page?;
            if is_too_large(&header) {
                return Err(Stop::Declined);
            }
            let stored = reader.read(chunk, &header, body)?;
            if header.kind != PageKind::Dictionary {
                let page = self.translate(stored, &header, source, row_group)?;
                self.take_page(page, &mut cursor)?;
            } else if position == 0 {
                self.take_dictionary(&stored, source, &mut cursor)
                    .ok_or(Stop::Declined)?;
            } else {
                return Err(corrupt_page(chunk).into());
            }
            if cursor.next_row > row_group.part.rows.end {
                break;
            }
        }
        if cursor.next_row != row_group.part.rows.end {
            return Err(corrupt_page(chunk).into());
        }
        Ok(())
    }

    /// For an input that lacks the whole column.
    fn append_nulls(&mut self, cursor: &mut Cursor) -> Result<(), Stop> {
        let end = cursor.row_group.part.rows.end;
        while cursor.next_row < end {
            let rows = PAGE_ROWS.min((end - cursor.next_row) as usize);
            let mut levels = Levels {
                repetitions: Vec::new(),
                definitions: vec![0; rows],
            };
            levels.fit_repetitions_to(self.depth);
            self.take_page(Page::without_values(levels), cursor)?;
        }
        Ok(())
    }

    fn take_dictionary(
        &mut self,
        page: &StoredPage,
        source: &LeafSource,
        cursor: &mut Cursor,
    ) -> Option<()> {
        let ValueSource::Stored(conversion) = source.values else {
            return Some(());
        };
        let data = conversion.apply(page.values, page.present)?;
        if self.role.has_defaults() {
            cursor.dictionary = data.into_owned();
            return Some(());
        }
        let entries = match cursor.row_group.file().deleted_rows {
            Some(_) => Entries::OnlyUsed,
            None => Entries::All,
        };
        self.values.read_dictionary(&data, page.present, entries)
    }

    /// Gives a data page the levels and the type of the output's leaf.
    fn translate<'p>(
        &self,
        stored: StoredPage<'p>,
        header: &PageHeader,
        source: &LeafSource,
        row_group: &FetchedRowGroup,
    ) -> Result<Page<'p>, Stop> {
        let mut levels = stored.levels;
        if !source.keeps_levels() && levels.translate(&source.definitions).is_none() {
            let column = row_group.metadata().column(source.leaf).column_path();
            // The general path makes a nested field optional, and ignores the nulls of deleted rows.
            if column.parts().len() > 1 || row_group.file().deleted_rows.is_some() {
                return Err(Stop::Declined);
            }
            let cause = format!("column {column} has nulls, which the table forbids");
            return Err(Error::damaged(cause).into());
        }
        match source.values {
            ValueSource::Missing { deepest_repetition } => {
                levels.drop_deeper_than(deepest_repetition);
                levels.fit_repetitions_to(self.depth);
                Ok(Page::without_values(levels))
            }
            ValueSource::Stored(_) if stored.present == 0 => Ok(Page::without_values(levels)),
            ValueSource::Stored(conversion) => {
                let encoding = header.encoding.ok_or(Stop::Declined)?;
                let values =
                    PageValues::decode(encoding, stored.values, stored.present, conversion);
                Ok(Page {
                    levels,
                    values: values.ok_or(Stop::Declined)?,
                    present: stored.present,
                })
            }
        }
    }

    fn take_page(&mut self, mut page: Page, cursor: &mut Cursor) -> Result<(), Stop> {
        let file = cursor.row_group.file();
        let rows = cursor.next_row..cursor.next_row + page.levels.rows() as u64;
        cursor.next_row = rows.end;
        // Such entries would join the last row of the input before.
        if rows.start == cursor.row_group.part.rows.start && !page.levels.starts_a_row() {
            return Err(Stop::Declined);
        }
        if self.role.has_defaults() {
            fill_with_defaults(
                &mut page,
                self.role,
                &file.input,
                rows.start,
                &cursor.dictionary,
            )
            .ok_or(Stop::Declined)?;
        }
        if let Some(deleted) = &file.deleted_rows {
            let layout = ValueLayout {
                level: self.depth.definition,
                width: self.values.width(),
            };
            drop_deleted_rows(&mut page, rows, deleted, layout).ok_or(Stop::Declined)?;
        }
        self.add_to_output(page)
    }

    fn pending_bytes(&self) -> usize {
        self.values.pending_bytes() + self.levels.len() / 4
    }

    fn add_to_output(&mut self, page: Page) -> Result<(), Stop> {
        if page.levels.is_empty() {
            return Ok(());
        }
        let is_full = self.page_rows >= PAGE_ROWS || self.pending_bytes() >= PAGE_BYTES;
        // The page indexes need every page to start a row.
        if is_full && page.levels.starts_a_row() {
            self.end_page()?;
        }
        let rows = page.levels.rows();
        self.rows_seen += rows;
        self.page_rows += rows;
        self.page_present += page.present;
        self.levels.append(&page.levels);
        if page.present > 0 {
            let share = self.share();
            self.values
                .read_page(page.values, page.present, share)
                .ok_or(Stop::Declined)?;
        }
        self.check_size()
    }

    fn check_size(&mut self) -> Result<(), Stop> {
        let dictionary_bytes = self.values.dictionary_bytes() as u64;
        self.claim
            .set(dictionary_bytes + self.writer.packed_bytes());
        if dictionary_bytes > MAX_DICTIONARY_BYTES {
            // In a shorter row group it is smaller, and may be kept.
            self.claim.allowance.spend_all();
        }
        if self.claim.allowance.is_spent() || self.pending_bytes() > MAX_PAGE_BYTES {
            return Err(Stop::Declined);
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), Stop> {
        if !self.levels.continue_real_lists(&self.nesting.lists) {
            return Err(Stop::Declined);
        }
        for shape in self.shape_before.iter_mut().chain(&mut self.shape_after) {
            shape.take_in(&self.levels, self.depth);
        }
        let mut page = Vec::with_capacity(self.pending_bytes() + 64);
        self.levels.write(self.depth, &mut page);
        let share = self.share();
        let (encoding, bounds) = self.values.write_page(&mut page, share);
        if let Some(entries) = self.values.missed_dictionary() {
            self.claim.set(0);
            return Err(Stop::MissedDictionary(entries));
        }
        let facts = PageFacts {
            page_type: PageType::DATA_PAGE,
            rows: std::mem::take(&mut self.page_rows),
            entries: self.levels.len(),
            present: std::mem::take(&mut self.page_present),
            encoding,
            bounds,
        };
        self.writer.add_page(page, facts, &self.levels)?;
        self.levels.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<MergedLeaf, Stop> {
        if !self.levels.is_empty() {
            self.end_page()?;
        }
        let chunk = self.writer.finish(self.values.finish())?;
        self.claim.set(chunk.stored_bytes());
        Ok(MergedLeaf {
            chunk,
            shape_before: self.shape_before.map(Shape::finish),
            shape_after: self.shape_after.map(Shape::finish),
        })
    }
}

fn is_too_large(page: &PageHeader) -> bool {
    let most_bytes = match page.kind {
        PageKind::Dictionary => MAX_DICTIONARY_BYTES as usize,
        _ => MAX_PAGE_BYTES,
    };
    page.values > MAX_PAGE_ENTRIES || page.uncompressed_bytes > most_bytes
}

/// The chunk that holds the values of `leaf`, if the input has one.
fn stored_chunk(row_group: &FetchedRowGroup, leaf: Leaf) -> Option<&ColumnChunkMetaData> {
    let source = row_group.source_of(leaf.column, leaf.position)?;
    let has_values = matches!(source.values, ValueSource::Stored(_));
    has_values.then(|| row_group.metadata().column(source.leaf))
}
