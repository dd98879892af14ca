//! Reads one leaf of a row group page by page, and gives each page the levels and the type of the output's leaf.

use std::borrow::Cow;

use dredger_base::Error;
use parquet::basic::Compression;
use parquet::schema::types::ColumnDescriptor;

use super::pages::{
    Levels, Original, Page, PageReader, StoredPage, ValueLayout, codec, corrupt_page, depth_of,
    drop_deleted_rows, fill_with_defaults,
};
use super::stretch::{Bookmark, Stretch};
use super::values::Entries;
use crate::chunk::MAX_DICTIONARY_BYTES;
use crate::fault::Fault;
use crate::raw::{PageHeader, PageKind, Pages, chunk_range, first_page};
use crate::read::FetchedRowGroup;
use crate::shape::{Conversion, LeafSource, OutputSchema, Role, ValueSource};

const NULLS_PER_PAGE: u64 = 20_000;
/// A page is held whole here, so a larger one is left to Arrow, which cuts it up.
const MAX_PAGE_ENTRIES: usize = 1 << 22;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// One leaf of the output.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub column: usize,
    /// Among the leaves of that column.
    pub position: usize,
}

impl Leaf {
    pub fn all_of(column: usize, schema: &OutputSchema) -> impl Iterator<Item = Self> + use<> {
        (0..schema.leaves[column].len()).map(move |position| Self { column, position })
    }

    pub fn all(schema: &OutputSchema) -> impl Iterator<Item = Self> {
        (0..schema.roles.len()).flat_map(|column| Self::all_of(column, schema))
    }

    /// Among all the leaves of the output.
    pub fn number(self, schema: &OutputSchema) -> usize {
        schema.leaves[self.column].start + self.position
    }
}

/// Why the work on a leaf ended early.
pub enum Stop {
    /// Arrow can read more, or will say what is wrong. Or the allowance is spent.
    Declined,
    /// A dictionary would have paid.
    MissedDictionary,
    Failed(Fault),
}

impl<F: Into<Fault>> From<F> for Stop {
    fn from(fault: F) -> Self {
        Self::Failed(fault.into())
    }
}

/// Whatever takes the pages of a leaf. Values come in the working form of `conversion.rs`.
pub trait PageSink {
    /// The indices of the pages that follow are positions among these `count` values.
    fn take_dictionary(
        &mut self,
        data: Cow<[u8]>,
        count: usize,
        entries: Entries,
    ) -> Result<(), Stop>;
    fn take_page(&mut self, page: Page) -> Result<(), Stop>;
}

/// Whether it is worth trying to read the column without Arrow.
pub fn can_read(row_group: &FetchedRowGroup, column: usize, schema: &OutputSchema) -> bool {
    let Some(stored) = &row_group.file().mapping.columns[column] else {
        let field = schema.strict.field(column);
        let has_value = matches!(schema.roles[column], Role::Partition(_))
            || row_group.input().constant_of(field).is_some();
        return !has_value && field.is_nullable();
    };
    let is_readable = |source: &LeafSource| !row_group.surveys[source.leaf].needs_arrow;
    let sources = stored.sources.as_ref();
    sources.is_some_and(|sources| sources.iter().all(is_readable))
}

/// Hands the live rows of `leaf` to `sink`. It takes the `bookmark` of the stretch before, and returns that for the next.
pub fn read_leaf(
    stretch: &Stretch,
    leaf: Leaf,
    schema: &OutputSchema,
    reader: &mut PageReader,
    bookmark: Option<Bookmark>,
    sink: &mut impl PageSink,
) -> Result<Option<Bookmark>, Stop> {
    let row_group = stretch.row_group;
    let mut cursor = Cursor {
        row_group,
        stretch,
        role: schema.roles[leaf.column],
        wanted: &schema.parquet.columns()[leaf.number(schema)],
        next_row: row_group.part.rows.start,
        dictionary: Vec::new(),
        sink,
    };
    // The dictionary of the input before must not serve a chunk that has lost its own.
    cursor
        .sink
        .take_dictionary(Cow::default(), 0, Entries::All)?;
    match row_group.source_of(leaf.column, leaf.position) {
        Some(source) => cursor.read_stored(source, reader, bookmark),
        None => cursor.read_nulls().map(|()| None),
    }
}

