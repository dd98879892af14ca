//! Whether the table is Dredger's to change now, beside mirrors, stale names and other writers.

mod mirrors;
mod neighbours;
mod writers;

pub use self::mirrors::{HasDeltaTable, check_not_a_mirror};
pub use self::neighbours::{Strangers, check_not_stale, judge_neighbours, metadata_folders};
pub use self::writers::{COMMIT_MARK, check_no_branch_waits, commit_mark};
