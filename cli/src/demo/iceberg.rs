//! The demo's Iceberg table, of format 1 in Hadoop's layout. It is written and read with none of the core's code.

use std::fs::{self, File};
use std::path::Path;

use apache_avro::{Reader, Schema, Writer};
use serde_json::{Value, json};

use super::script::{DataFile, ROWS_PER_FILE, Script, now_millis};
use crate::reply::Outcome;

pub const SCRIPT: Script = Script {
    commits: 70,
    catalog: Some("hadoop"),
    reader: "its manifests",
    create,
    append,
};

const ADDED: i32 = 1;
const DELETED: i32 = 2;

fn metadata_key(version: usize) -> String {
    format!("metadata/v{version}.metadata.json")
}

fn create(table: &Path) -> Outcome<()> {
    fs::create_dir_all(table.join("metadata"))?;
    let columns = [
        (1, "id", "long"),
        (2, "page", "string"),
        (3, "region", "string"),
    ];
    let fields = columns
        .map(|(id, name, kind)| json!({"id": id, "name": name, "type": kind, "required": false}));
    let metadata = json!({
        "format-version": 1, "location": table, "last-updated-ms": now_millis()?, "last-column-id": 3,
        "schema": {"type": "struct", "fields": fields}, "snapshots": [],
        "partition-spec": [{"source-id": 3, "field-id": 1000, "name": "region", "transform": "identity"}],
    });
    Ok(fs::write(
        table.join(metadata_key(1)),
        metadata.to_string(),
    )?)
}

/// The number and the contents of the latest metadata file.
fn latest(table: &Path) -> Outcome<(usize, Value)> {
    let version = (1..)
        .take_while(|version| table.join(metadata_key(*version)).exists())
        .count();
    Ok((
        version,
        serde_json::from_slice(&fs::read(table.join(metadata_key(version)))?)?,
    ))
}

fn read_avro(path: &Value) -> Outcome<Vec<Value>> {
    let mut records = Vec::new();
    for record in Reader::new(File::open(path.as_str().unwrap_or_default())?)? {
        records.push(record?.try_into()?);
    }
    Ok(records)
}

fn write_avro(path: &Path, schema: &Value, records: Vec<Value>) -> Outcome<()> {
    let schema = Schema::parse_str(&schema.to_string())?;
    let mut writer = Writer::new(&schema, Vec::new())?;
    for record in records {
        writer.append_value(apache_avro::types::Value::try_from(record)?.resolve(&schema)?)?;
    }
    Ok(fs::write(path, writer.into_inner()?)?)
}

/// Each field has an id, a name and a type.
fn record_type(name: &str, fields: &[(i32, &str, Value)]) -> Value {
    let field =
        |(id, name, kind): &(i32, &str, Value)| json!({"field-id": id, "name": name, "type": kind});
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(field))})
}

fn entry_type() -> Value {
    let file = [
        (100, "file_path", json!("string")),
        (101, "file_format", json!("string")),
        (
            102,
            "partition",
            record_type("r102", &[(1000, "region", json!("string"))]),
        ),
        (103, "record_count", json!("long")),
        (104, "file_size_in_bytes", json!("long")),
    ];
    record_type(
        "manifest_entry",
        &[
            (0, "status", json!("int")),
            (2, "data_file", record_type("r2", &file)),
        ],
    )
}

fn manifest_type() -> Value {
    let fields = [
        (500, "manifest_path", "string"),
        (501, "manifest_length", "long"),
        (502, "partition_spec_id", "int"),
        (503, "added_snapshot_id", "long"),
        (504, "added_files_count", "int"),
        (505, "existing_files_count", "int"),
        (506, "deleted_files_count", "int"),
        (512, "added_rows_count", "long"),
        (513, "existing_rows_count", "long"),
        (514, "deleted_rows_count", "long"),
    ];
    record_type(
        "manifest_file",
        &fields.map(|(id, name, kind)| (id, name, json!(kind))),
    )
}

fn manifests(metadata: &Value) -> Outcome<Vec<Value>> {
    match metadata["snapshots"]
        .as_array()
        .and_then(|snapshots| snapshots.last())
    {
        Some(snapshot) => read_avro(&snapshot["manifest-list"]),
        None => Ok(Vec::new()),
    }
}

fn append(table: &Path, files: &[DataFile]) -> Outcome<String> {
    let (version, mut metadata) = latest(table)?;
    let snapshot_id = version;
    let entry = |file: &DataFile| {
        json!({"status": ADDED, "data_file": {
            "file_path": table.join(&file.path), "file_format": "PARQUET", "partition": {"region": file.region},
            "record_count": ROWS_PER_FILE, "file_size_in_bytes": file.size,
        }})
    };
    let manifest = table.join(format!("metadata/{snapshot_id}-m0.avro"));
    write_avro(&manifest, &entry_type(), files.iter().map(entry).collect())?;

    let mut manifests = manifests(&metadata)?;
    manifests.push(json!({
        "manifest_path": manifest, "manifest_length": fs::metadata(&manifest)?.len(), "partition_spec_id": 0,
        "added_snapshot_id": snapshot_id, "added_files_count": files.len(), "existing_files_count": 0,
        "deleted_files_count": 0, "added_rows_count": ROWS_PER_FILE * files.len() as i64, "existing_rows_count": 0,
        "deleted_rows_count": 0,
    }));
    let list = table.join(format!("metadata/snap-{snapshot_id}.avro"));
    write_avro(&list, &manifest_type(), manifests)?;

    let snapshot = json!({
        "snapshot-id": snapshot_id, "parent-snapshot-id": metadata["current-snapshot-id"], "timestamp-ms": now_millis()?,
        "manifest-list": list, "summary": {"operation": "append"},
    });
    metadata["snapshots"]
        .as_array_mut()
        .ok_or("the table has no snapshots")?
        .push(snapshot);
    metadata["current-snapshot-id"] = snapshot_id.into();
    metadata["refs"]["main"] = json!({"type": "branch", "snapshot-id": snapshot_id});
    let key = metadata_key(version + 1);
    fs::write(table.join(&key), metadata.to_string())?;
    Ok(key)
}

pub fn live_files(table: &Path) -> Outcome<Vec<DataFile>> {
    let mut live = Vec::new();
    for manifest in manifests(&latest(table)?.1)? {
        let entries = read_avro(&manifest["manifest_path"])?;
        for file in entries
            .iter()
            .filter(|entry| entry["status"] != DELETED)
            .map(|entry| &entry["data_file"])
        {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            live.push(DataFile {
                path: text(&file["file_path"]),
                region: text(&file["partition"]["region"]),
                size: file["file_size_in_bytes"].as_u64().unwrap_or_default(),
            });
        }
    }
    Ok(live)
}
