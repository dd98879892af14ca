//! Delta Lake: reading its log, adding a commit to it, and keeping it short.
//! <https://github.com/delta-io/delta/blob/master/PROTOCOL.md>

mod actions;
mod authors;
mod changes;
mod checkpoint;
mod commit;
mod commit_actions;
mod conservation;
mod data_file;
mod deletion_vector;
mod digests;
mod features;
mod format;
mod health;
mod history;
mod indexed;
mod key_ranges;
mod listing;
mod lock;
mod manifests;
mod needs;
mod other_vacuums;
mod output_schema;
mod paths;
mod proof;
mod properties;
mod read;
mod replay;
mod row_changes;
mod schema;
#[cfg(feature = "cross-check")]
mod second_reader;
mod snapshot;
mod snapshot_seam;
mod statistics;
mod vacuum;
mod widening;
mod writers;

#[cfg(test)]
pub use self::{checkpoint::checkpoint_latest, paths::Location, paths::locate};

pub use self::format::{FolderCatalog, has_log_of_its_own};
pub use self::paths::LOG_FOLDER;
#[cfg(feature = "cross-check")]
pub use self::second_reader::Deltalake;
