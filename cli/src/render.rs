//! Reports as lines of text.

use std::time::Duration;

use dredger_core::internal::{Checkup, Diagnosis, TableStatus, Visited, duration, size};
use dredger_core::{
    CompactOutcome, CompactReport, Failure, MaintainReport, VacuumOutcome, VacuumReport,
};

const BAR_WIDTH: u64 = 30;

fn problems(failures: &[Failure], omitted: u64, warnings: &[String]) -> Vec<String> {
    let failures = failures
        .iter()
        .map(|failure| format!("  failed: {}: {}", failure.file, failure.error));
    let failures = failures
        .chain((omitted > 0).then(|| format!("  failed: {omitted} more, which are not shown")));
    failures
        .chain(warnings.iter().map(|warning| format!("  note: {warning}")))
        .collect()
}

pub fn compaction(report: &CompactReport) -> Vec<String> {
    let table = &report.table;
    let mut lines = vec![match (report.outcome, report.version) {
        (CompactOutcome::DryRun, _) => format!("Would compact {table} (dry run)"),
        (_, Some(version)) => format!(
            "Compacted {table} in {:.1} s, as version {version}",
            report.seconds
        ),
        (CompactOutcome::NothingToDo, _) => format!("Nothing to do in {table}"),
        _ => format!("Committed nothing to {table}"),
    }];
    let mut row = |is_shown: bool, name: &str, text: String| {
        lines.extend(is_shown.then(|| format!("  {name:<10} {text}")))
    };
    let has_changes = report.files_removed > 0;
    row(
        has_changes,
        "before",
        format!(
            "{} files, {}",
            report.files_before,
            size(report.bytes_before)
        ),
    );
    row(
        has_changes,
        "after",
        format!("{} files, {}", report.files_after, size(report.bytes_after)),
    );
    let removed = report.files_removed;
    let added = report.files_added;
    let partitions = report.partitions;
    row(
        has_changes,
        "rewritten",
        format!(
            "{removed} files ({}) into {added}, in {partitions} partition(s)",
            size(report.bytes_removed)
        ),
    );
    row(
        report.deleted_rows_purged > 0,
        "purged",
        format!("{} deleted rows", report.deleted_rows_purged),
    );
    row(
        report.conflicts > 0,
        "conflicts",
        format!("{} merge(s) lost to another writer", report.conflicts),
    );
    row(
        report.checkpoint.is_some(),
        "checkpoint",
        format!("at version {}", report.checkpoint.unwrap_or_default()),
    );
    let is_cut_short = report.outcome == CompactOutcome::OutOfTime;
    let remaining = match report.files_remaining {
        // Time ran out before the files were counted.
        0 => "the work was not finished in time".to_owned(),
        files => format!("{files} files were not reached in time"),
    };
    row(
        is_cut_short,
        "remaining",
        format!("{remaining}; run it again"),
    );
    if let Some(estimate) = report.estimate.as_ref().filter(|_| has_changes) {
        let seconds = report.estimated_seconds.unwrap_or_default();
        let usd = report.estimated_usd.unwrap_or_default();
        row(
            true,
            "estimate",
            format!(
                "{seconds:.1} s, ${usd:.8} on Lambda, {} of temporary disk",
                size(estimate.temporary_disk_bytes)
            ),
        );
        for it in &estimate.skipping {
            let (before, after) = (100.0 * it.share_before, 100.0 * it.share_after);
            row(
                true,
                "skipping",
                format!(
                    "a point query on {} needs {before:.1}% of the bytes, and would need {after:.1}%",
                    it.column
                ),
            );
        }
        estimate
            .assumptions
            .iter()
            .for_each(|assumption| row(true, "assumes", assumption.clone()));
    }
    lines.extend(problems(
        &report.failures,
        report.failures_omitted,
        &report.warnings,
    ));
    lines
}

/// An empty cursor stands for the start.
fn how_to_carry_on(cursor: &str) -> String {
    if cursor.is_empty() {
        return "run it again".into();
    }
    let quoted = cursor.replace('\'', r"'\''");
    format!("carry on with --resume-from '{quoted}'")
}

pub fn vacuum(report: &VacuumReport, dry_run: bool) -> Vec<String> {
    let verb = if dry_run { "Would delete" } else { "Deleted" };
    let retention = duration(Duration::from_secs(report.retention_seconds));
    // A run that stops before it has read the table does not know the retention.
    let is_retention_known =
        report.retention_seconds > 0 || report.oldest_readable_version.is_some();
    let keeping = if is_retention_known {
        format!(", keeping {retention}")
    } else {
        String::new()
    };
    let files = report.files_deleted;
    let bytes = size(report.bytes_deleted);
    let deleted = &report.deleted;
    let mut lines = vec![format!(
        "{verb} {files} files ({bytes}) from {}{keeping}",
        report.table
    )];
    let kinds = [
        ("removed files", deleted.removed),
        ("deletion vectors", deleted.deletion_vectors),
        ("change data", deleted.change_data),
        ("orphans", deleted.orphans),
    ];
    let kinds = kinds.iter().filter(|(_, amount)| amount.files > 0);
    lines.extend(kinds.map(|(name, amount)| {
        format!(
            "  {name:<17} {} files, {}",
            amount.files,
            size(amount.bytes)
        )
    }));
    lines.extend(
        (report.uploads_aborted > 0)
            .then(|| format!("  {:<17} {}", "stale uploads", report.uploads_aborted)),
    );
    lines.extend(
        report
            .oldest_readable_version
            .map(|version| format!("  the oldest version that can still be read is {version}")),
    );
    if report.foreign_files > 0 {
        let examples = report
            .foreign_examples
            .iter()
            .take(5)
            .cloned()
            .collect::<Vec<_>>()
            .join(", ");
        lines.push(format!(
            "  kept {} files that are not Delta's, such as {examples}",
            report.foreign_files
        ));
    }
    lines.extend(
        report
            .nested_tables
            .iter()
            .map(|table| format!("  kept the nested table {table}")),
    );
    if let Some(cursor) = report
        .cursor
        .as_ref()
        .filter(|_| report.outcome != VacuumOutcome::Done)
    {
        lines.push(format!("  time ran out; {}", how_to_carry_on(cursor)));
    }
    lines.extend(problems(
        &report.failures,
        report.failures_omitted,
        &report.warnings,
    ));
    lines
}

