//! The fast paths, which move pages and values without building arrays.

mod codec;
mod copy;
mod deleted;
mod dictionary;
mod distinct;
mod index;
mod leaf;
mod levels;
mod merger;
mod page;
mod read;
mod row_ids;
mod scan;
mod shape;
mod values;
mod write;

pub use self::copy::{can_copy, copy_column, is_worth_copying};
pub use self::leaf::{Leaf, MergedLeaf, can_merge, merge_leaf, shapes_agree};
