//! Log lines, and CloudWatch metrics embedded in them.
//! <https://docs.aws.amazon.com/AmazonCloudWatch/latest/monitoring/CloudWatch_Embedded_Metric_Format_Specification.html>

use std::time::Duration;

use aws_lambda_events::sqs::SqsMessage;
use serde::Serialize;
use serde_json::{Value, json};

use super::job::Job;
use super::ledger::Ledger;
use super::{Function, Pipeline};
use crate::compact::CompactReport;
use crate::error::{Error, ErrorKind, Failure};
use crate::host::age;
use crate::log::Table;
use crate::vacuum::VacuumReport;

/// The name that a value has in JSON.
pub fn label(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

fn first_problem(failures: &[Failure], warnings: &[String]) -> Option<String> {
    failures.first().map(|failure| format!("{}: {}", failure.file, failure.error)).or(warnings.first().cloned())
}

/// A job's one line, which is an error if any part of the job failed.
macro_rules! log_job {
    ($report:expr, $($fields:tt)*) => {
        match $report.failures.is_empty() {
            true => tracing::info!($($fields)*, "job"),
            false => tracing::error!($($fields)*, "job"),
        }
    };
}

impl Pipeline {
    fn emit_metrics(&self, table: Option<&Table>, metrics: &[(&str, u64)]) {
        let Some(stack) = &self.metrics else { return };
        let unit = |name: &str| ["Bytes", "Seconds"].into_iter().find(|unit| name.contains(unit)).unwrap_or("Count");
        let definitions: Vec<Value> =
            metrics.iter().map(|(name, _)| json!({"Name": name, "Unit": unit(name)})).collect();
        let directive = json!({"Namespace": "Dredger", "Dimensions": [["Stack"]], "Metrics": definitions});
        let mut line = json!({
            "_aws": {"Timestamp": self.host.now().timestamp_millis(), "CloudWatchMetrics": [directive]},
            "Stack": stack,
            "table": table.map(Table::url),
        });
        metrics.iter().for_each(|(name, value)| line[name] = json!(value));
        println!("{line}");
    }

    fn count_problem(&self, table: Option<&Table>, error: &Error) -> &'static str {
        let is_refusal = table.is_some() && matches!(error.kind(), ErrorKind::Refused | ErrorKind::NotATable);
        self.emit_metrics(table, &[(if is_refusal { "Refusals" } else { "Failures" }, 1)]);
        if is_refusal { "refused" } else { "failed" }
    }

    pub(super) fn log_problem(&self, task: &str, table: Option<&Table>, error: &Error) {
        if error.kind() != ErrorKind::NotATable {
            let outcome = self.count_problem(table, error);
            tracing::error!(task, table = table.map(Table::url), outcome, %error, "problem");
        }
    }

    pub(super) async fn reject(&self, queue: Function, message: &SqsMessage, error: &Error) {
        self.count_problem(None, error);
        tracing::error!(message_id = message.message_id, %error, "malformed message");
        // At once, so that it reaches the dead-letter queue without holding up its group.
        self.queues.release(queue, message.receipt_handle.as_deref().unwrap_or_default(), Duration::ZERO).await;
    }

    /// Brings failed messages back after a minute for each time that they have been received.
    pub(super) async fn retry_soon(&self, queue: Function, messages: &[&SqsMessage]) {
        let mut releases = Vec::new();
        for message in messages {
            let receives = message.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok());
            let after = Duration::from_secs(60) * receives.unwrap_or(1u32).clamp(1, 10);
            releases.push(self.queues.release(queue, message.receipt_handle.as_deref().unwrap_or_default(), after));
        }
        futures::future::join_all(releases).await;
    }

    pub(super) fn report_backlog(&self, table: &Table, ledger: &Ledger, jobs: usize) {
        let due = || ledger.partitions.values().filter_map(|record| Some((record.due_since?, record)));
        let files = due().map(|(_, record)| record.tally.files()).fold(0, u64::saturating_add);
        // Work that no job can do, as in observe mode, is not late.
        let oldest = due().filter(|(_, record)| record.exhausted.is_none()).map(|(since, _)| since).min();
        let seconds = oldest.map_or(0, |since| age(since, self.host.now()).as_secs());
        self.emit_metrics(Some(table), &[("BacklogFiles", files), ("BacklogAgeSeconds", seconds)]);
        if jobs > 0 {
            tracing::info!(table = table.url(), version = ledger.commit, backlog_files = files, jobs, "enqueued");
        }
    }

    pub(super) fn log_unfinished_job(&self, table: &Table, job: &Job, error: Option<&Error>) {
        let (task, reason) = (label(job.task), label(job.reason));
        match error {
            Some(error) => {
                let outcome = self.count_problem(Some(table), error);
                tracing::error!(task, table = job.table, reason, outcome, %error, "job");
            }
            None => tracing::info!(task, table = job.table, reason, outcome = "excluded", "job"),
        }
    }

    pub(super) fn log_compaction(&self, table: &Table, job: &Job, report: &CompactReport, is_requeued: bool) {
        log_job!(
            report,
            task = "compact",
            table = job.table,
            reason = label(job.reason),
            outcome = label(report.outcome),
            hops = job.hops,
            requeued = is_requeued,
            version = report.version,
            partitions = report.partitions,
            files_removed = report.files_removed,
            files_added = report.files_added,
            bytes_removed = report.bytes_removed,
            bytes_added = report.bytes_added,
            files_remaining = report.files_remaining,
            conflicts = report.conflicts,
            failures = report.failures.len() as u64 + report.failures_omitted,
            problem = first_problem(&report.failures, &report.warnings),
            checkpoint = report.checkpoint,
            estimated_usd = report.estimated_usd,
            seconds = report.seconds
        );
        let done = |amount: u64| if report.commits > 0 { amount } else { 0 };
        let metrics = [
            ("FilesRewritten", done(report.files_removed)),
            ("BytesRewritten", done(report.bytes_removed)),
            ("Conflicts", report.conflicts),
            ("Failures", report.failures.len() as u64 + report.failures_omitted),
        ];
        self.emit_metrics(Some(table), &metrics);
    }

    pub(super) fn log_vacuum(&self, table: &Table, job: &Job, report: &VacuumReport, dry_run: bool, is_requeued: bool) {
        log_job!(
            report,
            task = "vacuum",
            table = job.table,
            reason = label(job.reason),
            outcome = label(report.outcome),
            hops = job.hops,
            requeued = is_requeued,
            files_deleted = report.files_deleted,
            bytes_deleted = report.bytes_deleted,
            foreign_files = report.foreign_files,
            oldest_readable_version = report.oldest_readable_version,
            checkpoint = report.log.as_ref().and_then(|log| log.checkpoint),
            log_files_deleted = report.log.as_ref().map(|log| log.log_files_deleted),
            failures = report.failures.len() as u64 + report.failures_omitted,
            problem = first_problem(&report.failures, &report.warnings),
            seconds = report.seconds
        );
        let done = |amount: u64| if dry_run { 0 } else { amount };
        let metrics = [
            ("FilesFreed", done(report.files_deleted)),
            ("BytesFreed", done(report.bytes_deleted)),
            ("Failures", report.failures.len() as u64 + report.failures_omitted),
        ];
        self.emit_metrics(Some(table), &metrics);
    }
}
