//! Unpacks an input's pages into levels and values, without its deleted rows.

pub mod codec;
mod deleted;
pub mod encodings;
mod levels;
mod page;
mod read;
mod row_ids;
mod shape;

pub use self::deleted::drop_deleted_rows;
pub use self::levels::{Levels, count_of, depth_of};
pub use self::page::{Original, Page, PageValues, ValueLayout};
pub use self::read::{PageReader, StoredPage, corrupt_page};
pub use self::row_ids::fill_with_defaults;
pub use self::shape::{Outline, ShapeCheck, outlines_agree};
