//! The way in to the tables under a folder.

use futures::stream::BoxStream;

use super::walk::{Search, Visit};
use crate::open_table::OpenTable;

/// Knows which tables there are.
pub trait Catalog: Send + Sync {
    /// Finds the tables, one step at a time.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxStream<'a, Visit>;

    /// The table at `prefix`, which is not read until an operation needs it.
    fn open(&self, prefix: &str) -> OpenTable;

    /// The prefix of the table that has changed, if a new object at `key` means that one has.
    fn table_changed_by<'a>(&self, key: &'a str) -> Option<&'a str>;
}
