//! The fast paths, which move pages and values without building arrays.

mod booleans;
mod codec;
mod column;
mod copy;
mod dictionary;
mod index;
mod merger;
mod read;
pub mod rle;
mod scan;
mod values;
mod write;

pub use self::column::{can_merge, merge_column};
pub use self::copy::{can_copy, copy_column, is_worth_copying};