/// The same for a chunk that this process wrote, whose pages need no translation and have no limits.
pub fn read_own_chunk(
    bytes: &[u8],
    leaf: &ColumnDescriptor,
    codec: Compression,
    sink: &mut impl PageSink,
) -> Result<(), Stop> {
    let conversion = Conversion::of_output(leaf);
    let mut reader = PageReader::default();
    for page in Pages(bytes) {
        let (header, body) = page?;
        let stored = reader
            .read(leaf, codec, &header, body)
            .ok_or(Stop::Declined)?;
        if header.kind == PageKind::Dictionary {
            let data = conversion.apply(stored.values, stored.present);
            sink.take_dictionary(data.ok_or(Stop::Declined)?, stored.present, Entries::All)?;
        } else {
            let page = stored.decode(&header, leaf, conversion);
            sink.take_page(page.ok_or(Stop::Declined)?)?;
        }
    }
    Ok(())
}

/// How far the reading of one row group's leaf has come.
struct Cursor<'a, S> {
    row_group: &'a FetchedRowGroup,
    stretch: &'a Stretch<'a>,
    role: Role,
    wanted: &'a ColumnDescriptor,
    /// The position in the file of the next row to start.
    next_row: u64,
    /// Kept only for a column that has defaults.
    dictionary: Vec<u8>,
    sink: &'a mut S,
}

