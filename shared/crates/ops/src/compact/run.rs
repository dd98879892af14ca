//! Runs a compaction in rounds. A round plans as many partitions as the memory allows, and rewrites them.

use std::collections::BTreeSet;
use std::sync::Arc;

use dredger_base::{
    Deadline, Error, ErrorKind, Result, WarningCode, Warns, budget, duration, plural, size,
};
use dredger_parquet::Layout;
use dredger_table::{OpenTable, Operation, Partition, Prepared, Settings, Workable, likely_wait};
use tokio::time::Instant;

use super::batcher::{CommitBatcher, PlanState};
use super::estimate::{Conditions, add_estimate};
use super::plan::{
    Classifier, Clustering, Hindrance, Plan, Round, SkippingForecast, has_fabric_vorder, make_plan,
    wanted_order,
};
use super::report::CompactReport;
use super::rewriting::{Recipe, Rewriter};
use super::task::Compaction;

const MAX_REPLANS: usize = 2;
const VORDER_WARNING: &str = "rewriting drops Fabric's V-Order, which can slow Power BI's Direct Lake; OPTIMIZE ... VORDER in \
                              Fabric brings it back";

/// A compaction that is under way.
struct RunningCompaction<'a> {
    task: &'a Compaction,
    table: &'a OpenTable,
    deadline: Deadline,
    report: CompactReport,
    next_round: Round,
    /// The files that were planned before its first partition, and not reached.
    files_left_behind: u64,
    compacted: BTreeSet<Partition>,
    forecast: SkippingForecast,
}

/// What follows a round.
enum Next {
    Done,
    AnotherRound,
    /// The table's definition changed, so the same partitions must be planned again.
    Replan,
}

impl Compaction {
    /// `snapshot` may hold an earlier snapshot of the table, and is left holding the one that was planned from.
    pub async fn run(
        &self,
        table: &OpenTable,
        snapshot: &mut Option<Arc<dyn Workable>>,
    ) -> Result<CompactReport> {
        if self.working_memory().0 < budget::MIN_MEMORY {
            return Err(Error::usage("memory is below 64 MiB").with_remedy("allow at least that"));
        }
        let _watch = super::freed_memory::watch(&*table.host, self.working_memory());
        let clock = Instant::now();
        let deadline = self.deadline.leaving(budget::FOR_THE_REPORT);
        let report = CompactReport {
            table: table.url(),
            ..CompactReport::default()
        };
        let mut running = RunningCompaction {
            task: self,
            table,
            deadline,
            report,
            next_round: Round::default(),
            files_left_behind: 0,
            compacted: BTreeSet::new(),
            forecast: SkippingForecast::default(),
        };
        match deadline.bound(running.rounds(snapshot)).await {
            Ok(prepared) => running.checkpoint(&prepared).await,
            Err(error) if error.kind() == ErrorKind::OutOfTime => {
                table.check_reached().await?;
                running.report.state.is_cut_short = true;
            }
            Err(error) => return Err(error.about(table.url())),
        }
        let mut report = running.report;
        report.seconds = clock.elapsed().as_secs_f64();
        report.conclude(self.dry_run, self.trigger.is_automatic());
        Ok(report)
    }
}

