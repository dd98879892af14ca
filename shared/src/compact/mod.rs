//! Compaction of one table: plan from a snapshot, rewrite, commit.

mod bins;
mod classify;
mod estimate;
mod filter;
mod landing;
mod report;
mod rewriting;
mod shape;

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use self::bins::{Bin, Plan, make_plan};
pub use self::classify::{Classifier, Partition, describe_partition, is_our_output, wanted_order, why_not_automatic};
use self::estimate::{Conditions, add_estimate};
pub use self::filter::{Selection, split_condition};
use self::landing::Lander;
pub use self::report::{CompactOutcome, CompactReport, Estimate};
use self::rewriting::Rewriter;
pub use self::shape::shape_of;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{Deadline, Time};
use crate::limits::{GIB, MIB};
use crate::log::{
    Committer, Operation, Prepared, SETTLING_TIME, Snapshot, Table, checkpoint_long_tail, refuse_dynamodb_log_store,
};
use crate::plan::Pass;
use crate::rewrite::{Layout, Shape};
use crate::settings::{Layers, Order, OrderKind};

pub const DEFAULT_MEMORY: u64 = 2 * GIB;
const MIN_MEMORY: u64 = 64 * MIB;
const MAX_REPLANS: usize = 2;

/// Told the bytes read so far, and the bytes to read in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Pass(Pass),
    /// The threshold pass, or the last pass for partitions whose files show that they have gone cold.
    Auto,
}

impl Trigger {
    pub fn from_flags(auto: bool, all: bool) -> Result<Self> {
        match (auto, all) {
            (true, true) => Err(Error::usage("auto and all are both set; choose one")),
            (true, false) => Ok(Self::Auto),
            (false, true) => Ok(Self::Pass(Pass::All)),
            (false, false) => Ok(Self::Pass(Pass::Manual)),
        }
    }

    fn is_automatic(self) -> bool {
        !matches!(self, Self::Pass(Pass::Manual | Pass::All))
    }
}

pub struct Compaction {
    pub trigger: Trigger,
    pub selection: Selection,
    pub layers: Layers,
    pub dry_run: bool,
    pub deadline: Deadline,
    pub memory: u64,
    /// When the job began, in its first hop.
    pub started: Time,
    pub progress: Option<Progress>,
    /// Whether to write a checkpoint if the writers have long left the log without one.
    pub may_checkpoint: bool,
}

/// What one round of planning leaves to do.
enum Next {
    Done,
    Replan,
    /// `None` stands for the first partition.
    ContinueFrom(Option<Partition>),
}

impl Compaction {
    /// `snapshot` may hold an earlier snapshot of the table, and is left holding the one that was planned from.
    pub async fn run(&self, table: &Table, snapshot: &mut Option<Snapshot>) -> Result<CompactReport> {
        if self.memory < MIN_MEMORY {
            return Err(Error::usage("memory is below 64 MiB; allow at least that"));
        }
        let (clock, mut report) = (Instant::now(), CompactReport { table: table.url(), ..CompactReport::default() });
        let deadline = self.deadline.holding_back(0.05, Duration::from_secs(2));
        let is_cut_short = match deadline.bound(self.rounds(table, snapshot, &mut report, deadline)).await {
            Ok(prepared) => {
                self.checkpoint(table, &prepared, &mut report, deadline).await;
                false
            }
            Err(error) if error.kind() == ErrorKind::OutOfTime => true,
            Err(error) => return Err(error.about(table.url())),
        };
        report.seconds = clock.elapsed().as_secs_f64();
        report.conclude(self.dry_run, is_cut_short);
        Ok(report)
    }

    /// The compaction stands whether this succeeds or not.
    async fn checkpoint(&self, table: &Table, prepared: &Prepared, report: &mut CompactReport, deadline: Deadline) {
        let is_wanted =
            self.may_checkpoint && !self.dry_run && (prepared.settings.enabled || !self.trigger.is_automatic());
        if !is_wanted {
            return;
        }
        match deadline.bound(checkpoint_long_tail(table, prepared)).await {
            Ok(version) => report.checkpoint = version,
            Err(error) => report.warnings.push(error.about("writing a checkpoint").to_string()),
        }
    }

    /// Returns what the last round was planned from.
    async fn rounds(
        &self,
        table: &Table,
        snapshot: &mut Option<Snapshot>,
        report: &mut CompactReport,
        deadline: Deadline,
    ) -> Result<Prepared> {
        let (mut from, mut replans) = (None, 0);
        let mut remaining_before = 0;
        loop {
            let prepared = Prepared::load(table, &self.layers, snapshot.take()).await?;
            *snapshot = Some(prepared.snapshot.clone());
            table.checked_time().await?;
            report.may_be_overwritten = table.must_settle(&prepared.settings);
            match self.round(table, &prepared, from.as_ref(), &mut remaining_before, report, deadline).await? {
                Next::Done => return Ok(prepared),
                Next::ContinueFrom(partition) => from = partition,
                Next::Replan if replans == MAX_REPLANS => return Ok(prepared),
                Next::Replan => replans += 1,
            }
        }
    }

