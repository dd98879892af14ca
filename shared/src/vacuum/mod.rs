//! Vacuum of one table. When unsure, it keeps the file.

mod census;
mod evidence;
mod nested;
mod progress;
mod report;
mod retention;
mod rounds;
mod search;
mod verdict;

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use self::evidence::Evidence;
use self::nested::NestedTables;
use crate::limits::REPORT_LIST_ITEMS;

pub use self::report::{Amount, Deleted, VacuumOutcome, VacuumReport};
pub use self::retention::retention;
use self::rounds::Deleter;
use self::search::{delete_from_listing, delete_from_log};
use self::verdict::Judge;
use crate::error::{ErrorKind, Failure, Result};
use crate::host::{DAY, Deadline, Time};
use crate::log::{LogReport, Prepared, Table, keep_up};
use crate::settings::Layers;
use crate::storage::Folder;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Removed,
    DeletionVector,
    ChangeData,
    Orphan,
}

struct Doomed {
    key: String,
    size: u64,
    kind: Kind,
    /// Whether the log says that it was removed.
    is_tracked: bool,
}

#[derive(Default)]
pub struct Vacuum {
    pub layers: Layers,
    pub lite: bool,
    pub dry_run: bool,
    pub is_automatic: bool,
    pub with_log_upkeep: bool,
    pub deadline: Deadline,
    /// The last key dealt with, relative to the table.
    pub cursor: Option<String>,
    /// Where to record the keys before deleting them.
    pub journal: Option<Folder>,
}

impl Vacuum {
    pub async fn run(&self, table: &Table) -> Result<VacuumReport> {
        let clock = Instant::now();
        let mut report = VacuumReport { table: table.url(), cursor: self.cursor.clone(), ..VacuumReport::default() };
        let deadline = self.deadline.holding_back(0.05, Duration::from_secs(2));
        let is_finished = match deadline.bound(self.work(table, &mut report, deadline)).await {
            Err(error) if error.kind() != ErrorKind::OutOfTime => return Err(error.about(table.url())),
            result => result.unwrap_or(false),
        };
        report.cursor = (!is_finished).then(|| report.cursor.take().unwrap_or_default());
        if report.cursor.as_deref() == Some(self.cursor.as_deref().unwrap_or_default()) {
            report.warnings.push("time ran out before any file was dealt with; allow more time".into());
        }
        report.seconds = clock.elapsed().as_secs_f64();
        report.outcome = match () {
            () if !report.failures.is_empty() => VacuumOutcome::Failed,
            () if !is_finished => VacuumOutcome::OutOfTime,
            () if self.dry_run => VacuumOutcome::DryRun,
            () => VacuumOutcome::Done,
        };
        Ok(report)
    }

    /// Returns whether it finished.
    async fn work(&self, table: &Table, report: &mut VacuumReport, deadline: Deadline) -> Result<bool> {
        let prepared = Prepared::load(table, &self.layers, None).await?;
        if self.is_automatic && !prepared.settings.enabled {
            report.warnings.push("automatic work is turned off by enabled".into());
            return Ok(true);
        }
        let (now, retention) = (table.checked_time().await?, retention(&prepared, self.is_automatic)?);
        // A writer may take hours to commit what it has uploaded, whatever the retention.
        let (cutoff, untracked_cutoff) = (now - retention, now - retention.max(DAY));
        report.retention_seconds = retention.as_secs();
        let evidence = Evidence::gather(table, &prepared, cutoff, untracked_cutoff, self.lite).await?;
        report.oldest_readable_version = Some(evidence.oldest_readable);

        let judge = Judge::new(&table.root.prefix, &prepared, cutoff, untracked_cutoff);
        let after = self.cursor.as_ref().filter(|cursor| !cursor.is_empty()).map(|cursor| table.root.key(cursor));
        let nested = NestedTables::starting_after(after.as_deref());
        let mut deleter = Deleter {
            table,
            task: self,
            prepared: prepared.clone(),
            evidence,
            nested,
            are_live_files_present: None,
            report,
        };
        let last_round = deadline.holding_back(0.4, Duration::from_secs(30));
        let is_finished = match deleter.evidence.expired_files.take() {
            Some(files) => delete_from_log(&mut deleter, files, &judge, after, last_round).await?,
            None => delete_from_listing(&mut deleter, &judge, after, last_round).await?,
        };
        let relative = |prefix: &String| prefix[table.root.prefix.len()..].trim_end_matches('/').to_owned();
        deleter.report.nested_tables = deleter.nested.found.iter().take(REPORT_LIST_ITEMS).map(relative).collect();
        if !self.dry_run && deleter.report.failures.is_empty() {
            self.record_progress(&deleter, is_finished).await?;
        }
        if is_finished {
            self.finish(table, &prepared, untracked_cutoff, report).await?;
        }
        Ok(is_finished)
    }

    async fn record_progress(&self, deleter: &Deleter<'_>, is_finished: bool) -> Result<()> {
        let (table, snapshot) = (deleter.table, &deleter.prepared.snapshot);
        let mut covered = deleter.evidence.expired_through;
        if let Some(cursor) = self.cursor.as_ref().filter(|cursor| !cursor.is_empty()) {
            covered = covered.min(progress::covered_before(table, cursor).await?);
        }
        let Some(through) = covered.filter(|_| covered > deleter.evidence.last_vacuumed) else { return Ok(()) };
        if is_finished {
            return progress::record_end(table, snapshot, through).await;
        }
        progress::hand_over(table, snapshot, deleter.report.cursor.clone().unwrap_or_default(), through).await
    }

    async fn finish(
        &self,
        table: &Table,
        prepared: &Prepared,
        untracked_cutoff: Time,
        report: &mut VacuumReport,
    ) -> Result<()> {
        let (store, root) = (table.store(), &table.root.prefix);
        let uploads = if self.lite { Ok(Vec::new()) } else { store.unfinished_uploads(root).await };
        report.warnings.extend(uploads.as_ref().err().map(ToString::to_string));
        for upload in uploads.iter().flatten().filter(|upload| upload.started <= untracked_cutoff) {
            match if self.dry_run { Ok(()) } else { store.abort_upload(upload).await } {
                Ok(()) => report.uploads_aborted += 1,
                Err(error) => report.fail(Failure::new(&upload.key, error)),
            }
        }
        // Advice only, so a role that may not ask is no failure.
        if report.files_deleted > 0 && store.keeps_deleted_objects(root).await.unwrap_or(false) {
            let advice =
                "the bucket is versioned, so deleting frees nothing until a lifecycle rule expires noncurrent versions";
            report.warnings.push(advice.into());
        }
        if self.with_log_upkeep && prepared.settings.log_upkeep {
            let mut prepared = prepared.clone();
            prepared.settings.retain = Duration::from_secs(report.retention_seconds);
            keep_up(table, &prepared, self.dry_run, report.log.insert(LogReport::default())).await?;
        }
        Ok(())
    }
}
