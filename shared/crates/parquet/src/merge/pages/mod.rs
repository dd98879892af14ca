//! Unpacks an input's pages into levels and values, without its deleted rows.

pub mod codec;
mod deleted;
mod levels;
mod page;
mod read;
mod row_ids;
mod shape;

pub use self::codec::{Effort, compress};
pub use self::deleted::{ValueLayout, drop_deleted_rows};
pub use self::levels::{Levels, count_of, depth_of};
pub use self::page::{Page, PageValues};
pub use self::read::{PageReader, StoredPage, corrupt_page};
pub use self::row_ids::fill_with_defaults;
pub use self::shape::Shape;
