//! The Rust API of release ac0bf92. If this stops compiling, programs that were written against it have too.

use std::sync::Arc;
use std::time::Duration;

use dredger_core::{
    Amount, CompactOutcome, CompactReport, Deleted, Error, ErrorKind, Estimate, Failure, LogReport,
    MaintainReport, Options, Overrides, Result, Table, VacuumOutcome, VacuumReport,
};

/// That release's example program, unchanged.
#[expect(dead_code, reason = "it only has to compile")]
#[rustfmt::skip]
#[path = "released/example.rs"]
mod example;

fn every_option() -> Result<Options> {
    let mut options = Options::default();
    options.settings.set("target-size", "128MiB")?;
    options.defaults = Overrides::from_env()?;
    options.dry_run = true;
    options.time_limit = Some(Duration::from_secs(60));
    options.auto = false;
    options.all = false;
    options.partitions = Vec::<String>::new();
    options.memory = Some(1u64 << 30);
    options.progress = Some(Arc::new(|_done: u64, _total: u64| {}));
    options.lite = false;
    options.resume_from = None::<String>;
    Ok(options)
}

#[expect(dead_code, reason = "it only has to compile")]
fn every_field(report: MaintainReport) {
    let MaintainReport {
        table,
        compact,
        vacuum,
        log,
        ..
    } = report;
    let _: (String, Option<LogReport>) = (table, log.clone());
    let _: Option<(Option<u64>, u64, Vec<String>)> =
        log.map(|log| (log.checkpoint, log.log_files_deleted, log.warnings));

    let c: CompactReport = compact;
    let _: [u64; 7] = [
        c.commits,
        c.files_before,
        c.files_after,
        c.bytes_before,
        c.bytes_after,
        c.files_removed,
        c.files_added,
    ];
    let _: [u64; 7] = [
        c.bytes_removed,
        c.bytes_added,
        c.rows,
        c.deleted_rows_purged,
        c.partitions,
        c.conflicts,
        c.files_remaining,
    ];
    let _: (String, CompactOutcome, Option<u64>, f64, Vec<String>) =
        (c.table, c.outcome, c.version, c.seconds, c.warnings);
    let _: [Option<f64>; 2] = [c.estimated_seconds, c.estimated_usd];
    let _: Option<(u64, Vec<String>)> = c
        .estimate
        .map(|it: Estimate| (it.temporary_disk_bytes, it.assumptions));
    let _: Vec<(String, String)> = c
        .failures
        .into_iter()
        .map(|it: Failure| (it.file, it.error))
        .collect();

    let v: VacuumReport = vacuum;
    let _: [u64; 5] = [
        v.retention_seconds,
        v.files_deleted,
        v.bytes_deleted,
        v.foreign_files,
        v.uploads_aborted,
    ];
    let _: [Vec<String>; 3] = [v.foreign_examples, v.nested_tables, v.warnings];
    let _: (String, VacuumOutcome, Option<u64>, Option<String>) =
        (v.table, v.outcome, v.oldest_readable_version, v.cursor);
    let _: (Vec<Failure>, Option<LogReport>, f64) = (v.failures, v.log, v.seconds);
    let Deleted {
        removed,
        deletion_vectors,
        change_data,
        orphans,
        ..
    } = v.deleted;
    let _: [(u64, u64); 4] =
        [removed, deletion_vectors, change_data, orphans].map(|it: Amount| (it.files, it.bytes));

    use CompactOutcome as C;
    use ErrorKind as E;
    use VacuumOutcome as V;
    let _ = [
        C::Committed,
        C::NothingToDo,
        C::DryRun,
        C::Conflict,
        C::OutOfTime,
        C::Failed,
    ];
    let _ = [V::Done, V::DryRun, V::OutOfTime, V::Failed];
    let _ = [
        E::Usage,
        E::NotATable,
        E::Refused,
        E::Damaged,
        E::Transient,
        E::OutOfTime,
    ];
}

fn is_an_ordinary_error<E: std::error::Error + Clone + Send + Sync + 'static>(_: &E) {}

#[tokio::test]
async fn every_operation_can_be_spawned_and_says_that_an_empty_folder_is_no_table() {
    let folder = tempfile::tempdir().unwrap();
    let table: Table = Table::open(folder.path().to_str().unwrap()).await.unwrap();
    let url: String = table.clone().url();
    let options = every_option().unwrap();
    let operations = async move {
        let compact = table.compact(&options).await.map(drop);
        let vacuum = table.vacuum(&options).await.map(drop);
        [compact, vacuum, table.maintain(&options).await.map(drop)]
    };
    for result in tokio::spawn(operations).await.unwrap() {
        let error: Error = result.unwrap_err();
        is_an_ordinary_error(&error);
        assert_eq!(error.kind(), ErrorKind::NotATable);
        assert!(error.to_string().starts_with(&url));
    }
}
