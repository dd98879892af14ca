//! Changing a table: what a compaction asks of a format, and what all commits share.

mod attempts;
mod guard;
mod replacement;
mod rewritable;

pub use self::attempts::{Attempt, PendingCommit};
pub use self::guard::{OverwriteGuard, WriterCheck, unsettled_commit};
pub use self::replacement::{
    Commit, CommitResult, Fate, FileReplacement, NewFile, Operation, PROBE_SUFFIX, missing_outputs,
    not_conserved,
};
pub use self::rewritable::{OutputFolder, Rewritable};
