//! One leaf of a block.

use std::ops::Range;
use std::sync::OnceLock;

use parquet::schema::types::ColumnDescPtr;

use super::make_room;
use super::parcel::LeafPages;
use super::presence::Presence;
use super::values::{HeldValues, values_for};
use crate::merge::pages::{Levels, Page, PageValues, count_of, depth_of};
use crate::merge::values::Entries;
use crate::merge::{PageSink, Stop};
use crate::shape::Depth;

/// Rows are gathered into pages of at most this many, and of about these bytes.
const PAGE_ROWS: usize = 4_096;
const PAGE_BYTES: usize = 256 << 10;
/// Values up to this long are not measured one by one.
const SHORT_BYTES: usize = 256;
/// Two levels, and an index.
const BYTES_PER_ENTRY: usize = 6;
/// The writer will not expand more than this from a dictionary.
const MAX_INDEXED_BYTES: usize = 4 << 20;

/// Its entries, in the order in which they came.
pub struct HeldLeaf {
    pub descriptor: ColumnDescPtr,
    depth: Depth,
    entries: usize,
    /// Empty for as long as every entry has a value.
    definitions: Vec<u8>,
    /// Both are empty for a leaf that is in no list.
    repetitions: Vec<u8>,
    row_starts: Vec<u32>,
    presence: OnceLock<Presence>,
    pub values: Box<dyn HeldValues>,
}

impl HeldLeaf {
    pub fn new(descriptor: ColumnDescPtr) -> Self {
        Self {
            depth: depth_of(&descriptor),
            entries: 0,
            definitions: Vec::new(),
            repetitions: Vec::new(),
            row_starts: Vec::new(),
            presence: OnceLock::new(),
            values: values_for(&descriptor),
            descriptor,
        }
    }

    pub fn entries(&self) -> usize {
        self.entries
    }

    pub fn bytes(&self) -> u64 {
        let level_bytes = self.definitions.len() + self.repetitions.len();
        (level_bytes + size_of_val(&self.row_starts[..]) + self.values.bytes()) as u64
    }

    /// Makes room for so many `times` more than it holds.
    pub fn reserve(&mut self, times: f64) {
        make_room(&mut self.definitions, times);
        make_room(&mut self.repetitions, times);
        make_room(&mut self.row_starts, times);
        self.values.reserve(times);
    }

    /// `None` if the values are malformed.
    pub fn append(&mut self, pages: LeafPages) -> Option<()> {
        let levels = &pages.levels;
        let present: usize = pages.values.iter().map(|(_, count)| count).sum();
        if self.has_nulls() || present < levels.len() {
            self.definitions.resize(self.entries, self.depth.definition);
            self.definitions.extend_from_slice(&levels.definitions);
        }
        self.repetitions.extend_from_slice(&levels.repetitions);
        let starts = levels.row_starts().into_iter();
        self.row_starts
            .extend(starts.map(|start| (self.entries + start) as u32));
        self.entries += levels.len();
        self.presence = OnceLock::new();
        self.values
            .append(pages.dictionary, pages.entries, pages.values)
    }

    /// Empty lists count too.
    pub fn has_nulls(&self) -> bool {
        !self.definitions.is_empty()
    }

    fn presence(&self) -> &Presence {
        self.presence
            .get_or_init(|| Presence::new(&self.definitions, self.depth.definition))
    }

    fn entries_of(&self, row: usize) -> Range<usize> {
        if self.depth.repetition == 0 {
            return row..row + 1;
        }
        let end = self
            .row_starts
            .get(row + 1)
            .map_or(self.entries, |it| *it as usize);
        self.row_starts[row] as usize..end
    }

    /// The positions of the values of a row's `entries`.
    fn positions_of(&self, entries: Range<usize>) -> Range<usize> {
        if !self.has_nulls() {
            return entries;
        }
        let first = self.presence().locate(entries.start).0 as usize;
        first..first + count_of(self.depth.definition, &self.definitions[entries])
    }

    /// For a leaf that is in no list.
    pub fn value_of(&self, row: usize) -> Option<&[u8]> {
        let position = self.positions_of(row..row + 1).next()?;
        Some(self.values.get(position))
    }

    /// For a leaf that is in no list: turns an item for each value into one for each row.
    pub fn spread<T: Copy>(&self, of_values: Vec<T>, of_null: T) -> Vec<T> {
        if !self.has_nulls() {
            return of_values;
        }
        let mut position = 0;
        let of_row = |level: &u8| {
            let next = of_values.get(position).copied().unwrap_or(of_null);
            let has_value = *level == self.depth.definition;
            position += usize::from(has_value);
            if has_value { next } else { of_null }
        };
        self.definitions.iter().map(of_row).collect()
    }

    /// Whether some rows may be far larger than others.
    pub fn is_uneven(&self) -> bool {
        self.depth.repetition > 0 || self.values.longest() > SHORT_BYTES
    }