pub fn maintenance(report: &MaintainReport, dry_run: bool) -> Vec<String> {
    let mut lines = [compaction(&report.compact), vacuum(&report.vacuum, dry_run)].concat();
    if let Some(log) = &report.log {
        // A checkpoint that was due may have been refused, or cut short.
        let is_complete = log.warnings.is_empty() && report.vacuum.cursor.is_none();
        let checkpoint = match log.checkpoint {
            Some(version) => format!("checkpoint at version {version}"),
            None if is_complete => "no checkpoint due".to_owned(),
            None => "no checkpoint".to_owned(),
        };
        let verb = if dry_run { "to delete" } else { "deleted" };
        lines.push(format!(
            "Log: {checkpoint}, {} expired files {verb}",
            log.log_files_deleted
        ));
        lines.extend(problems(&[], 0, &log.warnings));
    }
    lines
}

fn headline(diagnosis: &Diagnosis) -> String {
    let Diagnosis {
        table,
        version,
        files,
        bytes,
        partitions,
        ..
    } = diagnosis;
    format!(
        "{table}: version {version}, {files} files, {}, {partitions} partition(s)",
        size(*bytes)
    )
}

fn findings(diagnosis: &Diagnosis) -> Vec<String> {
    let lines = diagnosis.findings.iter().flat_map(|it| {
        [
            format!("  {}: {}", it.code, it.message),
            format!("    remedy: {}", it.remedy),
        ]
    });
    lines
        .chain(diagnosis.findings.is_empty().then(|| "  none".into()))
        .collect()
}

fn diagnosis(diagnosis: &Diagnosis) -> Vec<String> {
    let mut lines = vec![headline(diagnosis)];
    let mut section = |title: &str, rows: Vec<String>| {
        lines.extend(
            (!rows.is_empty())
                .then(|| [vec![String::new(), title.into()], rows].concat())
                .into_iter()
                .flatten(),
        );
    };
    let most = diagnosis
        .histogram
        .iter()
        .map(|bucket| bucket.files)
        .max()
        .unwrap_or(1);
    let bars = diagnosis.histogram.iter().map(|bucket| {
        let bar = "█".repeat((bucket.files * BAR_WIDTH).div_ceil(most) as usize);
        format!(
            "  under {:>8} {:>8}  {bar}",
            size(bucket.below_bytes),
            bucket.files
        )
    });
    section("File sizes", bars.collect());
    let worst = diagnosis
        .worst_partitions
        .iter()
        .filter(|worst| !worst.partition.is_empty());
    section(
        "Worst partitions",
        worst
            .map(|it| {
                format!(
                    "  {:>8} small files, {:>9}  {}",
                    it.small_files,
                    size(it.bytes),
                    it.partition
                )
            })
            .collect(),
    );
    let log = &diagnosis.log;
    let upkeep = vec![
        format!(
            "  {} is reclaimable by vacuum",
            size(diagnosis.reclaimable_bytes)
        ),
        format!(
            "  {} rows are deleted but still stored",
            diagnosis.deleted_rows
        ),
        format!(
            "  {} log files, with {} commits since the last checkpoint",
            log.files, log.commits_since_checkpoint
        ),
    ];
    let shares = diagnosis
        .clustering
        .iter()
        .map(|it| format!("  {:>5.1}%  {}", 100.0 * it.share, it.column));
    section("Bytes that a point query needs", shares.collect());
    section("Upkeep", upkeep);
    let settings = diagnosis
        .settings
        .iter()
        .map(|(name, choice)| format!("  {name:<22} {:<12} {}", choice.value, choice.source));
    section("Settings, and where each came from", settings.collect());
    section("Findings", findings(diagnosis));
    lines
}

pub fn checkup(checkup: &Checkup) -> Vec<String> {
    let summary = |visited: &Visited| match visited {
        Visited::Examined(table) if table.findings.is_empty() => vec![headline(table)],
        Visited::Examined(table) => [vec![headline(table)], findings(table)].concat(),
        Visited::Failed { error, .. } => vec![format!("failed: {error}")],
    };
    match checkup {
        Checkup::Table(table) => diagnosis(table),
        Checkup::Fleet { tables, .. } => tables.iter().flat_map(summary).collect(),
    }
}

pub fn status(tables: &[TableStatus]) -> Vec<String> {
    let describe = |status: &TableStatus| {
        let TableStatus {
            table,
            small_files,
            small_bytes,
            partitions_due,
            ..
        } = status;
        let mut lines = vec![format!(
            "{table}: {small_files} small files ({}), {partitions_due} partition(s) due",
            size(*small_bytes)
        )];
        for (name, record) in [
            ("success", &status.last_success),
            ("refusal", &status.last_refusal),
        ] {
            lines.extend(record.iter().map(|it| {
                format!(
                    "  last {name}, {} {}: {}",
                    it.at.format("%F %T UTC"),
                    it.task,
                    it.detail
                )
            }));
        }
        lines
    };
    let none = tables
        .is_empty()
        .then(|| "The stack has seen no table yet. It will at the next commit or sweep.".into());
    tables.iter().flat_map(describe).chain(none).collect()
}
