//! Log upkeep: a checkpoint when one is due, and the deletion of log files that no retained version needs.

use std::collections::HashSet;

use chrono::NaiveTime;
use serde::Serialize;

use super::actions::Action;
use super::checkpoint::{Detail, SIDECAR_FOLDER, keep_checkpointed, protected_below, read_part, repair_hint};
use super::listing::{checkpoint_part, file_name, split_version};
use super::{History, Prepared, Snapshot, Table};
use crate::error::{Error, ErrorKind, Result};
use crate::host::{DAY, Time, age};
use crate::settings::parse;
use crate::storage::{KEYS_PER_REQUEST, Listing, Meta};

/// What log upkeep did, or in a dry run would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LogReport {
    /// The version of the checkpoint written, if one was due.
    pub checkpoint: Option<u64>,
    /// Expired commits, checkpoints, checksums and sidecars.
    pub log_files_deleted: u64,
    /// What was left undone, and why.
    pub warnings: Vec<String>,
}

/// Fills in `report` as it goes, so that a run that is cut short still shows what it did.
pub async fn keep_up(table: &Table, prepared: &Prepared, dry_run: bool, report: &mut LogReport) -> Result<()> {
    let Prepared { snapshot, features, settings } = prepared;
    let properties = &snapshot.state.metadata.configuration;
    let now = table.checked_time().await?;
    let protected_below = protected_below(features, properties)?;
    match keep_checkpointed(table, prepared, dry_run, &mut report.checkpoint).await {
        Err(error) if error.kind() == ErrorKind::Refused => report.warnings.push(error.to_string()),
        other => other?,
    }
    if properties.parse("delta.enableExpiredLogCleanup", parse::switch)? == Some(false) {
        return Ok(());
    }

    let retention = properties.parse("delta.logRetentionDuration", parse::duration)?.unwrap_or(DAY * 30);
    let cutoff = (now - retention.max(settings.retain)).date_naive().and_time(NaiveTime::MIN).and_utc();
    let history = History::load(table, snapshot, features).await?;
    let Some(expired) = history.version_at(table, cutoff).await? else { return Ok(()) };
    let Some((&oldest_kept, _)) = history.listing.checkpoints.range(..=expired).next_back() else { return Ok(()) };
    if oldest_kept < protected_below {
        report
            .warnings
            .push(format!("checkpointProtection keeps the whole log until version {protected_below} expires"));
        return Ok(());
    }
    let keys = expired_keys(table, &history, oldest_kept, now).await?;
    if !keys.is_empty() {
        // The checkpoint is about to be the only record of all before it, so it must be readable from end to end.
        history.listing.require(oldest_kept + 1..=snapshot.version)?;
        let base = Snapshot::at(table, &history.listing, oldest_kept, now).await?;
        base.scan(table, Detail::FilesAndTombstones, |_| Ok(())).await?;
        if !dry_run {
            snapshot.confirm(table).await?;
            repair_hint(table, snapshot, &history.listing, oldest_kept).await?;
        }
    }
    for batch in keys.chunks(KEYS_PER_REQUEST).filter(|_| !dry_run) {
        snapshot.confirm(table).await?;
        if let Some(failure) = table.store().delete(batch).await?.first() {
            return Err(Error::transient(format!(
                "cannot delete {}: {}; check the permissions",
                failure.file, failure.error
            )));
        }
    }
    report.log_files_deleted = keys.len() as u64;
    Ok(())
}

/// Commits come first and oldest first, then checkpoints, then their sidecars, so that an interrupted cleanup leaves
/// nothing that points at a deleted file.
async fn expired_keys(table: &Table, history: &History, oldest_kept: u64, now: Time) -> Result<Vec<String>> {
    let children = async |folder| table.store().list_all(Listing::children(table.log_key(folder))).await;
    let is_expired = |file: &&Meta| match split_version(file_name(&file.key)) {
        Some((first, rest)) if rest.ends_with(".compacted.json") => first <= oldest_kept,
        Some((version, rest)) => version < oldest_kept && (rest == ".crc" || checkpoint_part(rest).is_some()),
        None => false,
    };
    let (expired, kept): (Vec<&Meta>, Vec<&Meta>) = history.listing.others.iter().partition(is_expired);
    let commits = history.listing.commits.range(..oldest_kept).map(|(_, commit)| commit);
    let mut keys: Vec<String> = commits.chain(expired).map(|file| file.key.clone()).collect();

    let is_superseded = |file: &Meta| split_version(file_name(&file.key)).is_some_and(|(v, _)| v <= oldest_kept);
    keys.extend(children("_staged_commits/").await?.objects.into_iter().filter(is_superseded).map(|file| file.key));

    let mut sidecars = children(SIDECAR_FOLDER).await?.objects;
    sidecars.retain(|file| age(file.modified, now) > DAY && file.key.ends_with(".parquet"));
    let is_checkpoint =
        |file: &&Meta| split_version(file_name(&file.key)).and_then(|(_, rest)| checkpoint_part(rest)).is_some();
    let mut referenced = HashSet::new();
    for checkpoint in kept.into_iter().filter(is_checkpoint).filter(|_| !sidecars.is_empty()).collect::<Vec<_>>() {
        let collect = |action| {
            if let Action::Sidecar(sidecar) = action {
                referenced.insert(sidecar.file_name());
            }
            Ok(())
        };
        read_part(table, &checkpoint.clone().into(), &Detail::State, collect).await?;
    }
    keys.extend(sidecars.into_iter().map(|file| file.key).filter(|key| !referenced.contains(file_name(key))));
    Ok(keys)
}
