//! The operations on one table, each written once against the traits of `dredger-table`. No format is linked here.

mod compact;
mod doctor;
mod maintain;
mod vacuum;

pub use self::compact::{
    Backlog, Classifier, Clustering, CompactOutcome, CompactReport, Compaction, Estimate, FileKeys,
    Hindrance, Selection, Skipping, Trigger, check_condition, has_fabric_vorder, is_our_output,
    wanted_order,
};
pub use self::doctor::{Checkup, Diagnosis, SizeBucket, Visited, examine, rank};
pub use self::maintain::{Maintain, MaintainReport, Options};
pub use self::vacuum::{
    Amount, Deleted, UndeleteReport, Vacuum, VacuumOutcome, VacuumReport, undelete,
};