impl RunningCompaction<'_> {
    /// Returns what the last round was planned from.
    async fn rounds(&mut self, snapshot: &mut Option<Arc<dyn Workable>>) -> Result<Prepared> {
        let mut replans = 0;
        loop {
            let layers = &self.task.layers;
            let mut prepared = Prepared::load(self.table, layers, snapshot.take()).await?;
            let warnings = prepared
                .check_writers(self.table, layers, self.task.dry_run)
                .await?;
            self.report.warn_of_all(warnings);
            if self.task.needs_consent {
                prepared.check_sole_name(self.table).await?;
            }
            let prepared = prepared.with_fitted_target(self.table).await?;
            *snapshot = Some(prepared.workable.clone());
            self.table.checked_time().await?;
            match self.round(&prepared).await? {
                Next::Done => return Ok(prepared),
                Next::AnotherRound => {}
                Next::Replan if replans == MAX_REPLANS => return Ok(prepared),
                Next::Replan => replans += 1,
            }
        }
    }

    async fn round(&mut self, prepared: &Prepared) -> Result<Next> {
        let settings = &prepared.settings;
        let order = wanted_order(self.table, prepared)?;
        let mut classifier = Classifier::new(prepared, order.as_ref());
        let clustering = Clustering::of(prepared, order.as_ref())?;
        let mut schema = prepared.rewritable().output_schema(settings)?;

        let mut plan = make_plan(
            self.table,
            prepared,
            &classifier,
            clustering.as_ref(),
            self.task,
            &self.next_round,
            &mut self.forecast,
        )
        .await?;
        self.next_round.follow_up.clear();
        self.note_plan(prepared, &mut plan);
        self.report.reason = Some(self.why_idle(&plan, settings));
        classifier.has_fabric_vorder = plan.has_fabric_vorder;
        let hindrance = match self.task.trigger.is_automatic() {
            true => Hindrance::of(settings, &classifier),
            false => Hindrance::lack_of_consent(settings, &classifier)
                .filter(|_| self.task.needs_consent),
        };
        if let Some(hindrance) = hindrance {
            let reason = hindrance.describe(settings);
            self.report.warn(hindrance.code(), &reason);
            self.report.reason = Some(reason);
            plan = Plan::default();
        }
        if plan.has_work() && self.is_held(prepared).await? && !self.task.dry_run {
            self.report.files_remaining = 0;
            return Ok(Next::Done);
        }
        let mut inputs = plan.bins.iter().flat_map(|bin| &bin.files);
        if inputs.any(|input| has_fabric_vorder(&*input.file)) {
            self.report.warn(WarningCode::DropsVorder, VORDER_WARNING);
        }
        self.report.files_remaining =
            self.files_left_behind + plan.deferred_files + plan.surplus_files;
        schema.stats_columns.append(&mut plan.also_bounded);
        if !plan.bins.is_empty() {
            self.report
                .warn_of_all(schema.fit_to(self.task.working_memory()));
        }

        let layout = (order.is_some() || settings.vorder).then_some(Layout {
            order,
            vorder: settings.vorder,
            maps_rows: prepared.rewritable().can_mark_deleted_rows(),
        });
        let recipe = Recipe {
            schema: Arc::new(schema),
            layout,
            layout_tag: classifier.layout_tag,
            geometry: clustering.as_ref().map(|it| it.geometry),
        };
        let commits_before = self.report.commits;
        if self.task.dry_run {
            let conditions = Conditions {
                settings,
                layout: recipe.layout.as_ref(),
                columns: recipe.schema.leaf_count(),
                memory: self.task.working_memory(),
                function_memory: self.task.priced_memory(),
                skipping: clustering
                    .map(|it| self.forecast.shares(&it))
                    .unwrap_or_default(),
                is_remote: self.table.store().capabilities().is_remote,
            };
            add_estimate(&mut self.report, &plan.bins, &conditions);
            self.report.files_folded += plan.to_fold.len() as u64;
        } else if self.execute(prepared, recipe, &plan).await? == PlanState::Void {
            return Ok(Next::Replan);
        }
        let has_committed = self.report.commits > commits_before;
        if plan.surplus_files > 0 && has_committed {
            // The partition has shrunk, so the rest of it may fit now.
            return Ok(Next::AnotherRound);
        }
        let has_reached_all =
            self.report.files_remaining == self.files_left_behind + plan.deferred_files;
        if !plan.follow_up.is_empty()
            && has_committed
            && has_reached_all
            && self.report.failures.is_empty()
        {
            self.next_round.follow_up = plan.follow_up;
            return Ok(Next::AnotherRound);
        }
        Ok(self.move_past(plan))
    }

    /// Whether a commit would not be safe now. The report then has the reason.
    async fn is_held(&mut self, prepared: &Prepared) -> Result<bool> {
        if self.report.state.hold.is_none() {
            let is_automatic = self.task.trigger.is_automatic();
            match prepared
                .guard()
                .check_commit(self.table, &prepared.settings, is_automatic)
                .await
            {
                Err(error) if error.is_hold() => self.report.state.hold = Some(error),
                other => other?,
            }
        }
        Ok(self.report.state.hold.is_some())
    }

    fn note_plan(&mut self, prepared: &Prepared, plan: &mut Plan) {
        let report = &mut self.report;
        report.state.may_be_overwritten = self.table.must_settle(&prepared.settings);
        let is_first_round = report.files_before == 0;
        if is_first_round {
            report.files_before = plan.table_files;
            report.bytes_before = plan.table_bytes;
            report.state.read_version = prepared.snapshot().cursor().version;
            let conditions = &self.task.selection.conditions;
            if plan.selected_files == 0 && !conditions.is_empty() {
                let message = format!("no partition matches {}", conditions.join(" and "));
                report.warn(WarningCode::NoPartitionMatches, message);
            }
        }
        report.warn_of_all(plan.warnings.drain(..));
    }

    /// What the report says if the run comes to nothing.
    fn why_idle(&self, plan: &Plan, settings: &Settings) -> String {
        if plan.table_files == 0 {
            return "the table has no files".into();
        }
        if plan.selected_files == 0 {
            return "no partition matches".into();
        }
        if plan.has_work() {
            return "merging its small files would gain nothing".into();
        }
        let small = size(settings.small_size);
        let fullest = plural(plan.most_small_files, "file");
        if settings.order.is_some() && !self.task.trigger.is_automatic() {
            return "its files are in order, and sorting them again would gain little; --all does it anyway".into();
        }
        if !self.task.trigger.is_automatic() || plan.most_small_files < 2 {
            return format!(
                "no partition has files under {small} that are worth merging, or enough deleted rows or overlap"
            );
        }
        format!(
            "no partition is due: the fullest has {fullest} under {small}, and a merge waits for {} of \
             similar size (min-files) or for {} without a write (cold-after)",
            settings.min_files.max(2),
            duration(settings.cold_after)
        )
    }

    fn move_past(&mut self, plan: Plan) -> Next {
        if plan.surplus_files > 0 {
            let files = plural(plan.surplus_files, "more file");
            let message = format!("{files} of one partition did not fit in the memory for a plan");
            self.report.warn(WarningCode::ShortOfMemory, message);
        }
        self.files_left_behind = self
            .report
            .files_remaining
            .saturating_sub(plan.deferred_files);
        self.next_round.first_partition = plan.next_round;
        if self.next_round.first_partition.is_some() {
            Next::AnotherRound
        } else {
            Next::Done
        }
    }

    /// Rewrites the bins on one side of a channel, and commits the results on the other.
    async fn execute(
        &mut self,
        prepared: &Prepared,
        recipe: Recipe,
        plan: &Plan,
    ) -> Result<PlanState> {
        let bins = &plan.bins;
        let must_settle = self.table.must_settle(&prepared.settings);
        let for_the_commit = if must_settle {
            budget::FOR_SETTLING_AND_THE_COMMIT
        } else {
            budget::FOR_THE_COMMIT
        };
        let wait = likely_wait(self.table, prepared.snapshot().row_changes());
        let abandon_at = self.deadline.leaving(for_the_commit);
        let abandon_at = abandon_at.leaving(budget::for_the_writer(wait));
        let operation = Operation {
            conditions: self.task.selection.conditions.clone(),
            is_automatic: self.task.trigger.is_automatic(),
            order: recipe
                .layout
                .as_ref()
                .and_then(|layout| layout.order.clone()),
        };
        let commit =
            prepared
                .rewritable()
                .begin_commit(self.table, &prepared.settings, &operation)?;
        if plan.has_work() {
            let inputs = bins.iter().flat_map(|bin| &bin.files).map(|it| &it.file);
            let inputs: Vec<_> = inputs.chain(&plan.to_fold).map(|it| &**it).collect();
            commit.prepare(&inputs).await?;
        }
        let (events, inbox) = tokio::sync::mpsc::unbounded_channel();
        let rewriter = Rewriter {
            table: self.table,
            prepared,
            recipe,
            memory: self.task.working_memory(),
            deadline: abandon_at.leaving(budget::FOR_OVERRUNNING),
            events,
        };
        let batcher = CommitBatcher {
            table: self.table,
            progress: self.task.progress.as_ref(),
            bins,
            to_fold: &plan.to_fold,
            snapshot: &*prepared.workable,
            commit,
            is_gathering: self.table.accepts_overwrites(&prepared.settings),
            deadline: self.deadline,
            report: &mut self.report,
            compacted: &mut self.compacted,
        };
        let rewriting = abandon_at.bound(async {
            rewriter.rewrite_all(bins).await;
            Ok(())
        });
        // Rewriting that is abandoned shows in the report as files that were not reached.
        let (_, plan_state) = futures::join!(rewriting, batcher.commit_all(inbox));
        plan_state
    }

    /// The compaction stands whether this succeeds or not.
    async fn checkpoint(&mut self, prepared: &Prepared) {
        let was_chosen = !self.task.trigger.is_automatic() && !self.task.needs_consent;
        let is_allowed = prepared.settings.enabled || was_chosen;
        if !self.task.may_checkpoint || self.task.dry_run || !is_allowed {
            return;
        }
        let writing = prepared
            .rewritable()
            .summarise_if_overdue(self.table, &prepared.settings);
        match self.deadline.bound(writing).await {
            Ok(version) => self.report.checkpoint = version,
            Err(error) => {
                let code = match error.kind() {
                    ErrorKind::OutOfTime => WarningCode::OutOfTime,
                    _ => WarningCode::NoCheckpoint,
                };
                self.report.warn(code, error.about("writing a checkpoint"));
            }
        }
    }
}
