//! Has `deltalake` list the live files.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, RecordBatch, StructArray};
use async_trait::async_trait;
use deltalake::kernel::Snapshot;
use deltalake::kernel::engine::arrow_data::EngineDataArrowExt;
use deltalake::logstore::{StorageConfig, default_logstore};
use dredger_base::{Deadline, Result, budget};
use dredger_delta::{DeletionVector, Location, file_identity, is_relative, locate};
use dredger_table::{FileIdentity, Reading, SecondReader, SeenFile, Table, View};
use futures::{FutureExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use tokio::runtime::Runtime;
use url::Url;

use crate::log_store::LogStore;

/// Where `deltalake` is told that the table is, so that no key of ours need be written as a URL.
const ROOT_URL: &str = "memory:///";

/// Where the library runs its tasks. An abandoned reading panics if their runtime stops, and this one never does.
static LIBRARY_RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);

type LibraryResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Reads the log through our store, and nothing else of ours.
pub struct Deltalake {
    pub deadline: Deadline,
}

#[async_trait]
impl SecondReader for Deltalake {
    fn name(&self) -> &'static str {
        "deltalake"
    }

    async fn read(
        &self,
        table: &Table,
        view: View,
        visit: &mut (dyn FnMut(SeenFile) + Send),
    ) -> Result<Reading> {
        let log = LogStore::new(table, view.hidden);
        // The library's threads outlive an abandoned reading, until a request of theirs fails.
        let _closes_when_dropped = log.guard();
        let reading = AssertUnwindSafe(read_files(table, log.clone(), view.version, visit));
        let deadline = self.deadline.leaving(budget::FOR_WHAT_IS_CROSS_CHECKED);
        let result = deadline.bound(reading.catch_unwind().map(Ok)).await;
        if let Some(error) = log.first_failure() {
            return Err(error);
        }
        Ok(match result {
            Ok(Ok(Ok(()))) => Reading::Whole,
            Ok(Ok(Err(error))) => Reading::Unable(first_line(&error.to_string())),
            Ok(Err(_)) => Reading::Unable("it crashed".into()),
            Err(_) => Reading::Unable("it needed more than its share of the time limit".into()),
        })
    }
}

/// The rest can be a backtrace.
fn first_line(message: &str) -> String {
    dredger_base::abridged(message.lines().next().unwrap_or_default().into())
}

async fn read_files(
    table: &Table,
    log: LogStore,
    version: Option<u64>,
    visit: &mut (dyn FnMut(SeenFile) + Send),
) -> LibraryResult<()> {
    let log = Arc::new(log);
    let root = Url::parse(ROOT_URL)?;
    let log = default_logstore(log.clone(), log, &root, &StorageConfig::default());
    let engine = {
        // An engine keeps to the runtime in which it is made.
        let _entered = LIBRARY_RUNTIME.as_ref()?.enter();
        log.engine(None)
    };
    let snapshot = Snapshot::try_new_with_engine(engine.clone(), root, version).await?;
    let scan = snapshot.scan_builder().with_skip_stats(true).build()?;
    let mut batches = scan.scan_metadata(engine);
    while let Some(metadata) = batches.try_next().await? {
        let batch = metadata
            .scan_files
            .apply_selection_vector()?
            .try_into_record_batch()?;
        for row in 0..batch.num_rows() {
            visit(seen_file(table, &batch, row).ok_or("its list of files has an unknown form")?);
        }
    }
    Ok(())
}

fn seen_file(table: &Table, batch: &RecordBatch, row: usize) -> Option<SeenFile> {
    let path = batch
        .column_by_name("path")?
        .as_string_opt::<i32>()?
        .value(row);
    let vectors = batch.column_by_name("deletionVector")?.as_struct_opt()?;
    let vector = vector_at(vectors, row);
    let vector_path = vector.as_ref().and_then(|it| it.file_path().ok()?);
    let paths = [Some(path), vector_path.as_deref()].into_iter().flatten();
    Some(SeenFile {
        path: path.into(),
        identity: FileIdentity(file_identity(path, vector.as_ref())),
        keys: paths.filter_map(|path| key_of(table, path)).collect(),
    })
}

fn vector_at(vectors: &StructArray, row: usize) -> Option<DeletionVector> {
    let field = |name| {
        let column = vectors.column_by_name(name)?;
        (vectors.is_valid(row) && column.is_valid(row)).then_some(column)
    };
    let text = |name| Some(field(name)?.as_string_opt::<i32>()?.value(row).to_owned());
    let offset = field("offset").and_then(|column| column.as_primitive_opt::<Int32Type>());
    Some(DeletionVector {
        storage_type: text("storageType")?,
        path_or_inline_dv: text("pathOrInlineDv")?,
        offset: offset.map(|offsets| offsets.value(row).unsigned_abs()),
        // These are no part of its identity.
        size_in_bytes: 0,
        cardinality: 0,
    })
}

fn key_of(table: &Table, path: &str) -> Option<String> {
    if is_relative(path) {
        // Not by `locate`, so that a mistake there shows too.
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        return Some(table.root.key(&decoded));
    }
    match locate(table, path) {
        Ok(Location::Key(key)) => Some(key),
        _ => None,
    }
}
