//! Which rows of a data file the table has deleted.
//!
//! A *position delete file* lists paths and row numbers. A *deletion vector* is a bitmap for one data file, and
//! supersedes those lists. An *equality delete file* lists the values of some columns in the deleted rows.

mod equality;
mod file_deletes;
mod positions;
mod rows;
mod vector;

pub use self::file_deletes::{FileDeletes, ambiguous_path};
pub use self::positions::named_paths;
