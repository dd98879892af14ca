//! Prices a plan. The speeds are fitted to the benchmark's tables; `docs/development/benchmarks.md` shows how well.

use dredger_base::{MIB, Memory, plural};
use dredger_parquet::{GROUP_BYTES, Layout};
use dredger_store::{prices, thrifty_part_bytes};
use dredger_table::Settings;

use super::plan::{Bin, Skipping, backlogs_of};
use super::report::{CompactReport, Estimate};

const FIXED_SECONDS: f64 = 0.02;
const CORE_SECONDS_PER_FILE: f64 = 60e-6;
const CORE_SECONDS_PER_COLUMN_CHUNK: f64 = 3e-6;
const MERGE_MIB_PER_CORE_SECOND: f64 = 70.0;
const SORT_MIB_PER_CORE_SECOND: f64 = 40.0;
const VORDER_MIB_PER_CORE_SECOND: f64 = 35.0;
/// Sorted runs are spilled without compression.
const SPILL_EXPANSION: u64 = 4;

/// What the work's speed depends on, beside the files.
pub struct Conditions<'a> {
    pub settings: &'a Settings,
    pub layout: Option<&'a Layout>,
    pub columns: usize,
    pub memory: Memory,
    pub function_memory: Memory,
    pub is_remote: bool,
    pub skipping: Vec<Skipping>,
}

impl Conditions<'_> {
    fn mib_per_core_second(&self) -> f64 {
        match self.layout {
            None => MERGE_MIB_PER_CORE_SECOND,
            Some(layout) if layout.vorder => VORDER_MIB_PER_CORE_SECOND,
            Some(_) => SORT_MIB_PER_CORE_SECOND,
        }
    }

    fn core_seconds(&self, files: f64, mib: f64) -> f64 {
        let opening =
            files * (CORE_SECONDS_PER_FILE + self.columns as f64 * CORE_SECONDS_PER_COLUMN_CHUNK);
        let verifying = if self.settings.verify {
            2.0 * mib / MERGE_MIB_PER_CORE_SECOND
        } else {
            0.0
        };
        opening + mib / self.mib_per_core_second() + verifying
    }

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

/// Adds to `report` what rewriting `bins` would do, and prices all that the report then holds.
pub fn add_estimate(report: &mut CompactReport, bins: &[Bin], conditions: &Conditions) {
    add_amounts(report, bins, conditions.settings);
    price(report, conditions);
    price_backlogs(report, conditions);
    let estimate = report.estimate.get_or_insert_with(Estimate::default);
    estimate.temporary_disk_bytes = estimate
        .temporary_disk_bytes
        .max(conditions.temporary_disk_bytes(bins));
    estimate.skipping.clone_from(&conditions.skipping);
    let cores = plural(rayon::current_num_threads(), "core");
    let speed = conditions.mib_per_core_second();
    estimate.assumptions = vec![
        "outputs are as large as their inputs (they are usually smaller)".into(),
        "inputs unpack to a few times their size (very repetitive data takes far longer)".into(),
        "every byte is read and written (files that are joined inside the store cost far less)"
            .into(),
        format!("time: {cores} here, at {speed} MiB a second for a core"),
    ];
    estimate
        .assumptions
        .extend(prices::assumptions(conditions.function_memory.0));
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

fn price(report: &mut CompactReport, conditions: &Conditions) {
    let files = report.files_removed as f64;
    let mib = report.bytes_removed as f64 / MIB as f64;
    let core_seconds = conditions.core_seconds(files, mib);
    // As much is written as is read, and verifying reads both again.
    let crossings = if conditions.settings.verify { 4.0 } else { 2.0 };
    let network_seconds =
        (crossings * mib / prices::NETWORK_MIB_PER_SECOND).max(files * prices::SECONDS_PER_READ);

    let computing_here = core_seconds / rayon::current_num_threads() as f64;
    let seconds_here = if conditions.is_remote {
        computing_here.max(network_seconds)
    } else {
        computing_here
    };
    report.estimated_seconds = Some(if files > 0.0 {
        FIXED_SECONDS + seconds_here
    } else {
        0.0
    });

    let memory = conditions.function_memory.0;
    let function_seconds = (core_seconds / prices::function_cores(memory)).max(network_seconds);
    let part_bytes = thrifty_part_bytes(conditions.function_memory.uploads()) as u64;
    let writes = report
        .files_added
        .saturating_add(report.bytes_added / part_bytes) as f64;
    let requests_usd = files * prices::USD_PER_READ + writes * prices::USD_PER_WRITE;
    report.estimated_usd = Some(prices::function_usd(memory, function_seconds) + requests_usd);
}

/// Automatic work would have merged these files as they came, in a job for every `min-files` of them.
fn price_backlogs(report: &mut CompactReport, conditions: &Conditions) {
    // Partitions that fill together share their jobs.
    let counts = report.state.backlogs.iter().map(|it| it.files);
    let most_files = counts.max().unwrap_or(0);
    let jobs = (most_files / conditions.settings.min_files.max(2) as u64).max(1);
    let overhead = jobs as f64 * prices::job_overhead_usd(conditions.function_memory.0);
    let usd = report.estimated_usd.unwrap_or_default() + overhead;
    for backlog in &mut report.state.backlogs {
        backlog.usd = usd * backlog.files as f64 / report.files_removed as f64;
    }
}
