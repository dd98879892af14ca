//! Brings back what a vacuum deleted, where the store keeps deleted objects.
//!
//! # Why it is safe
//!
//! It only removes the markers that hide an object, so it destroys nothing. It brings back no
//! metadata, so no version of the table changes: a commit of a table that was dropped from the same
//! folder would corrupt this one. Nor does it bring back a file that no vacuum of this table could
//! have deleted, since somebody meant that one to go.

use futures::{StreamExt, stream};
use serde::Serialize;

use super::nested::NestedTables;
use super::policy::{DeletionPolicy, checksummed_key};
use super::retention::cutoffs;
use crate::error::{Error, Failure, Result, Topic};
use crate::host::Time;
use crate::limits::REPORT_LIST_ITEMS;
use crate::settings::Layers;
use crate::settings::parse::Since;
use crate::storage::DeletedObject;
use crate::table::{Appearance, PROBE_SUFFIX, Prepared, Retention, RetentionRequest, Table};

/// What an undelete did, or in a dry run would do.
#[derive(Debug, Default, Serialize)]
pub struct UndeleteReport {
    pub table: String,
    pub since: Time,
    pub dry_run: bool,
    pub files_restored: u64,
    pub bytes_restored: u64,
    /// Their paths under the table.
    pub files: Vec<String>,
    /// Metadata, and files that are not this table's, which were deleted in that time and stay so.
    pub files_left_deleted: u64,
    pub failures: Vec<Failure>,
    pub failures_omitted: u64,
    pub warnings: Vec<String>,
}

pub async fn undelete(table: &Table, since: Since, dry_run: bool) -> Result<UndeleteReport> {
    let mut report = UndeleteReport {
        table: table.url(),
        dry_run,
        ..UndeleteReport::default()
    };
    let objects = find_vacuumed(table, since, &mut report)
        .await
        .map_err(|error| error.about(table.url()))?;
    let restore = async |object: DeletedObject| {
        let is_real = !dry_run && object.size.is_some();
        let result = if is_real {
            table.store().restore(&object).await
        } else {
            Ok(())
        };
        (object, result)
    };
    let mut results = stream::iter(objects)
        .map(restore)
        .buffered(table.store().capabilities().concurrency);
    while let Some((object, result)) = results.next().await {
        report.count(table.relative(&object.key), object.size, result);
    }
    if report.files_restored > 0 {
        let warning = "the next vacuum deletes these files again, unless a RESTORE has made them live; \
                       until then, raise retain or run dredger pause";
        report.warnings.push(warning.into());
    }
    Ok(report)
}

async fn find_vacuumed(
    table: &Table,
    since: Since,
    report: &mut UndeleteReport,
) -> Result<Vec<DeletedObject>> {
    let mut layers = Layers::default();
    // It builds on no commit, so none need settle.
    layers.flags.set("writers", "conditional")?;
    let prepared = match Prepared::load(table, &layers, None).await {
        Err(error) if error.topic() == Some(Topic::NeedsCatalog) => {
            let cause = "undelete does not work on a table of this format, whose expired snapshots would stay gone";
            return Err(Error::refused(cause)
                .with_remedy("restore the versions of its files in the bucket"));
        }
        other => other?,
    };
    let mut objects = table.store().deleted_objects(&table.root.prefix).await?;
    let now = table.checked_time().await?;
    report.since = since.before(now);

    // A nested table that was dropped shows only among the deleted keys.
    let mut dropped = NestedTables::new(table, None);
    for object in &objects {
        dropped.note_listed(&object.key);
    }
    objects.retain(|object| object.deleted >= report.since && !object.key.ends_with(PROBE_SUFFIX));
    let keys: Vec<String> = objects.iter().map(|object| object.key.clone()).collect();
    let mut nested = NestedTables::new(table, None);
    nested.probe(&keys).await?;

    let request = RetentionRequest {
        cutoffs: cutoffs(now, prepared.settings.retain),
        is_lite: false,
        is_automatic: false,
        dry_run: true,
    };
    let retention = prepared
        .snapshot
        .retention(table, &prepared.settings, request)
        .await?;
    let policy = DeletionPolicy::new(table, request.cutoffs);
    objects.retain(|DeletedObject { key, .. }| {
        let is_anothers = nested.holds(key) || dropped.holds(key);
        !is_anothers && !policy.is_metadata(key) && is_of_the_table(key, &*retention)
    });
    report.files_left_deleted = (keys.len() - objects.len()) as u64;
    Ok(objects)
}

fn is_of_the_table(key: &str, retention: &dyn Retention) -> bool {
    let checksummed = checksummed_key(key);
    let key = checksummed.as_deref().unwrap_or(key);
    let files = retention.files();
    let is_mentioned = files.is_needed(key) || files.expired_kind(key).is_some();
    is_mentioned || matches!(retention.appearance(key), Appearance::Like(_))
}

impl UndeleteReport {
    fn count(&mut self, path: &str, size: Option<u64>, result: Result<()>) {
        let problem = match (size, result) {
            (Some(size), Ok(())) => {
                self.files_restored += 1;
                self.bytes_restored = self.bytes_restored.saturating_add(size);
                self.files.push(path.into());
                return;
            }
            (_, Err(error)) => error.to_string(),
            (None, _) => "the bucket keeps no version of it; restore it from a backup".into(),
        };
        if self.failures.len() < REPORT_LIST_ITEMS {
            self.failures.push(Failure::new(path, problem));
        } else {
            self.failures_omitted += 1;
        }
    }
}