impl<S: PageSink> Cursor<'_, S> {
    fn read_stored(
        &mut self,
        source: &LeafSource,
        reader: &mut PageReader,
        mut bookmark: Option<Bookmark>,
    ) -> Result<Option<Bookmark>, Stop> {
        let row_group = self.row_group;
        let blame = |error: Error| row_group.input().blame(error);
        let chunk = row_group.metadata().column(source.leaf);
        let codec = chunk.compression();
        let corrupt = || Stop::from(blame(corrupt_page(chunk.column_descr())));
        let range = chunk_range(chunk).map_err(blame)?;
        let mut offset = range.start;
        while offset < range.end {
            let bytes = first_page(&row_group.source, offset..range.end).map_err(blame)?;
            let (header, body) = Pages(&bytes).read().map_err(blame)?;
            let here = Bookmark {
                offset,
                row: self.next_row,
            };
            offset += (header.header_bytes + body.len()) as u64;
            if header.kind != PageKind::Dictionary
                && let Some(bookmark) = bookmark.take()
            {
                (offset, self.next_row) = (bookmark.offset, bookmark.row);
                continue;
            }
            if is_too_large(&header) {
                return Err(Stop::Declined);
            }
            let stored = match reader.read(chunk.column_descr(), codec, &header, body) {
                Some(stored) => stored,
                None if codec::has_rare_forms(codec) => return Err(Stop::Declined),
                None => return Err(corrupt()),
            };
            if header.kind != PageKind::Dictionary {
                let mut page = self.translate(stored, &header, source)?;
                if self.is_unchanged(source) {
                    page.original = Original::of(&header, body, codec);
                }
                self.hand_on(page)?;
            } else if here.offset == range.start {
                self.read_dictionary(&stored, source)?;
            } else {
                return Err(corrupt());
            }
            if self.next_row > row_group.part.rows.end {
                break;
            } else if self.next_row > self.stretch.rows.end {
                return Ok(Some(here));
            }
        }
        if self.next_row != row_group.part.rows.end {
            return Err(corrupt());
        }
        Ok(None)
    }

    /// For an input that lacks the whole column.
    fn read_nulls(&mut self) -> Result<(), Stop> {
        self.next_row = self.stretch.rows.start;
        let end = self.stretch.rows.end;
        while self.next_row < end {
            let rows = NULLS_PER_PAGE.min(end - self.next_row);
            let mut levels = Levels {
                repetitions: Vec::new(),
                definitions: vec![0; rows as usize],
            };
            levels.fit_repetitions_to(depth_of(self.wanted));
            self.hand_on(Page::without_values(levels))?;
        }
        Ok(())
    }

    fn read_dictionary(&mut self, page: &StoredPage, source: &LeafSource) -> Result<(), Stop> {
        let ValueSource::Stored(conversion) = source.values else {
            return Ok(());
        };
        let data = conversion.apply(page.values, page.present);
        let data = data.ok_or(Stop::Declined)?;
        if self.role.has_defaults() {
            self.dictionary = data.into_owned();
            return Ok(());
        }
        let entries = match self.row_group.file().deleted_rows {
            Some(_) => Entries::OnlyUsed,
            None => Entries::All,
        };
        self.sink.take_dictionary(data, page.present, entries)
    }

    /// Whether the stored page is a page of the output's leaf, with exactly the rows that it should have.
    fn is_unchanged(&self, source: &LeafSource) -> bool {
        let stored = self.row_group.metadata().column(source.leaf).column_descr();
        source.values == ValueSource::Stored(Conversion::Same)
            && source.keeps_levels()
            && depth_of(stored) == depth_of(self.wanted)
            && stored.type_length() == self.wanted.type_length()
            && !self.role.has_defaults()
            && self.stretch.unwanted.is_none()
    }

    /// Gives a data page the levels and the type of the output's leaf.
    fn translate<'p>(
        &self,
        mut stored: StoredPage<'p>,
        header: &PageHeader,
        source: &LeafSource,
    ) -> Result<Page<'p>, Stop> {
        let leaf = self.row_group.metadata().column(source.leaf).column_descr();
        if !source.keeps_levels() && stored.levels.translate(&source.definitions).is_none() {
            let column = leaf.path();
            // Through Arrow, a nested field is made optional, and the nulls of deleted rows are ignored.
            if column.parts().len() > 1 || self.row_group.file().deleted_rows.is_some() {
                return Err(Stop::Declined);
            }
            let cause = format!("column {column} has nulls, which the table forbids");
            return Err(self.row_group.input().blame(Error::damaged(cause)).into());
        }
        match source.values {
            ValueSource::Missing { deepest_repetition } => {
                stored.levels.drop_deeper_than(deepest_repetition);
                stored.levels.fit_repetitions_to(depth_of(self.wanted));
                Ok(Page::without_values(stored.levels))
            }
            ValueSource::Stored(conversion) => stored
                .decode(header, leaf, conversion)
                .ok_or(Stop::Declined),
        }
    }

    fn hand_on(&mut self, mut page: Page) -> Result<(), Stop> {
        let file = self.row_group.file();
        let rows = self.next_row..self.next_row + page.levels.rows() as u64;
        self.next_row = rows.end;
        // Such entries would join the last row of the input before.
        if rows.start == self.row_group.part.rows.start && !page.levels.starts_a_row() {
            return Err(Stop::Declined);
        }
        if self.role.has_defaults() {
            fill_with_defaults(
                &mut page,
                self.role,
                &file.input,
                rows.start,
                &self.dictionary,
            )
            .ok_or(Stop::Declined)?;
        }
        if let Some(unwanted) = &self.stretch.unwanted {
            let layout = ValueLayout::of(self.wanted);
            drop_deleted_rows(&mut page, rows, unwanted, layout).ok_or(Stop::Declined)?;
        }
        if page.levels.is_empty() {
            return Ok(());
        }
        self.sink.take_page(page)
    }
}

fn is_too_large(page: &PageHeader) -> bool {
    let most_bytes = match page.kind {
        PageKind::Dictionary => MAX_DICTIONARY_BYTES as usize,
        _ => MAX_PAGE_BYTES,
    };
    page.values > MAX_PAGE_ENTRIES || page.uncompressed_bytes > most_bytes
}
