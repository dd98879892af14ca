//! Which partitions a run may touch: `--where`, and those that a job names.

mod condition;
mod filter;

pub use self::condition::check_condition;
pub use self::filter::{Filter, Selection};
