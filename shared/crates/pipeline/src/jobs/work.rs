//! What the `compact` and `vacuum` handlers share: accepting a job, the checks before it, and what follows it.

use dredger_base::{Deadline, Error, ErrorKind, Failure, Memory, Result, Topic, budget, label};
use dredger_ops::{Trigger, check_condition};
use dredger_store::{prices, thrifty_part_bytes};
use dredger_table::{Layers, OpenTable, Rules};
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::context::{Pipeline, explain_if_unlisted};
use crate::history::{Entry, HELD};
use crate::ledger::Ledger;
use crate::messages::{
    Job, MAX_HOPS, MESSAGE_FORMAT_VERSION, Reason, Task, check_version, decode_message,
};
use crate::mode::Mode;
use crate::state::Scope;

/// How a job reached its handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nobody is waiting for the reply. If it fails, its queue may offer it again.
    Queue { will_retry: bool },
    /// Somebody invoked the handler, and is waiting for the reply.
    Direct,
}

/// A job that has passed every check, with what it needs to run.
pub struct Assignment {
    pub job: Job,
    pub table: OpenTable,
    pub rules: Rules,
    pub layers: Layers,
    /// As it applies to this table.
    pub mode: Mode,
    pub deadline: Deadline,
}

/// What one hop of a job came to.
pub struct Hop {
    /// The handler's reply.
    pub reply: Value,
    pub entry: Entry,
}

impl Pipeline {
    /// Checks the job in `body`, has `work` do it, and adds it to the history. Returns the handler's reply.
    pub(crate) async fn perform<F>(
        &self,
        task: Task,
        body: Value,
        origin: Origin,
        deadline: Deadline,
        work: impl FnOnce(Assignment) -> F,
    ) -> Result<Value>
    where
        F: Future<Output = Result<Hop>>,
    {
        let clock = Instant::now();
        let mut job = self.accept(body, task)?;
        deadline.bound(self.recall_catalog_tables()).await?;
        let table = self.table_named(&job.table)?;
        job.table = table.url();
        let task_name = label(task);
        let work_deadline = deadline.leaving(budget::FOR_REQUEUEING);
        let attempt = self.attempt(&job, &table, work_deadline, work);
        let (reply, mut entry) = match deadline.bound(attempt).await {
            Ok(hop) => (Ok(hop.reply), hop.entry),
            Err(error) => {
                self.log_unfinished_job(&table, &job, Some(&error));
                let will_retry = origin == Origin::Queue { will_retry: true };
                let entry = Entry::of_error(&job, &error, will_retry);
                if entry.is_last && !error.is_permanent() {
                    let recording =
                        self.state
                            .record_refusal(&table, &task_name, &error, Scope::Incident);
                    let _ = deadline.bound(recording.map(Ok)).await;
                }
                (Err(error), entry)
            }
        };
        entry.ended = self.host.now();
        entry.figures.seconds = clock.elapsed().as_secs_f64();
        entry.figures.usd = self.price(&entry);
        let recording = self.state.add_to_history(&table, entry);
        if let Err(error) = deadline.bound(recording).await {
            // The work stands, and must not be repeated for the sake of its record.
            tracing::warn!(id = job.id(), table = job.table, %error, "history not recorded");
        }
        reply
    }

    async fn attempt<F>(
        &self,
        job: &Job,
        table: &OpenTable,
        deadline: Deadline,
        work: impl FnOnce(Assignment) -> F,
    ) -> Result<Hop>
    where
        F: Future<Output = Result<Hop>>,
    {
        let task = label(job.task);
        let rules = self.rules().await?;
        if job.reason != Reason::Manual && !self.includes(table, &rules) {
            self.log_unfinished_job(table, job, None);
            let detail = if rules.paused {
                "work was paused"
            } else {
                "a rule excludes the table"
            };
            return Ok(Hop {
                reply: json!({"table": job.table, "outcome": "excluded"}),
                entry: Entry::new(job, "excluded", Some(detail.into())),
            });
        }
        if !job.dry_run
            && let Err(error) = self.check_overwrites(table).await
        {
            self.state
                .record_refusal(table, &task, &error, Scope::Incident)
                .await;
            return Err(error);
        }
        let mut layers = self.layers_for(table, &rules);
        // Settings that a job carries win over all others.
        layers.flags.take_in(job.settings.clone());
        let mut assigned = table.clone();
        assigned.copied_commit = self.state.copied_commit(table).await?;
        let assignment = Assignment {
            job: job.clone(),
            table: assigned,
            mode: self.mode_for(table).await?,
            rules,
            layers,
            deadline,
        };
        let result = match work(assignment).await {
            // The next run finds it over, so it needs nobody's attention.
            Err(error) if error.topic() == Some(Topic::Waiting) && job.reason != Reason::Manual => {
                tracing::info!(task, id = job.id(), table = job.table, outcome = HELD, problem = %error, "job");
                return Ok(Hop {
                    reply: json!({"table": job.table, "outcome": HELD, "reason": error.to_string()}),
                    entry: Entry::new(job, HELD, Some(error.to_string())),
                });
            }
            other => other,
        };
        let result = result.map_err(|error| explain_if_unlisted(&error, table).unwrap_or(error));
        if let Err(error) = &result
            && error.is_permanent()
        {
            // A record would put a mistyped path among the tables.
            if error.kind() != ErrorKind::NotATable {
                self.state
                    .record_refusal(table, &task, error, Scope::of_refused(job))
                    .await;
            }
            self.mark_exhausted(table, job, None).await;
        }
        result
    }

