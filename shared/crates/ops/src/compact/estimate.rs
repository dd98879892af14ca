//! Prices a plan.

use dredger_base::{Memory, plural};
use dredger_parquet::{GROUP_BYTES, Layout};
use dredger_store::prices;
use dredger_table::Settings;

use super::fan_out::{Division, forecast_alone};
use super::plan::{Bin, Plan, Skipping, backlogs_of};
use super::report::{CompactReport, Estimate};
use super::speed::{Load, Speed};

const FIXED_SECONDS: f64 = 0.02;
/// Sorted runs are spilled without compression.
const SPILL_EXPANSION: u64 = 4;

/// What the work's speed depends on, beside the files.
pub struct Conditions<'a> {
    pub settings: &'a Settings,
    pub layout: Option<&'a Layout>,
    pub memory: Memory,
    pub speed: Speed,
    /// If workers would share the plan.
    pub division: Option<&'a Division>,
    pub is_remote: bool,
    pub skipping: Vec<Skipping>,
}

impl Conditions<'_> {
    fn temporary_disk_bytes(&self, bins: &[Bin]) -> u64 {
        let largest_bin = bins.iter().map(Bin::bytes).max().unwrap_or(0);
        let largest_group = largest_bin.min(GROUP_BYTES);
        let decoded = largest_group * SPILL_EXPANSION;
        if self.layout.is_some() && decoded > self.memory.sorted() {
            decoded
        } else {
            0
        }
    }
}

/// Adds to `report` what carrying out `plan` would do.
pub fn add_estimate(report: &mut CompactReport, plan: &Plan, conditions: &Conditions) {
    let bins = &plan.bins;
    let files_added_before = report.files_added;
    add_amounts(report, bins, conditions.settings);
    let outputs = report.files_added - files_added_before;
    add_time_here(report, conditions);
    add_work_in_a_stack(report, plan, outputs, conditions);
    price_backlogs(report, conditions);
    let estimate = report.estimate.get_or_insert_with(Estimate::default);
    estimate.temporary_disk_bytes = estimate
        .temporary_disk_bytes
        .max(conditions.temporary_disk_bytes(bins));
    estimate.skipping.clone_from(&conditions.skipping);
    let cores = plural(rayon::current_num_threads(), "core");
    let speed = conditions.speed.mib_per_core_second;
    estimate.assumptions = vec![
        "outputs are as large as their inputs (they are usually smaller)".into(),
        "inputs unpack to a few times their size (very repetitive data takes far longer)".into(),
        "every byte is read and written (files that are joined inside the store cost far less)"
            .into(),
        format!("time: {cores} here, at {speed} MiB a second for a core"),
    ];
    estimate
        .assumptions
        .extend(prices::assumptions(conditions.speed.memory.0));
}

fn add_amounts(report: &mut CompactReport, bins: &[Bin], settings: &Settings) {
    let outputs_of = |bin: &Bin| {
        let by_size = bin.bytes().div_ceil(settings.target_size);
        by_size.max(bin.files.len().div_ceil(settings.max_files) as u64)
    };
    for bin in bins {
        let deleted_rows = bin
            .files
            .iter()
            .filter_map(|planned| planned.file.deleted_rows());
        report.deleted_rows_purged =
            deleted_rows.fold(report.deleted_rows_purged, u64::saturating_add);
        report.files_removed += bin.files.len() as u64;
        report.files_added = report.files_added.saturating_add(outputs_of(bin));
        report.bytes_removed = report.bytes_removed.saturating_add(bin.bytes());
    }
    report.state.backlogs.extend(backlogs_of(bins, outputs_of));
    report.partitions = report.state.backlogs.len() as u64;
    report.bytes_added = report.bytes_removed;
}

fn add_time_here(report: &mut CompactReport, conditions: &Conditions) {
    let load = Load {
        files: report.files_removed,
        bytes: report.bytes_removed,
    };
    let mut seconds = conditions.speed.core_seconds(load) / rayon::current_num_threads() as f64;
    if conditions.is_remote {
        seconds = seconds.max(conditions.speed.network_seconds(load));
    }
    report.estimated_seconds = Some(if load.files > 0 {
        FIXED_SECONDS + seconds
    } else {
        0.0
    });
}

fn add_work_in_a_stack(
    report: &mut CompactReport,
    plan: &Plan,
    outputs: u64,
    conditions: &Conditions,
) {
    let load: Load = plan.bins.iter().map(Bin::load).sum();
    let (forecast, covered, workers) = match conditions.division {
        Some(it) => (it.forecast, it.load, it.outline.workers),
        None => (forecast_alone(load, outputs, conditions.speed), load, 1),
    };
    // The files that are left for later rounds are taken to be like these.
    let rounds = (load.files + plan.surplus_files) as f64 / covered.files.max(1) as f64;
    *report.estimated_usd.get_or_insert(0.0) += rounds * forecast.usd;
    let estimate = report.estimate.get_or_insert_with(Estimate::default);
    estimate.stack_seconds += rounds * forecast.seconds;
    estimate.function_seconds += rounds * forecast.function_seconds;
    estimate.workers = estimate.workers.max(workers);
}

/// Automatic work would have merged these files as they came, in a job for every `min-files` of them.
fn price_backlogs(report: &mut CompactReport, conditions: &Conditions) {
    // Partitions that fill together share their jobs.
    let counts = report.state.backlogs.iter().map(|it| it.files);
    let most_files = counts.max().unwrap_or(0);
    let jobs = (most_files / conditions.settings.min_files.max(2) as u64).max(1);
    let overhead = jobs as f64 * prices::job_overhead_usd(conditions.speed.memory.0);
    let usd = report.estimated_usd.unwrap_or_default() + overhead;
    for backlog in &mut report.state.backlogs {
        backlog.usd = usd * backlog.files as f64 / report.files_removed as f64;
    }
}
