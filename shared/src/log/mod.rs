//! The Delta log: reading it, adding a commit to it, and keeping it short.
//! <https://github.com/delta-io/delta/blob/master/PROTOCOL.md>

pub mod actions;
mod checkpoint;
mod cleanup;
mod clock;
mod commit;
mod deletion_vector;
mod digests;
mod discover;
mod features;
mod history;
mod listing;
mod paths;
mod prepared;
mod read;
mod replay;
mod snapshot;
mod statistics;
mod writers;

use std::sync::Arc;

pub use self::checkpoint::Detail;
pub use self::checkpoint::checkpoint_long_tail;
#[cfg(test)]
pub use self::checkpoint::write_checkpoint;
pub use self::cleanup::{LogReport, keep_up};
pub use self::commit::{Committer, Operation, Swap};
pub use self::digests::Digests;
pub use self::discover::{Found, Reach, Search, Visit};
pub use self::features::{CLUSTERING_DOMAIN, Features};
pub use self::history::History;
pub use self::listing::{LogListing, commit_version, table_of_commit};
pub use self::paths::{Location, is_relative, normalize};
pub use self::prepared::Prepared;
pub use self::read::{LogFile, read_commits};
pub use self::replay::Entry;
pub use self::snapshot::{Snapshot, TableState};
pub use self::statistics::{collect_bounded_columns, statistics_json};
pub use self::writers::{SETTLING_TIME, refuse_dynamodb_log_store, time_to_settle};
use crate::error::Result;
use crate::host::{Host, SystemHost};
use crate::storage::{Folder, Store};

pub const LOG_FOLDER: &str = "_delta_log/";

/// A Delta table in a local folder or on S3.
#[derive(Clone)]
pub struct Table {
    pub(crate) root: Folder,
    /// The prefix outside which no path in the log is followed.
    pub(crate) scope: String,
    pub(crate) host: Arc<dyn Host>,
    /// Where commits are read from when only their paths matter.
    pub(crate) digests: Option<Arc<Digests>>,
}

impl Table {
    /// Points at a folder, a `file://` URL or an `s3://` URL. S3 is configured by the usual `AWS_*` variables and
    /// profiles. The log is not read until an operation needs it.
    pub async fn open(location: &str) -> Result<Self> {
        Ok(Self {
            root: Folder::open(location).await?,
            scope: String::new(),
            host: Arc::new(SystemHost),
            digests: None,
        })
    }

    /// The table's absolute path or `s3://` URL.
    pub fn url(&self) -> String {
        self.root.url()
    }

    pub(crate) fn store(&self) -> &(dyn Store + 'static) {
        &*self.root.store
    }

    pub(crate) fn log_key(&self, name: &str) -> String {
        format!("{}{LOG_FOLDER}{name}", self.root.prefix)
    }
}
