//! Compaction of one table: plan from a snapshot, rewrite, commit.

mod batcher;
mod estimate;
mod freed_memory;
mod plan;
mod report;
mod rewriting;
mod run;
mod select;
mod task;

pub use self::plan::{
    Backlog, Classifier, Clustering, FileKeys, Hindrance, Skipping, SkippingForecast,
    has_fabric_vorder, is_our_output, wanted_order,
};
pub use self::report::{CompactOutcome, CompactReport, Estimate};
pub use self::select::{Selection, check_condition};
pub use self::task::{Compaction, Progress, Trigger};
