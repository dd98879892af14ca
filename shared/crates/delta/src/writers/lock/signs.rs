//! Finds a lock that the settings do not declare.

use std::time::Duration;

use dredger_base::{Error, Result, Time, age};
use dredger_store::LockPlace;
use dredger_table::{Settings, Table, Writers};

use super::spelling::claims_in_use;
use super::temp_files::{first_temp_files, newest_temp_file_of_delta_rs};
use crate::log::ForeignCommit;
use crate::snapshot::DeltaSnapshot;

/// delta-rs copied its commits in other ways too, long ago, so an old sign says little.
const SIGN_LASTS_FOR: Duration = Duration::from_secs(7 * 86_400);

pub async fn refuse_undeclared_lock(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
) -> Result<()> {
    let capabilities = table.store().capabilities();
    // A local folder may be a mounted bucket, but no other cloud has this lock.
    let is_another_cloud = capabilities.is_remote && capabilities.has_exclusive_commits;
    if settings.writers == Writers::Conditional || is_another_cloud {
        return Ok(());
    }
    let mut sign = sign_of_spark(table).await?;
    if sign.is_none() && capabilities.is_remote {
        sign = sign_of_delta_rs(table, snapshot, settings).await?;
    }
    let Some(sign) = sign else {
        return Ok(());
    };
    let how_to_join = if capabilities.is_remote {
        "to join the lock, set writers=dynamodb, and lock-table and lock-scheme as the writers have them"
    } else {
        "give the bucket's URL, and set writers=dynamodb to join the lock"
    };
    let cause = format!("{sign}, and a change beside a DynamoDB lock can lose a commit");
    Err(Error::refused(cause)
        .with_remedy(how_to_join)
        .with_remedy("or, once every writer uses conditional PUT, set writers=conditional"))
}

async fn sign_of_spark(table: &Table) -> Result<Option<String>> {
    let file = first_temp_files(table).await?.pop();
    Ok(file.map(|file| {
        let path = table.relative(&file.key);
        format!("{path} was left by a writer with a lock, such as Spark's S3DynamoDBLogStore")
    }))
}

async fn sign_of_delta_rs(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
) -> Result<Option<String>> {
    let is_recent = |time: Time| age(time, table.host.now()) < SIGN_LASTS_FOR;
    let last_commit = snapshot.last_by_old_delta_rs.clone();
    if last_commit.is_some()
        && let Some(sign) = claim_in_default_lock(table, snapshot, settings).await
    {
        return Ok(Some(sign));
    }
    let temp_file = newest_temp_file_of_delta_rs(table).await?;
    if let Some(file) = temp_file.filter(|file| is_recent(file.modified)) {
        let path = table.relative(&file.key);
        return Ok(Some(format!(
            "{path} was left by delta-rs, as under its lock"
        )));
    }
    let mut copies = Vec::from_iter(last_commit.filter(|it| it.has_parts));
    if let Some(key) = &table.copied_commit {
        copies.extend(ForeignCommit::read(table, key).await?);
    }
    let is_sign =
        |it: &&ForeignCommit| it.is_by_old_delta_rs && it.is_original && is_recent(it.written);
    Ok(copies.iter().find(is_sign).map(|commit| {
        let version = commit.version;
        format!("delta-rs made commit {version} by copying a file, as under its lock")
    }))
}

/// Most callers may not read that table, and most accounts have none, so a failure shows nothing.
async fn claim_in_default_lock(
    table: &Table,
    snapshot: &DeltaSnapshot,
    settings: &Settings,
) -> Option<String> {
    let place = LockPlace {
        is_a_guess: true,
        ..settings.lock()
    };
    let claims = table.store().lock_table(&place)?;
    let claim = claims_in_use(table, snapshot, &*claims).await.ok()?.pop()?;
    Some(format!(
        "the lock table {} has an item for {}",
        place.name, claim.table_url
    ))
}
