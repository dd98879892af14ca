//! Vacuum of one table. When unsure, it keeps the file.

mod deleter;
mod nested;
mod policy;
mod report;
mod retention;
mod run;
mod search;

pub use self::report::{Amount, Deleted, VacuumOutcome, VacuumReport};
pub use self::retention::retention_period;
pub use self::run::Vacuum;
