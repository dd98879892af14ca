//! Compaction of one table: plan from a snapshot, rewrite, commit.

mod batcher;
mod bins;
mod classify;
mod clustering;
mod estimate;
mod filter;
mod order;
mod partition_plan;
mod report;
mod rewriting;
mod run;
mod scan;
mod task;

pub use self::classify::{Classifier, is_our_output, why_not_automatic};
pub use self::clustering::{Clustering, FileKeys, Skipping, SkippingForecast};
pub use self::filter::{Selection, split_condition};
pub use self::order::wanted_order;
pub use self::report::{CompactOutcome, CompactReport, Estimate};
pub use self::task::{Compaction, Progress, Trigger};
