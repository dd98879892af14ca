//! Gathers a leaf's values by their type, with or without a dictionary.

mod dictionary;
mod distinct;
mod merger;
mod scan;
mod types;

pub use self::dictionary::{Expected, merger_for};
pub use self::merger::{Bounds, Entries, MergedValues, ValueMerger};
pub use self::scan::{BoundsScanner, scanner_for};
