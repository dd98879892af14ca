//! A Delta table's other writers, and the model's own reading of its log.

mod clone;
mod model;
mod writer;

pub use self::model::{DeltaModel, LOG, commit_key};
pub use self::writer::{DAYS, DELTA_RS, LONGEST_STALL, SPARK, info, timed};
