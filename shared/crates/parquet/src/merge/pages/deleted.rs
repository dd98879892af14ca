//! Drops deleted rows from a page's levels and values.

use std::ops::Range;

use roaring::RoaringTreemap;

use super::levels::{Levels, count_of};
use super::page::{Page, ValueLayout};

/// `rows` are the positions in the file of the rows that start in `page`.
pub fn drop_deleted_rows(
    page: &mut Page,
    rows: Range<u64>,
    deleted: &RoaringTreemap,
    layout: ValueLayout,
) -> Option<()> {
    let entries = kept_entries(&page.levels, rows, deleted)?;
    if entries.first() == Some(&(0..page.levels.len())) {
        return Some(());
    }
    if page.present > 0 {
        let values = if page.present == page.levels.len() {
            entries.clone()
        } else {
            values_of(&entries, &page.levels.definitions, layout.level)
        };
        page.values = page.values.keep(layout.width, &values)?;
        page.present = values.iter().map(Range::len).sum();
    }
    page.levels.keep(&entries)
}

fn kept_entries(
    levels: &Levels,
    rows: Range<u64>,
    deleted: &RoaringTreemap,
) -> Option<Vec<Range<usize>>> {
    let row_starts = levels.row_starts();
    let start_of = |row: u64| {
        let row = (row - rows.start) as usize;
        if levels.repetitions.is_empty() {
            return row;
        }
        row_starts.get(row).copied().unwrap_or(levels.len())
    };
    let mut kept = Vec::new();
    let mut next_entry = 0;
    // The first entries may be the end of the last page's last row.
    if !levels.starts_a_row() && deleted.contains(rows.start.checked_sub(1)?) {
        next_entry = start_of(rows.start);
    }
    let mut deleted = deleted.iter();
    deleted.advance_to(rows.start);
    for row in deleted.take_while(|row| *row < rows.end) {
        if next_entry < start_of(row) {
            kept.push(next_entry..start_of(row));
        }
        next_entry = start_of(row + 1);
    }
    kept.push(next_entry..levels.len());
    Some(kept)
}

/// The values that belong to each range of `entries`.
fn values_of(entries: &[Range<usize>], definitions: &[u8], level: u8) -> Vec<Range<usize>> {
    let mut entries_passed = 0;
    let mut values_passed = 0;
    let mut values_before = |entry: usize| {
        values_passed += count_of(level, &definitions[entries_passed..entry]);
        entries_passed = entry;
        values_passed
    };
    entries
        .iter()
        .map(|range| values_before(range.start)..values_before(range.end))
        .collect()
}
