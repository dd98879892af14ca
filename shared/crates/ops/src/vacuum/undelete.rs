//! Brings back what a vacuum deleted, where the store keeps deleted objects.
//!
//! # Why it is safe
//!
//! It only removes the markers that hide an object, so it destroys nothing. The table's format chooses
//! the files. It brings back none that would change a version of the table, nor one that no vacuum
//! of this table could have deleted, since somebody meant that one to go.

use std::collections::HashSet;

use dredger_base::{Failure, REPORT_LIST_ITEMS, Result, Time, Topic, Warning, WarningCode};
use dredger_store::DeletedObject;
use dredger_table::{OpenTable, PROBE_SUFFIX, Since};
use futures::{StreamExt, stream};
use serde::Serialize;

use super::nested::NestedTables;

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
    #[serde(flatten, serialize_with = "Warning::as_two_lists")]
    pub warnings: Vec<Warning>,
}

pub async fn undelete(table: &OpenTable, since: Since, dry_run: bool) -> Result<UndeleteReport> {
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
        let warning = "the next vacuum deletes these files again, unless a restore or a rollback has made them live; \
                       until then, raise retain or run dredger pause";
        report
            .warnings
            .push(Warning::new(WarningCode::DeletedAgain, warning));
    }
    Ok(report)
}

async fn find_vacuumed(
    table: &OpenTable,
    since: Since,
    report: &mut UndeleteReport,
) -> Result<Vec<DeletedObject>> {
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

    let mut own = keys.clone();
    own.retain(|key| !nested.holds(key) && !dropped.holds(key));
    let restorable = match table.format.restorable(table, own.clone()).await {
        // The files' names decide, so its catalog is not needed.
        Err(error) if error.topic() == Some(Topic::NeedsCatalog) => {
            let table = table.all_formats.without_a_catalog(table);
            table.format.restorable(&table, own).await?
        }
        other => other?,
    };
    let restorable: HashSet<String> = restorable.into_iter().collect();
    objects.retain(|object| restorable.contains(&object.key));
    report.files_left_deleted = (keys.len() - objects.len()) as u64;
    Ok(objects)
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
