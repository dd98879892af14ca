//! A table of any format, and the traits through which the operations work on it.

mod cache;
mod changes;
mod clock;
mod commit;
mod file;
mod format;
mod handle;
mod health;
mod others;
mod prepared;
mod referenced;
mod retention;
mod search;
mod second_reader;
mod snapshot;

pub use self::cache::MetadataCache;
pub use self::changes::{
    Change, ChangeQuery, ChangeVisitor, ChangesRead, CommitSummary, Cursor, OwnCommits,
    RECENT_ROW_CHANGES, RowChange,
};
pub use self::commit::{
    Commit, CommitResult, Fate, FileReplacement, NewFile, Operation, PROBE_SUFFIX, missing_outputs,
    not_conserved, unsettled_commit,
};
pub use self::file::{
    DataFile, FileIdentity, LAYOUT_TAG, Partition, describe_partition, layout_tag, partition_hash,
};
pub use self::format::{Catalog, TableFormat, TableMarker};
pub use self::handle::{Table, TableId};
pub use self::health::{Finding, GRAVE_CODES, Health, LogHealth};
pub use self::others::{Borrower, FileVisitor, NeedsQuery, OtherTables};
pub use self::prepared::Prepared;
pub use self::referenced::{ReferencedFiles, checksummed_key};
pub use self::retention::{
    Appearance, Coverage, Cutoffs, ExpiredFile, FileKind, LogReport, Retention, RetentionRequest,
};
pub use self::search::{Found, Reach, Search, Visit, search_folders};
pub use self::second_reader::{Reading, SecondReader, SeenFile, View, disagreement};
pub use self::snapshot::{
    Definition, EXPORTS, OutputFolder, ScanScope, ScannedFile, Snapshot, WriterCheck,
};
