//! The rows of a row group that are read together: all of them, unless it is too large for the memory.

use std::borrow::Cow;
use std::ops::Range;

use roaring::RoaringTreemap;

use crate::read::FetchedRowGroup;

/// Some consecutive rows. Rows go by their positions in the file.
pub struct Stretch<'a> {
    pub row_group: &'a FetchedRowGroup,
    pub rows: Range<u64>,
    /// The rows to drop from its pages: those that are deleted, and those of other stretches.
    pub unwanted: Option<Cow<'a, RoaringTreemap>>,
}

/// The page of a leaf in which the row after a stretch starts.
#[derive(Clone, Copy)]
pub struct Bookmark {
    pub offset: u64,
    /// The first that starts in it.
    pub row: u64,
}

impl<'a> Stretch<'a> {
    pub fn whole(row_group: &'a FetchedRowGroup) -> Self {
        Self {
            row_group,
            rows: row_group.part.rows.clone(),
            unwanted: row_group.file().deleted_rows.as_ref().map(Cow::Borrowed),
        }
    }

    pub fn new(row_group: &'a FetchedRowGroup, rows: Range<u64>) -> Self {
        let mut unwanted = row_group.file().deleted_rows.clone().unwrap_or_default();
        unwanted.insert_range(row_group.part.rows.start..rows.start);
        unwanted.insert_range(rows.end..row_group.part.rows.end);
        Self {
            row_group,
            rows,
            unwanted: Some(Cow::Owned(unwanted)),
        }
    }

    pub fn live_rows(&self) -> u64 {
        self.row_group.file().live_rows_among(self.rows.clone())
    }
}
