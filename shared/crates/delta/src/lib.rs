//! Delta Lake: reading its log, adding a commit to it, and keeping it short.
//! <https://github.com/delta-io/delta/blob/master/PROTOCOL.md>

mod checkpoint;
mod commit;
mod format;
mod health;
mod log;
mod manifests;
mod schema;
mod seams;
mod snapshot;
mod vacuum;
mod writers;

pub use self::checkpoint::checkpoint_latest;
pub use self::format::{Delta, has_log_of_its_own};
pub use self::log::{
    DeletionVector, Location, file_identity, is_relative, locate, table_of_commit,
};
