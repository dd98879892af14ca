//! Writes a checkpoint as one classic-named file, which suits tables with and without `v2Checkpoint`.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_json::ReaderBuilder;
use arrow_schema::SchemaRef;
use bytes::Bytes;
use dredger_base::{Error, ErrorKind, MIB, Result, Time};
use dredger_store::{ObjectWriter, Parts, Put, PutMode};
use dredger_table::Table;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::form::{AddForm, action_schema};
use super::hint::write_hint;
use crate::log::{Action, Add, Detail, Domain, Entry, Remove, file_alias, log_key};
use crate::schema::stats_fields;
use crate::snapshot::{DeltaSnapshot, Features};

const BATCH_ROWS: usize = 2_048;
const UPLOAD_MEMORY_BYTES: u64 = 32 * MIB;

/// A checkpoint of which all but the end has been handed on.
struct Encoded {
    rest: Parts,
    actions: usize,
    bytes: usize,
}

/// Writes the checkpoint of `snapshot`, with the tombstones since `cutoff`. Returns false if another writer was first.
pub async fn write_checkpoint(
    table: &Table,
    snapshot: &DeltaSnapshot,
    features: &Features,
    cutoff: Time,
) -> Result<bool> {
    let key = log_key(
        table,
        &format!("{:020}.checkpoint.parquet", snapshot.version),
    );
    let store = table.root.store.clone();
    let protection = snapshot.protection.clone();
    let mut object =
        ObjectWriter::new(store, key, PutMode::Create, protection, UPLOAD_MEMORY_BYTES);
    let result = upload(table, snapshot, features, cutoff, &mut object).await;
    if !matches!(result, Ok(true)) {
        object.abandon().await;
    }
    result
}

async fn upload(
    table: &Table,
    snapshot: &DeltaSnapshot,
    features: &Features,
    cutoff: Time,
    object: &mut ObjectWriter,
) -> Result<bool> {
    let (sender, mut full_parts) = unbounded_channel();
    let form = AddForm::of(table, snapshot, features).await?;
    let writer = Writer::new(form, features, sender)?;
    let mut encoding = Box::pin(encode(table, snapshot, writer, features, cutoff));
    // The encoding rests while parts wait for their turn, which bounds the memory.
    let encoded = loop {
        tokio::select! {
            biased;
            Some(parts) = full_parts.recv() => object.send(parts).await?,
            encoded = &mut encoding => break encoded?,
        }
    };
    while let Ok(parts) = full_parts.try_recv() {
        object.send(parts).await?;
    }
    let is_superseded = !snapshot.confirm(table).await?.checkpoints.is_empty();
    if is_superseded || object.finish(encoded.rest).await? == Put::Lost {
        return Ok(false);
    }
    let hint =
        json!({"version": snapshot.version, "size": encoded.actions, "sizeInBytes": encoded.bytes});
    write_hint(table, snapshot, &hint).await?;
    Ok(true)
}

async fn encode(
    table: &Table,
    snapshot: &DeltaSnapshot,
    mut writer: Writer,
    features: &Features,
    cutoff: Time,
) -> Result<Encoded> {
    let state = &snapshot.state;
    let candidates = features
        .schema
        .stats_candidates(&features.partition_columns);
    if features.has("v2Checkpoint") {
        writer.push_json(&json!({"checkpointMetadata": {"version": snapshot.version}}))?;
    }
    writer.push(Action::Protocol(state.protocol.clone()))?;
    writer.push(Action::Metadata(state.metadata.clone()))?;
    state
        .transactions
        .values()
        .try_for_each(|txn| writer.push(Action::Txn(txn.clone())))?;
    for (domain, configuration) in state.domains.clone() {
        writer.push(Action::DomainMetadata(Domain {
            domain,
            configuration,
            removed: false,
        }))?;
    }
    let mut live = HashSet::new();
    let mut removed = HashSet::new();
    let push_file = |entry| match entry {
        Entry::Live(add) => {
            live.insert(file_alias(table, &add.path, add.deletion_vector.as_deref()));
            writer.push(Action::Add(Add {
                data_change: false,
                ..add
            }))
        }
        Entry::Removed(remove) => {
            let vector = remove.deletion_vector.as_deref();
            removed.insert(file_alias(table, &remove.path, vector));
            if remove
                .deletion_timestamp
                .is_some_and(|at| at < cutoff.timestamp_millis())
            {
                return Ok(());
            }
            writer.push(Action::Remove(Remove {
                data_change: false,
                ..remove
            }))
        }
    };
    let detail = Detail::Everything(stats_fields(&candidates));
    snapshot.scan(table, detail, push_file).await?;
    if !live.is_disjoint(&removed) {
        return Err(Error::refused(
            "no checkpoint was written: the log removes a file under another spelling than it was added with, or in \
             the commit that adds it, so readers disagree on whether it is live",
        )
        .with_remedy("let the table's own writer checkpoint it"));
    }
    writer.finish()
}

struct Writer {
    /// The schema that the JSON form of actions has.
    plain: SchemaRef,
    form: AddForm,
    parquet: ArrowWriter<Parts>,
    full_parts: UnboundedSender<Vec<Bytes>>,
    pending: Vec<u8>,
    actions: usize,
}

impl Writer {
    fn new(
        form: AddForm,
        features: &Features,
        full_parts: UnboundedSender<Vec<Bytes>>,
    ) -> Result<Self> {
        let plain = action_schema(features.has("v2Checkpoint"));

        let schema = form.apply(RecordBatch::new_empty(plain.clone()))?.schema();
        // Older Athena and Trino cannot read a checkpoint that has page indexes.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_max_row_group_bytes(Some(32 * MIB as usize));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let parquet = ArrowWriter::try_new_with_options(Parts::default(), schema, options)?;
        Ok(Self {
            plain,
            form,
            parquet,
            full_parts,
            pending: Vec::new(),
            actions: 0,
        })
    }

    fn push(&mut self, action: Action) -> Result<()> {
        self.push_json(&action)
    }

    fn push_json(&mut self, action: &impl serde::Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.pending, action)?;
        self.actions += 1;
        if self.actions.is_multiple_of(BATCH_ROWS) {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        for batch in ReaderBuilder::new(self.plain.clone())
            .with_batch_size(BATCH_ROWS)
            .build(&self.pending[..])?
        {
            self.parquet.write(&self.form.apply(batch?)?)?;
        }
        self.pending.clear();
        let parts = self.parquet.inner_mut().take_full();
        if !parts.is_empty() {
            self.full_parts
                .send(parts)
                .map_err(Error::wrap(ErrorKind::Transient))?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Encoded> {
        self.flush()?;
        self.parquet.finish()?;
        let bytes = self.parquet.bytes_written();
        Ok(Encoded {
            rest: std::mem::take(self.parquet.inner_mut()),
            actions: self.actions,
            bytes,
        })
    }
}
