//! Gathers a leaf's values by their type, with or without a dictionary.

mod dictionary;
mod distinct;
mod interner;
mod merger;
mod scan;
pub mod types;

pub use self::dictionary::merger_for;
pub use self::interner::Interner;
pub use self::merger::{Bounds, Entries, MergedValues, ValueMerger};
pub use self::scan::{BoundsScanner, scanner_for};
pub(crate) use self::types::with_physical_type;
pub use self::types::{List, Physical};
