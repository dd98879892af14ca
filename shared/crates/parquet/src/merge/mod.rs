//! Moves pages and values from the inputs' leaves to the output's, without building arrays.

mod compress;
mod copy;
mod index;
mod leaf_reader;
mod leaf_writer;
pub mod pages;
mod plan;
mod stretch;
mod transcode;
pub mod values;
mod write;

pub use self::copy::{can_copy, copy_column, is_worth_copying};
pub use self::leaf_reader::{Leaf, PageSink, Stop, can_read, read_leaf, read_own_chunk};
pub use self::leaf_writer::{LeafWriter, WrittenLeaf, write_leaves};
pub use self::plan::{DictionaryUse, LeafPlan};
pub use self::stretch::{Bookmark, Stretch};
pub use self::transcode::transcode;
