//! The demo's Delta table. The `deltalake` crate says which files to read back.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::script::{DataFile, Script, now_millis};
use crate::reply::Outcome;

pub const SCRIPT: Script = Script {
    commits: 150,
    catalog: None,
    reader: "deltalake",
    create,
    append,
};

fn create(table: &Path) -> Outcome<()> {
    fs::create_dir_all(table.join("_delta_log"))?;
    let columns = [("id", "long"), ("page", "string"), ("region", "string")];
    let fields = columns
        .map(|(name, kind)| json!({"name": name, "type": kind, "nullable": true, "metadata": {}}));
    let metadata = json!({
        "id": "demo", "format": {"provider": "parquet", "options": {}}, "partitionColumns": ["region"], "configuration": {},
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
    });
    let protocol = json!({"minReaderVersion": 1, "minWriterVersion": 2});
    commit(
        table,
        &[json!({"protocol": protocol}), json!({"metaData": metadata})],
    )
    .map(drop)
}

fn append(table: &Path, files: &[DataFile]) -> Outcome<String> {
    let millis = now_millis()?;
    let add = |file: &DataFile| {
        json!({"add": {
            "path": file.path,
            "partitionValues": {"region": file.region},
            "size": file.size,
            "modificationTime": millis,
            "dataChange": true,
        }})
    };
    commit(table, &Vec::from_iter(files.iter().map(add)))
}

fn commit(table: &Path, actions: &[Value]) -> Outcome<String> {
    let mut keys = (0u64..).map(|version| format!("_delta_log/{version:020}.json"));
    let key = keys
        .find(|key| !table.join(key).exists())
        .unwrap_or_default();
    let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
    fs::write(table.join(&key), lines)?;
    Ok(key)
}

pub async fn live_files(table: &Path) -> Outcome<Vec<DataFile>> {
    let url = deltalake::ensure_table_uri(table.to_string_lossy())?;
    let opened = deltalake::open_table(url).await?;
    let mut live = Vec::new();
    for file in opened.snapshot()?.log_data() {
        let region = file.partition_values_map().remove("region").flatten();
        live.push(DataFile {
            path: file.path().into_owned(),
            region: region.unwrap_or_default(),
            size: file.size() as u64,
        });
    }
    Ok(live)
}
