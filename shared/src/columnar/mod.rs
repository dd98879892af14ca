//! Reading Parquet that nobody vouches for. Data files and checkpoints both come through here.

mod conform;
mod density;
mod footer;
mod name_mapping;
mod page_index;
mod pages;
mod private_fields;
pub mod rle;
mod source;
mod survey;
mod thrift;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::conform::{Matching, conform, find_field, lacks};
pub use self::density::densest_row_bytes;
pub use self::footer::{Footer, SchemaCache, chunk_range};
pub use self::name_mapping::{MappedField, are_numbered_in_order};
pub use self::page_index::full_metadata;
pub use self::pages::{PageHeader, PageKind, Pages, split_sized};
pub use self::source::{RemoteFile, Source};
pub use self::survey::{ChunkSurvey, survey_chunk};
use crate::error::{Error, Result};

thread_local!(static CONTAINING: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread would be caught and reported as a damaged file. A program's panic hook can ask, and
/// then keep quiet.
pub fn is_containing_panics() -> bool {
    CONTAINING.get()
}

/// The `parquet` crate panics on some damaged pages. This turns such a panic into an error.
pub fn contain_panics<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_containing = CONTAINING.replace(true);
    let result = catch_unwind(AssertUnwindSafe(decode));
    CONTAINING.set(was_containing);
    result.unwrap_or_else(|_| Err(Error::damaged("its Parquet data cannot be decoded")))
}
