//! The fast paths, which move pages and values without building arrays.

mod copy;
mod index;
mod leaf;
mod pages;
mod values;
mod write;

pub use self::copy::{can_copy, copy_column, is_worth_copying};
pub use self::leaf::{Leaf, MergedLeaf, can_merge, merge_leaf, shapes_agree};
