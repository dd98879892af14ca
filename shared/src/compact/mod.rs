//! Compaction of one table: plan from a snapshot, rewrite, commit.

mod backlog;
mod batcher;
mod bins;
mod classify;
mod clustering;
mod condition;
mod estimate;
mod filter;
mod order;
mod partition_plan;
mod report;
mod rewriting;
mod run;
mod scan;
mod task;

pub use self::backlog::Backlog;
pub use self::classify::{Classifier, Hindrance, has_fabric_vorder, is_our_output};
pub use self::clustering::{Clustering, FileKeys, Skipping, SkippingForecast};
pub use self::condition::check_condition;
pub use self::filter::Selection;
pub use self::order::wanted_order;
pub use self::report::{CompactOutcome, CompactReport, Estimate};
pub use self::task::{Compaction, Progress, Trigger};