    /// About what a row takes in a plain page.
    pub fn plain_bytes(&self, row: usize) -> usize {
        let entries = self.entries_of(row);
        let longest = self.values.longest();
        if longest <= SHORT_BYTES {
            return entries.len() * (1 + longest);
        }
        let positions = self.positions_of(entries.clone());
        entries.len()
            + positions
                .map(|it| 4 + self.values.get(it).len())
                .sum::<usize>()
    }

    /// About what a row takes here, beside any dictionary.
    pub fn held_bytes(&self, row: usize) -> usize {
        let entries = self.entries_of(row).len();
        match self.values.dictionary() {
            Some(_) => entries * BYTES_PER_ENTRY,
            None => entries * BYTES_PER_ENTRY + self.plain_bytes(row),
        }
    }

    /// For a leaf that is in no list.
    pub fn copy(&self, rows: &[u32]) -> LeafPages {
        let (levels, positions) = self.gather_flat_levels(rows);
        let mut pages = LeafPages::default();
        pages.add(Page {
            levels,
            values: PageValues::Plain(self.values.gather_plain(&positions).into()),
            present: positions.len(),
            original: None,
        });
        pages
    }

    /// For a leaf that is in no list: a page of `values`, as [`Self::value_of`] gives them.
    pub fn page_of(&self, values: &[Option<Vec<u8>>]) -> LeafPages {
        let level = |value: &Option<_>| value.as_ref().map_or(0, |_| self.depth.definition);
        let present: Vec<&[u8]> = values.iter().flatten().map(Vec::as_slice).collect();
        let mut pages = LeafPages::default();
        pages.add(Page {
            levels: Levels {
                repetitions: Vec::new(),
                definitions: values.iter().map(level).collect(),
            },
            values: PageValues::Plain(self.values.plain_of(&present).into()),
            present: present.len(),
            original: None,
        });
        pages
    }

    /// Hands `rows` to `sink`, in that order.
    pub fn send(&self, mut rows: &[u32], sink: &mut impl PageSink) -> Result<(), Stop> {
        if let Some((data, entries)) = self.values.dictionary() {
            sink.take_dictionary(data.into(), entries, Entries::OnlyUsed)?;
        }
        while !rows.is_empty() {
            let (count, bytes) = self.next_page_size(rows);
            let (levels, positions) = match self.depth.repetition {
                0 => self.gather_flat_levels(&rows[..count]),
                _ => self.gather_list_levels(&rows[..count]),
            };
            sink.take_page(Page {
                levels,
                values: match bytes {
                    ..=MAX_INDEXED_BYTES => self.values.gather(&positions),
                    _ => PageValues::Plain(self.values.gather_plain(&positions).into()),
                },
                present: positions.len(),
                original: None,
            })?;
            rows = &rows[count..];
        }
        Ok(())
    }

    /// How many of `rows` go into the next page, and about its size.
    fn next_page_size(&self, rows: &[u32]) -> (usize, usize) {
        let most = rows.len().min(PAGE_ROWS);
        if !self.is_uneven() {
            return (most, most * self.values.longest());
        }
        let mut count = 0;
        let mut bytes = 0;
        while count < most && bytes < PAGE_BYTES {
            bytes += self.plain_bytes(rows[count] as usize);
            count += 1;
        }
        (count, bytes)
    }

    /// With the positions of the values.
    fn gather_flat_levels(&self, rows: &[u32]) -> (Levels, Vec<u32>) {
        let mut levels = Levels::default();
        if !self.has_nulls() {
            levels.definitions = vec![self.depth.definition; rows.len()];
            return (levels, rows.to_vec());
        }
        levels.definitions = rows
            .iter()
            .map(|row| self.definitions[*row as usize])
            .collect();
        let presence = self.presence();
        let mut positions = vec![0; rows.len()];
        let mut count = 0;
        // Writing every row's position avoids a branch that the processor could not predict.
        for row in rows {
            let (position, has_value) = presence.locate(*row as usize);
            positions[count] = position;
            count += usize::from(has_value);
        }
        positions.truncate(count);
        (levels, positions)
    }

    fn gather_list_levels(&self, rows: &[u32]) -> (Levels, Vec<u32>) {
        let mut levels = Levels::default();
        let mut positions = Vec::new();
        for row in rows {
            let entries = self.entries_of(*row as usize);
            levels
                .repetitions
                .extend_from_slice(&self.repetitions[entries.clone()]);
            if self.has_nulls() {
                levels
                    .definitions
                    .extend_from_slice(&self.definitions[entries.clone()]);
            }
            positions.extend(self.positions_of(entries).map(|it| it as u32));
        }
        levels
            .definitions
            .resize(levels.repetitions.len(), self.depth.definition);
        (levels, positions)
    }
}
