//! What is wrong with a table, each with its remedy.

use super::Finding;
use super::survey::Survey;
use crate::compact::{shape_of, wanted_order};
use crate::error::{Error, ErrorKind, Result};
use crate::host::DAY;
use crate::log::{Prepared, Snapshot, Table, refuse_dynamodb_log_store};

use crate::settings::Settings;
use crate::text::{duration, size};
use crate::vacuum::VacuumReport;

const MANY_PARTITIONS: usize = 20;
const MANY_FILES_PER_WRITE: u64 = 4;

pub struct Examination<'a> {
    pub table: &'a Table,
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub survey: &'a Survey,
    pub vacuum: Option<&'a VacuumReport>,
}

fn finding(code: &'static str, message: impl Into<String>, remedy: impl Into<String>) -> Option<Finding> {
    Some(Finding { code, message: message.into(), remedy: remedy.into() })
}

/// Errors are written as a problem, a semicolon and a remedy.
fn from_error(code: &'static str, error: &Error) -> Option<Finding> {
    let text = error.to_string();
    let (message, remedy) = text.rsplit_once("; ").unwrap_or((&text, "correct it"));
    finding(code, message, remedy)
}

impl Examination<'_> {
    pub async fn findings(&self, prepared: &Result<Prepared>, bad_setting: Option<Error>) -> Result<Vec<Finding>> {
        let refusal = prepared.as_ref().map_err(Clone::clone).and_then(shape_of).err();
        let findings = [
            refusal.and_then(|error| from_error("refused-feature", &error)),
            bad_setting.and_then(|error| from_error("bad-setting", &error)),
            self.risky_writers().await?,
            self.small_files(),
            self.over_partitioned(),
            self.optimize_write(),
            prepared.as_ref().ok().and_then(order_problem),
            self.deleted_rows(),
            self.short_retention(),
            self.awaiting_vacuum(),
            self.checkpoint_overdue(),
            self.versioned_bucket().await,
        ];
        Ok(findings.into_iter().flatten().collect())
    }

    fn small_files(&self) -> Option<Finding> {
        let counts = self.survey.partitions.values().map(|partition| partition.small_files);
        let crowded: Vec<u64> = counts.filter(|count| *count >= self.settings.min_files.max(2) as u64).collect();
        let (files, small) = (crowded.iter().sum::<u64>(), size(self.settings.small_size));
        let message = format!("{files} files under {small} crowd {} of its partitions", crowded.len());
        finding("small-files", message, "run dredger compact, or let the stack maintain this table")
            .filter(|_| files > 0)
    }

    fn over_partitioned(&self) -> Option<Finding> {
        let mut sizes: Vec<u64> = self.survey.partitions.values().map(|partition| partition.bytes).collect();
        sizes.sort_unstable();
        let median = *sizes.get(sizes.len() / 2).filter(|median| **median < self.settings.small_size / 8)?;
        let message =
            format!("the median of its {} partitions is {}, which no compaction can grow", sizes.len(), size(median));
        let columns = self.snapshot.state.metadata.partition_columns.join(",");
        let remedy =
            format!("rewrite the table with coarser partitions or none, and Z-order it instead: --zorder {columns}");
        finding("over-partitioned", message, remedy).filter(|_| sizes.len() >= MANY_PARTITIONS)
    }

    fn optimize_write(&self) -> Option<Finding> {
        let by_spark = self.survey.recent_commits.iter().filter(|commit| is_spark(&commit.engine));
        let counts: Vec<u64> = by_spark.flat_map(|commit| commit.small_files_by_partition.values().copied()).collect();
        let average = counts.iter().sum::<u64>().checked_div(counts.len() as u64)?;
        let is_on = self.snapshot.state.metadata.configuration.is_on("delta.autoOptimize.optimizeWrite");
        let message = format!("recent Spark commits each add about {average} small files to a partition");
        let remedy = "set delta.autoOptimize.optimizeWrite=true, so that Spark writes fewer, larger files";
        finding("optimize-write", message, remedy).filter(|_| average >= MANY_FILES_PER_WRITE && !is_on)
    }

    fn deleted_rows(&self) -> Option<Finding> {
        let (deleted, rows) = (self.survey.deleted_rows, self.survey.rows);
        let message = format!("deletion vectors hide {deleted} of its {rows} rows, which readers still scan");
        finding("deleted-rows", message, "run dredger compact, which purges them").filter(|_| deleted > rows / 20)
    }

    fn short_retention(&self) -> Option<Finding> {
        let retention = self.settings.retain.min(self.snapshot.state.metadata.configuration.retention().ok()?);
        let message =
            format!("removed files are kept only {}, which limits time travel and long queries", duration(retention));
        let remedy = "raise retain and delta.deletedFileRetentionDuration to 7 days, unless this is meant";
        finding("short-retention", message, remedy).filter(|_| retention < DAY * 7)
    }

    fn awaiting_vacuum(&self) -> Option<Finding> {
        let report = self.vacuum.filter(|report| report.files_deleted > 0)?;
        let message =
            format!("{} in {} expired files is still paid for", size(report.bytes_deleted), report.files_deleted);
        finding("awaiting-vacuum", message, "run dredger vacuum, or deploy with Mode=compact-and-vacuum")
    }

    fn checkpoint_overdue(&self) -> Option<Finding> {
        let commits = self.snapshot.commits_since_checkpoint();
        let message = format!("every reader replays {commits} commits that no checkpoint covers");
        let is_overdue = commits >= 2 * self.snapshot.checkpoint_interval().ok()?;
        finding("checkpoint-overdue", message, "run dredger maintain, which writes one").filter(|_| is_overdue)
    }

    async fn risky_writers(&self) -> Result<Option<Finding>> {
        match refuse_dynamodb_log_store(self.table, self.settings).await {
            Err(error) if error.kind() == ErrorKind::Refused => return Ok(from_error("risky-writers", &error)),
            other => other?,
        }
        let spark = self.survey.recent_commits.iter().find(|commit| is_spark(&commit.engine));
        let remedy = "give it a log store that uses conditional PUT, and then set writers=conditional";
        Ok(spark.filter(|_| self.table.must_settle(self.settings)).and_then(|commit| {
            finding(
                "risky-writers",
                format!("{} writes here, and may overwrite others' commits on S3", commit.engine),
                remedy,
            )
        }))
    }

    async fn versioned_bucket(&self) -> Option<Finding> {
        let keeps = self.table.store().keeps_deleted_objects(&self.table.root.prefix).await.unwrap_or(false);
        let message = "the bucket is versioned and no rule expires old versions, so vacuum frees nothing";
        finding("versioned-bucket", message, "add a lifecycle rule that expires noncurrent versions").filter(|_| keeps)
    }
}

fn is_spark(engine: &str) -> bool {
    engine.contains("Spark") || engine.contains("Databricks")
}

fn order_problem(prepared: &Prepared) -> Option<Finding> {
    if let Err(error) = wanted_order(prepared) {
        let lacks_stats = error.to_string().contains("statistics");
        return from_error(if lacks_stats { "clustering-without-stats" } else { "bad-setting" }, &error);
    }
    let (features, properties) = (&prepared.features, &prepared.snapshot.state.metadata.configuration);
    let indexed =
        features.schema.indexed(features.schema.stats_candidates(&features.partition_columns), properties).ok()?;
    let has_bounds = |path: &&Vec<String>| indexed.iter().any(|leaf| leaf.path == **path && leaf.helps_skipping());
    let column = features.clustering_columns.iter().flatten().find(|path| !has_bounds(path))?.join(".");
    let message = format!("the clustering column {column} is outside the statistics, so readers cannot skip by it");
    finding("clustering-without-stats", message, "add it to delta.dataSkippingStatsColumns")
}