    async fn round(
        &self,
        table: &Table,
        prepared: &Prepared,
        from: Option<&Partition>,
        remaining_before: &mut u64,
        report: &mut CompactReport,
        deadline: Deadline,
    ) -> Result<Next> {
        let (order, settings) = (wanted_order(prepared)?, &prepared.settings);
        let (classifier, mut shape) = (Classifier::new(prepared, order.as_ref()), shape_of(prepared)?);
        refuse_dynamodb_log_store(table, settings).await?;
        let mut plan = make_plan(table, prepared, &classifier, self, from).await?;
        if report.files_before == 0 {
            (report.files_before, report.bytes_before) = (plan.table_files, plan.table_bytes);
            report.read_version = prepared.snapshot.version;
            if plan.selected_files == 0 && !self.selection.conditions.is_empty() {
                report.warnings.push(format!("no partition matches {}", self.selection.conditions.join(" and ")));
            }
        }
        report.warnings.append(&mut plan.warnings);
        shape.stats_columns.append(&mut plan.also_bounded);
        if let Some(reason) = why_not_automatic(settings, &classifier).filter(|_| self.trigger.is_automatic()) {
            report.warnings.push(reason.into());
            plan = Plan::default();
        }
        report.files_remaining = *remaining_before + plan.deferred_files + plan.surplus_files;
        let commits_before = report.commits;

        let layout = (order.is_some() || settings.vorder).then_some(Layout { order, vorder: settings.vorder });
        if self.dry_run {
            let is_on_s3 = table.store().bucket().is_some();
            let conditions = Conditions {
                settings,
                layout: layout.as_ref(),
                columns: shape.leaf_count(),
                memory: self.memory,
                is_on_s3,
            };
            add_estimate(report, &plan.bins, &conditions);
        } else if self.execute(table, prepared, (&classifier, shape, layout), &plan.bins, report, deadline).await? {
            return Ok(Next::Replan);
        }
        if plan.surplus_files > 0 && report.commits > commits_before {
            // The partition has shrunk, so the rest of it may fit now.
            return Ok(Next::ContinueFrom(from.cloned()));
        }
        if plan.surplus_files > 0 {
            let files = plan.surplus_files;
            report.warnings.push(format!("{files} more files of one partition did not fit in the memory for a plan"));
        }
        *remaining_before = report.files_remaining.saturating_sub(plan.deferred_files);
        Ok(plan.next_round.map_or(Next::Done, |partition| Next::ContinueFrom(Some(partition))))
    }

    /// Returns whether the plan became void.
    async fn execute(
        &self,
        table: &Table,
        prepared: &Prepared,
        (classifier, shape, layout): (&Classifier, Shape, Option<Layout>),
        bins: &[Bin],
        report: &mut CompactReport,
        deadline: Deadline,
    ) -> Result<bool> {
        // Time for the commit, and before it for other workers' commits to settle.
        let settling = if table.must_settle(&prepared.settings) { 2 * SETTLING_TIME } else { Duration::ZERO };
        let abandon_at =
            deadline.holding_back(if settling.is_zero() { 0.15 } else { 0.4 }, Duration::from_secs(10) + settling);
        let finish_by = abandon_at.holding_back(0.25, Duration::from_secs(20));

        let committer = Committer::new(table.clone(), prepared.clone());
        if !bins.is_empty() {
            committer.check_store().await?;
        }
        let lander = Lander {
            table,
            task: self,
            bins,
            partition_names: &prepared.snapshot.state.metadata.partition_columns,
            committer,
            deadline,
            operation: self.operation(prepared, layout.as_ref()),
            report,
        };
        let (news, inbox) = tokio::sync::mpsc::unbounded_channel();
        let rewriter = Rewriter {
            table,
            prepared,
            classifier,
            shape: Arc::new(shape),
            layout,
            memory: self.memory,
            deadline: finish_by,
            news,
        };
        let rewriting = abandon_at.bound(async {
            rewriter.rewrite_all(bins).await;
            Ok(())
        });
        futures::join!(rewriting, lander.land_all(inbox)).1
    }

    fn operation(&self, prepared: &Prepared, layout: Option<&Layout>) -> Operation {
        let names = |order: &Order| order.columns.iter().map(|path| path.join(".")).collect::<Vec<_>>();
        let (mut z_order, mut cluster) = (Vec::new(), Vec::new());
        if prepared.features.clustering_columns.is_some() {
            cluster.extend(layout.and_then(|layout| layout.order.as_ref()).into_iter().flat_map(names));
        } else {
            z_order
                .extend(prepared.settings.order.iter().filter(|order| order.kind == OrderKind::ZOrder).flat_map(names));
        }
        Operation::from([
            ("predicate", json!(self.selection.conditions).to_string()),
            ("zOrderBy", json!(z_order).to_string()),
            ("clusterBy", json!(cluster).to_string()),
            ("auto", self.trigger.is_automatic().to_string()),
        ])
    }
}
