//! Compaction, vacuum and log upkeep for Delta Lake and Iceberg tables, in local folders and on S3, Azure, OneLake and
//! GCS.
//!
//! Open a [`Table`], by itself or through an [`Estate`] that knows its catalog and its neighbours. Then call
//! [`Table::compact`], [`Table::vacuum`] or [`Table::maintain`] inside a Tokio runtime:
//!
//! ```no_run
#![doc = include_str!("../examples/compact.rs")]
//! ```

// Each group uses only the groups below it. `tests/layering.rs` holds them to that.
mod pipeline;

mod api;
mod doctor;

mod compact;
mod estate;
mod vacuum;

mod formats;

mod table;

mod rewrite;

mod columnar;
mod plan;

mod schema;

mod settings;

mod storage;

mod host;

mod budget;

mod error;
mod limits;
mod text;

#[cfg(test)]
mod tests;

pub use api::{MaintainReport, Options};
pub use compact::{CompactOutcome, CompactReport, Estimate, Skipping};
pub use error::{Error, ErrorKind, Failure, Result};
pub use estate::Estate;
pub use settings::Overrides;
pub use table::{LogReport, Table};
pub use vacuum::{Amount, Deleted, VacuumOutcome, VacuumReport};

/// For Dredger's own binaries. Nothing here is stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::apply_rule;
    pub use crate::columnar::is_containing_panics;
    pub use crate::compact::check_condition;
    pub use crate::doctor::{Checkup, Diagnosis, Doctor, SizeBucket, Visited};
    pub use crate::estate::{Fleet, Member, RuleMatches};
    pub use crate::host::Time;
    pub use crate::pipeline::{
        Console, Figures, Forecast, Function, History, HistoryQuery, JobRecord, Mode, Pipeline,
        RulesFile, StackDescription, Status, TableStatus, Ticket, WatchOptions, Watcher, label,
    };
    pub use crate::settings::{Layers, Rules, SETTINGS, Setting, parse};
    pub use crate::storage::{
        aws_config, check_bucket_name, describe_aws_error, s3_client, split_s3_url,
    };
    pub use crate::table::Finding;
    pub use crate::text::{decode, dollars, duration, plural, printable, size, without_passwords};
    pub use crate::vacuum::{UndeleteReport, undelete};
}
