//! The DynamoDB lock of Spark's `S3DynamoDBLogStore`, and of delta-rs up to its Python release 1.6.0.
//!
//! Such a writer *claims* a version in a lock table, and then copies its commit into the log without
//! a condition. So a commit that we make beside the lock can be overwritten, or overwrite theirs.

mod protocol;
mod signs;
mod spelling;
mod temp_files;

use std::time::Duration;

pub use self::protocol::Lock;
pub use self::signs::{ForeignCommit, refuse_undeclared_lock};
pub use self::temp_files::expired_temp_files;
use self::temp_files::has_temp_file_of_spark;
use super::snapshot::DeltaSnapshot;
use crate::error::{Error, Result};
use crate::host::age;
use crate::settings::Settings;
use crate::table::{Table, WriterCheck};

/// A claim is kept for a day, so a commit this young must still have one.
const SURELY_CLAIMED_FOR: Duration = Duration::from_secs(12 * 3_600);

/// Serves [`Snapshot::check_writers`](crate::table::Snapshot::check_writers).
pub async fn check_writers(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
    dry_run: bool,
) -> Result<WriterCheck> {
    let Some(lock) = Lock::join(table, snapshot, settings).await? else {
        refuse_undeclared_lock(table, snapshot, settings).await?;
        return Ok(WriterCheck::default());
    };
    let newest = lock.newest().await?;
    let claimed = newest.as_ref().map(|(version, _)| *version);
    let mut check = WriterCheck::default();
    check
        .warnings
        .extend(writer_beside_the_lock(table, snapshot, settings, claimed).await?);
    match newest {
        Some((version, claim)) if !claim.is_complete && dry_run => {
            let warning = format!("commit {version} is pending in the lock, and is left out here");
            check.warnings.push(warning);
        }
        Some((version, claim)) => {
            lock.see_through(claim).await?;
            check.is_snapshot_behind = version > snapshot.version;
            if check.is_snapshot_behind {
                lock.require_in_log(version).await?;
            }
        }
        None => {}
    }
    Ok(check)
}

/// A recent commit without a claim shows a writer that uses another lock, or none.
async fn writer_beside_the_lock(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
    newest_claimed: Option<u64>,
) -> Result<Option<String>> {
    let is_unclaimed = |commit: &&ForeignCommit| {
        Some(commit.version) > newest_claimed
            && age(commit.written, table.host.now()) < SURELY_CLAIMED_FOR
    };
    let Some(commit) = snapshot.last_foreign.as_ref().filter(is_unclaimed) else {
        return Ok(None);
    };
    let cause = format!(
        "commit {} has no claim in the lock table {}",
        commit.version, settings.lock.name
    );
    if has_temp_file_of_spark(table, commit.version).await? {
        return Err(
            Error::refused(format!("{cause}, but Spark made it through a lock"))
                .with_remedy("set lock-table and lock-region to Spark's"),
        );
    }
    Ok(Some(format!(
        "{cause}; if its writer uses a lock, set lock-table and lock-region to that one"
    )))
}