    /// What the hop cost in a deployed stack, or would have.
    fn price(&self, entry: &Entry) -> f64 {
        let memory = self
            .memory
            .map_or(budget::FUNCTION_MEMORY, |memory| memory.0);
        let figures = entry.figures;
        if entry.dry_run {
            return prices::job_usd(memory, figures.seconds, 0, 0);
        }
        let parts = figures.bytes_added / thrifty_part_bytes(Memory(memory).uploads()) as u64;
        let writes = figures.files_added + parts;
        prices::job_usd(memory, figures.seconds, figures.files_removed, writes)
    }

    fn accept(&self, body: Value, task: Task) -> Result<Job> {
        // The version comes first, because a later format may have fields that this one would reject.
        check_version(decode_message(body["version"].clone())?)?;
        let mut job: Job = decode_message(body)?;
        if job.table.is_empty() || *job.task.get_or_insert(task) != task {
            let root = self.first_root();
            let example = json!({"table": root.store.url(&root.key("PATH"))});
            return Err(Error::usage(format!(
                "expected a {} job, such as {example}",
                label(task)
            )));
        }
        Trigger::from_flags(job.auto, job.all)?;
        for condition in &job.conditions {
            check_condition(condition)?;
        }
        job.started.get_or_insert(self.host.now());
        Ok(job)
    }

    /// Sends the next hop of a job. Returns false if the chain is already as long as it may be.
    pub(crate) async fn requeue(&self, job: Job) -> Result<bool> {
        if job.hops >= MAX_HOPS {
            return Ok(false);
        }
        let next = Job {
            version: Some(MESSAGE_FORMAT_VERSION),
            hops: job.hops + 1,
            ..job
        };
        let identity = serde_json::to_string(&next)?;
        self.queues.send(next.to_message(&identity)?).await?;
        Ok(true)
    }

    /// Work is left and nothing will take it up, so it must raise the alarm.
    pub(crate) async fn report_stall(&self, table: &OpenTable, task: &str) {
        let error = Error::out_of_time().about(table.url());
        self.report_refusal(table, task, &error, Scope::Incident)
            .await;
    }

    pub(crate) async fn record_failure(&self, table: &OpenTable, job: &Job, failure: &Failure) {
        let error = Error::damaged(&failure.error).about(&failure.file);
        self.state
            .record_refusal(table, &label(job.task), &error, Scope::of_part(job))
            .await;
    }

    /// Stops further jobs for the partitions in which this one found nothing that it could do, unless they have changed
    /// since the version that it `planned_from`.
    pub(crate) async fn mark_exhausted(
        &self,
        table: &OpenTable,
        job: &Job,
        planned_from: Option<u64>,
    ) {
        let Some(partitions) = job
            .partitions
            .as_ref()
            .filter(|_| job.reason != Reason::Manual)
        else {
            return;
        };
        let mark = |ledger: &mut Ledger| {
            for partition in partitions {
                let Some(record) = ledger.partitions.get_mut(partition) else {
                    continue;
                };
                if planned_from.is_none_or(|version| record.changed_in <= version) {
                    record.exhausted = record.exhausted.max(Some(job.reason));
                }
            }
        };
        // If this fails, the cooldown's doubling still limits the repeats.
        let _ = self.state.amend_ledger(&table.id(), mark).await;
    }
}
