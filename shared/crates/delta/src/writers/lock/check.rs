//! Looks at the lock before any work, and finishes a commit that a writer has left half made.

use std::time::Duration;

use dredger_base::{Error, Result, Warning, WarningCode, age};
use dredger_table::{Settings, Table, WriterCheck};

use super::protocol::{FinishedBy, Lock};
use super::signs::refuse_undeclared_lock;
use super::temp_files::has_temp_file_of_spark;
use crate::log::ForeignCommit;
use crate::snapshot::DeltaSnapshot;

/// A claim is kept for a day, so a commit this young must still have one.
const SURELY_CLAIMED_FOR: Duration = Duration::from_secs(23 * 3_600);

/// Serves `OverwriteGuard::check_writers`.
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
    let mut check = WriterCheck::default();
    let last_foreign = snapshot.last_foreign.as_ref();
    let version_to_check = last_foreign.map_or(snapshot.version, |commit| commit.version);
    let is_claimed = if dry_run {
        newest
            .as_ref()
            .is_some_and(|(version, _)| *version >= version_to_check)
    } else {
        // A dry run may lack this right. A real run that lacks it finds out here, before any work.
        lock.has_claim(version_to_check).await?
    };
    if let Some(commit) = last_foreign.filter(|_| !is_claimed) {
        let message = judge_unclaimed(table, settings, commit).await?;
        check
            .warnings
            .extend(message.map(|it| Warning::new(WarningCode::UnclaimedCommit, it)));
    }

    let Some((version, claim)) = newest else {
        return Ok(check);
    };
    if !claim.is_complete && dry_run {
        let warning = format!("commit {version} is pending in the lock, and is left out here");
        check
            .warnings
            .push(Warning::new(WarningCode::PendingCommit, warning));
        return Ok(check);
    }
    if lock.see_through(claim).await? == FinishedBy::Recovery {
        let warning =
            format!("commit {version} had been left pending in the lock, and was recovered");
        check
            .warnings
            .push(Warning::new(WarningCode::PendingCommit, warning));
    }
    check.is_snapshot_behind = version > snapshot.version;
    if check.is_snapshot_behind {
        lock.require_in_log(version).await?;
    }
    Ok(check)
}

/// A recent commit without a claim shows a writer that uses another lock, or none. Returns a warning, or refuses a
/// writer that could have a lock.
async fn judge_unclaimed(
    table: &Table,
    settings: &Settings,
    commit: &ForeignCommit,
) -> Result<Option<String>> {
    if age(commit.written, table.host.now()) > SURELY_CLAIMED_FOR {
        return Ok(None);
    }
    let cause = format!(
        "commit {} has no claim in the lock table {}",
        commit.version, settings.lock_table
    );
    if commit.is_by_old_delta_rs || has_temp_file_of_spark(table, commit.version).await? {
        return Err(
            Error::refused(format!("{cause}, and its writer may use another lock"))
                .with_remedy("set lock-table, lock-region and lock-scheme as that writer has them")
                .with_remedy("or, if it uses conditional PUT, set writers=conditional"),
        );
    }
    Ok(Some(format!(
        "{cause}; if its writer uses a lock, set lock-table and lock-region to that one"
    )))
}
