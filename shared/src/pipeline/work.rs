//! The `compact` and `vacuum` handlers: one job at a time, from a queue or by hand.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::events::{batch_response, decode, parse_body, sqs_messages};
use super::job::{FORMAT_VERSION, Job, MAX_HOPS, Reason, Task, check_version};
use super::observe::label;
use super::{Function, Mode, Pipeline, with_flags};
use crate::compact::{CompactOutcome, CompactReport, Compaction, Selection, Trigger, split_condition};
use crate::error::{Error, ErrorKind, Result};
use crate::host::Deadline;
use crate::log::{Digests, Table};
use crate::plan::Pass;
use crate::settings::Layers;
use crate::text::size;
use crate::vacuum::Vacuum;

const WARM_SNAPSHOTS: usize = 2;
/// A short invocation can spend all of its time waiting for the previous hop's commit to settle.
const MAX_STALLS: u32 = 3;

impl Pipeline {
    pub(super) async fn work(&self, function: Function, event: Value, deadline: Deadline) -> Result<Value> {
        let Some(messages) = sqs_messages(&event)? else { return self.perform(function, event, false, deadline).await };
        let mut failed = Vec::new();
        for (position, message) in messages.iter().enumerate() {
            let result = match parse_body(message.body.as_deref().unwrap_or_default()) {
                Ok(body) => self.perform(function, body, true, deadline).await,
                Err(error) => Err(error),
            };
            match result {
                Err(error) if error.kind() == ErrorKind::Usage => {
                    self.reject(function, message, &error).await;
                    failed.push(message);
                }
                // A FIFO queue keeps its order only if nothing after a failure is acknowledged.
                Err(error) if !error.is_permanent() => {
                    let unfinished: Vec<_> = messages[position..].iter().collect();
                    self.retry_soon(function, &unfinished).await;
                    failed.extend(unfinished);
                    break;
                }
                // A refusal has been recorded, and would only be repeated.
                _ => {}
            }
        }
        batch_response(failed)
    }

    async fn perform(&self, function: Function, body: Value, is_queued: bool, deadline: Deadline) -> Result<Value> {
        let task = match function {
            Function::Compact => Task::Compact,
            Function::Vacuum => Task::Vacuum,
            _ => return self.sweep(body, deadline).await,
        };
        let (job, table) = self.accept(body, task)?;
        // Time to record the outcome and to requeue.
        let work_deadline = deadline.holding_back(0.05, Duration::from_secs(5));
        let attempt = async {
            let rules = self.rules().await?;
            if job.reason != Reason::Manual && !self.includes(&table, &rules) {
                self.log_unfinished_job(&table, &job, None);
                return Ok(json!({"table": job.table, "outcome": "excluded"}));
            }
            if !job.dry_run
                && let Err(error) = self.check_overwrites(&table).await
            {
                self.state.record_refusal(&table, &label(task), &error).await;
                return Err(error);
            }
            let layers = with_flags(self.layers_for(&table, &rules), &job.settings);
            let result = match task {
                Task::Compact => self.compact(&table, &job, layers, is_queued, work_deadline).await,
                Task::Vacuum => self.vacuum(&table, &job, layers, work_deadline).await,
            };
            if let Some(error) = result.as_ref().err().filter(|error| error.is_permanent()) {
                self.state.record_refusal(&table, &label(task), error).await;
                self.mark_exhausted(&table, &job, None).await;
            }
            result
        };
        deadline.bound(attempt).await.inspect_err(|error| self.log_unfinished_job(&table, &job, Some(error)))
    }

    fn accept(&self, body: Value, task: Task) -> Result<(Job, Table)> {
        check_version(decode(body["version"].clone())?)?;
        let mut job: Job = decode(body)?;
        if job.table.is_empty() || *job.task.get_or_insert(task) != task {
            return Err(Error::usage(format!(
                "expected a {} job, such as {{\"table\": \"s3://BUCKET/PATH\"}}",
                label(task)
            )));
        }
        Trigger::from_flags(job.auto, job.all)?;
        job.conditions.iter().try_for_each(|condition| split_condition(condition).map(drop))?;
        job.started.get_or_insert(self.host.now());
        let table = self.table_named(&job.table)?;
        job.table = table.url();
        Ok((job, table))
    }

