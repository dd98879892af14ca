//! The count of what each partition has waiting, and the jobs that follow from it.

mod counting;
mod record;

mod schedule;
mod turns;

pub use self::counting::{CatchUp, Rebuilt};
pub use self::record::{Ledger, PartitionRecord};
pub use self::schedule::{Decision, Means, Occasion, decide, earliest, reason_for_job};
pub use self::turns::{Turn, Turns};
