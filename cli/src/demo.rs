//! `dredger demo`: a streaming writer, the real handlers, and a check of the rows by the `deltalake` crate.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use dredger_core::internal::{Layers, Mode, WatchOptions, Watcher};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use serde_json::{Value, json};

use crate::{Outcome, Reply};

const COMMITS: i64 = 150;
const ROWS_PER_FILE: i64 = 200;
const REGIONS: [&str; 3] = ["americas", "asia", "europe"];

type Row = (i64, String, String);

pub async fn run() -> Outcome {
    let scratch = tempfile::tempdir()?;
    let table = scratch.path().join("clicks");
    fs::create_dir_all(table.join("_delta_log"))?;
    let mut layers = Layers::default();
    // The writer commits in seconds what would take it hours.
    layers.flags.set("cooldown", "0s")?;
    let options = WatchOptions {
        state: scratch.path().join("state"),
        rules: None,
        catalog: None,
        mode: Mode::Compact,
        interval: Duration::ZERO,
        layers,
        memory: None,
    };
    let watcher = Watcher::new(&table.to_string_lossy(), options).await?;

    let mut written = Vec::new();
    commit(&table, &definition())?;
    for number in 0..COMMITS {
        let mut actions = Vec::new();
        for (position, region) in (0..).zip(REGIONS) {
            actions.push(write_file(
                &table,
                region,
                (number * REGIONS.len() as i64 + position) * ROWS_PER_FILE,
                &mut written,
            )?);
        }
        watcher.notify(&commit(&table, &actions)?).await?;
    }

    let (files_after, mut read) = read_table(&table).await?;
    read.sort_unstable();
    let files_before = COMMITS as usize * REGIONS.len();
    let jobs = watcher.jobs_enqueued();
    let is_intact = read == written;
    let lines = vec![
        format!(
            "A writer streamed {COMMITS} small commits into {} partitions.",
            REGIONS.len()
        ),
        format!("The handlers counted each commit, and enqueued and ran {jobs} compaction jobs."),
        format!("  files  {files_before} before, {files_after} after"),
        format!(
            "  rows   {} written, {} read back through deltalake, {}",
            written.len(),
            read.len(),
            if is_intact { "all equal" } else { "DIFFERENT" }
        ),
    ];
    let report = json!({
        "files_before": files_before,
        "files_after": files_after,
        "rows_written": written.len(),
        "rows_read": read.len(),
        "jobs": jobs,
    });
    Reply::new(&report, lines, !is_intact)
}

fn definition() -> [Value; 2] {
    let columns = [("id", "long"), ("page", "string"), ("region", "string")];
    let fields = columns
        .map(|(name, kind)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}}));
    let metadata = json!({
        "id": "demo", "format": {"provider": "parquet", "options": {}}, "partitionColumns": ["region"], "configuration": {},
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
    });
    [
        json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}),
        json!({"metaData": metadata}),
    ]
}

fn commit_keys(table: &Path) -> impl Iterator<Item = (String, bool)> {
    (0u64..)
        .map(|version| format!("_delta_log/{version:020}.json"))
        .map(|key| (key.clone(), table.join(key).exists()))
}

fn commit(table: &Path, actions: &[Value]) -> Outcome<String> {
    let (key, _) = commit_keys(table)
        .find(|(_, exists)| !exists)
        .unwrap_or_default();
    fs::write(
        table.join(&key),
        actions
            .iter()
            .map(|action| format!("{action}\n"))
            .collect::<String>(),
    )?;
    Ok(key)
}

#[expect(
    clippy::disallowed_methods,
    reason = "this stands in for a real writer"
)]
fn write_file(table: &Path, region: &str, first_id: i64, written: &mut Vec<Row>) -> Outcome<Value> {
    let ids = first_id..first_id + ROWS_PER_FILE;
    let pages: Vec<String> = ids
        .clone()
        .map(|id| format!("/shop/item-{}", id * 7_919 % 1_000))
        .collect();
    written.extend(
        ids.clone()
            .zip(&pages)
            .map(|(id, page)| (id, page.clone(), region.into())),
    );
    let columns: [(&str, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids))),
        ("page", Arc::new(StringArray::from(pages))),
    ];
    let batch = RecordBatch::try_from_iter(columns)?;

    let path = format!("region={region}/part-{first_id:08}.parquet");
    fs::create_dir_all(table.join(format!("region={region}")))?;
    let mut writer = ArrowWriter::try_new(File::create(table.join(&path))?, batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    let size = fs::metadata(table.join(&path))?.len();
    let millis = SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)?
        .as_millis();
    Ok(json!({"add": {
        "path": path,
        "partitionValues": {"region": region},
        "size": size,
        "modificationTime": millis,
        "dataChange": true,
    }}))
}

/// The number of live files, and their rows. `deltalake` says which files those are.
async fn read_table(table: &Path) -> Outcome<(usize, Vec<Row>)> {
    let url = deltalake::ensure_table_uri(table.to_string_lossy())?;
    let opened = deltalake::open_table(url).await?;
    let mut live = Vec::new();
    for file in opened.snapshot()?.log_data() {
        let region = file.partition_values_map().remove("region").flatten();
        live.push((file.path().into_owned(), region.unwrap_or_default()));
    }
    let mut rows = Vec::new();
    for (path, region) in &live {
        for batch in ParquetRecordBatchReader::try_new(File::open(table.join(path))?, 8_192)? {
            let batch = batch?;
            let ids = batch.column(0).as_primitive::<Int64Type>();
            let pages = batch.column(1).as_string::<i32>();
            rows.extend(
                ids.iter()
                    .flatten()
                    .zip(pages.iter().flatten())
                    .map(|(id, page)| (id, page.into(), region.clone())),
            );
        }
    }
    Ok((live.len(), rows))
}
