//! Symlink manifests: lists of a table's files, for engines such as Athena that do not read the log.
//!
//! There is one for each partition. `GENERATE` writes them without leaving a trace in the log, so
//! they can be of any age, and their readers fail if a file that they name is gone. Where the table
//! has `MANIFESTS_PROPERTY`, each writer must bring them up to date after its commit.

mod names;
mod read;
mod refresh;

pub use self::read::{keep_named_files, list_manifests, read_manifests};
pub use self::refresh::refresh_manifests;