    async fn compact(
        &self,
        table: &Table,
        job: &Job,
        layers: Layers,
        is_queued: bool,
        deadline: Deadline,
    ) -> Result<Value> {
        let compaction = Compaction {
            trigger: match job.reason {
                Reason::Threshold => Trigger::Pass(Pass::Threshold),
                Reason::Cold => Trigger::Pass(Pass::Cold),
                Reason::Schedule => Trigger::Auto,
                Reason::Manual => Trigger::from_flags(job.auto, job.all)?,
            },
            selection: Selection {
                conditions: job.conditions.clone(),
                partitions: job.partitions.clone().map(FromIterator::from_iter),
            },
            layers,
            dry_run: job.dry_run || self.mode == Mode::Observe,
            deadline,
            memory: self.memory,
            started: job.started.unwrap_or_default(),
            progress: None,
            may_checkpoint: true,
        };
        let report = self.compact_warm(table, &compaction).await?;

        if let Some(version) = report.version.filter(|_| report.may_be_overwritten) {
            // The commit may be overwritten before `count` has seen it. If this fails, that goes unnoticed.
            let _ = self.state.amend_ledger(table, |ledger| ledger.own_commits.watch(version, None)).await;
        }

        let is_unfinished = report.outcome == CompactOutcome::OutOfTime || report.files_remaining > 0;
        let stalls = if report.commits > 0 { 0 } else { job.stalls.saturating_add(1) };
        let may_go_on =
            stalls == 0 || (is_queued && !compaction.dry_run && !report.should_retry && stalls <= MAX_STALLS);
        let is_requeued = is_unfinished && may_go_on && self.requeue(Job { stalls, ..job.clone() }).await?;
        let is_stuck = report.should_retry || (report.outcome == CompactOutcome::OutOfTime && !is_requeued);
        if is_queued && is_stuck && report.commits == 0 {
            let cause = report
                .failures
                .first()
                .map(|failure| &failure.error)
                .or(report.warnings.first())
                .map_or("it made no progress in the time; raise the timeout", String::as_str);
            return Err(Error::transient(cause).about(table.url()));
        }
        self.log_compaction(table, job, &report, is_requeued);
        if report.outcome == CompactOutcome::OutOfTime && !is_requeued {
            self.report_stall(table, "compact").await;
        }
        if report.commits > 0 {
            let detail = format!(
                "{} files ({}) became {}",
                report.files_removed,
                size(report.bytes_removed),
                report.files_added
            );
            self.state.record_success(table, "compact", detail).await;
        } else if report.conflicts == 0 && !is_stuck && !is_requeued {
            self.mark_exhausted(table, job, Some(report.read_version)).await;
        }
        if let Some(failure) = report.failures.first() {
            self.state.record_refusal(table, "compact", &Error::damaged(&failure.error).about(&failure.file)).await;
        }
        Ok(serde_json::to_value(report)?)
    }

    /// Starts from the snapshot that this function last had of the table, if it still has one.
    async fn compact_warm(&self, table: &Table, compaction: &Compaction) -> Result<CompactReport> {
        let is_this_table = |(prefix, _): &mut (String, _)| *prefix == table.root.prefix;
        let mut snapshot = self.snapshots.lock().await.extract_if(.., is_this_table).last().map(|kept| kept.1);
        let report = compaction.run(table, &mut snapshot).await?;
        let mut kept = self.snapshots.lock().await;
        kept.splice(..0, snapshot.map(|snapshot| (table.root.prefix.clone(), snapshot)));
        kept.truncate(WARM_SNAPSHOTS);
        Ok(report)
    }

    async fn vacuum(&self, table: &Table, job: &Job, layers: Layers, deadline: Deadline) -> Result<Value> {
        let vacuum = Vacuum {
            layers,
            lite: job.lite,
            dry_run: job.dry_run || self.mode != Mode::CompactAndVacuum,
            is_automatic: job.reason != Reason::Manual,
            with_log_upkeep: true,
            deadline,
            cursor: job.cursor.clone(),
            journal: Some(self.state.journal(table)),
        };
        // A local log is read as quickly as its digests would be.
        let digests = table.store().bucket().map(|_| Arc::new(Digests::new(self.state.digests(table))));
        let report = vacuum.run(&Table { digests: digests.clone(), ..table.clone() }).await?;
        if let Some(digests) = digests.as_ref().filter(|_| report.cursor.is_none()) {
            // Any that stay are dropped by the next run.
            let _ = deadline.bound(digests.drop_unused()).await;
        }
        let has_checkpointed = !vacuum.dry_run && report.log.as_ref().is_some_and(|log| log.checkpoint.is_some());
        let has_shortened_the_reading = has_checkpointed || digests.is_some_and(|digests| digests.has_grown());
        let has_moved_on = report.cursor.as_deref().unwrap_or_default() > job.cursor.as_deref().unwrap_or_default();
        let may_go_on = report.cursor.is_some() && (has_moved_on || has_shortened_the_reading);
        let is_requeued =
            may_go_on && !job.dry_run && self.requeue(Job { cursor: report.cursor.clone(), ..job.clone() }).await?;
        self.log_vacuum(table, job, &report, vacuum.dry_run, is_requeued);
        if let Some(failure) = report.failures.first() {
            self.state.record_refusal(table, "vacuum", &Error::damaged(&failure.error).about(&failure.file)).await;
        } else if report.cursor.is_some() && !is_requeued && !(job.dry_run && has_moved_on) {
            self.report_stall(table, "vacuum").await;
        } else if !vacuum.dry_run && report.oldest_readable_version.is_some() {
            let detail = format!("{} files ({}) deleted", report.files_deleted, size(report.bytes_deleted));
            self.state.record_success(table, "vacuum", detail).await;
        }
        Ok(serde_json::to_value(report)?)
    }

    /// Work is left and nothing will take it up, so it must raise the alarm.
    async fn report_stall(&self, table: &Table, task: &str) {
        let error = Error::out_of_time().about(table.url());
        self.log_problem(task, Some(table), &error);
        self.state.record_refusal(table, task, &error).await;
    }

    /// Returns false if the chain is already as long as it may be.
    async fn requeue(&self, job: Job) -> Result<bool> {
        if job.hops >= MAX_HOPS {
            return Ok(false);
        }
        let next = Job { version: Some(FORMAT_VERSION), hops: job.hops + 1, ..job };
        self.queues.send(next.to_message(&serde_json::to_string(&next)?)?).await.map(|()| true)
    }

    /// If this fails, the cooldown's doubling still limits the repeats.
    async fn mark_exhausted(&self, table: &Table, job: &Job, version: Option<u64>) {
        if let Some(partitions) = job.partitions.as_ref().filter(|_| job.reason != Reason::Manual) {
            let _ = self.state.mark_exhausted(table, partitions, job.reason, version).await;
        }
    }
}
