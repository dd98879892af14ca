//! The two changes that Dredger makes to a table's metadata, and how they are made where no server makes them.

use std::collections::BTreeSet;

use dredger_base::{Result, Time};
use serde_json::{Value, json};

use super::table::{MAIN_BRANCH, Metadata};

const DEFAULT_LOGGED_VERSIONS: u64 = 100;

/// Snapshots and refs to remove.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expired {
    pub snapshots: BTreeSet<i64>,
    pub refs: Vec<String>,
}

/// A change to a table's metadata.
pub enum Update {
    /// With the snapshot's record. The main branch moves to it.
    AddSnapshot(Value),
    Expire(Expired),
}

/// The metadata that follows a version.
pub struct NextMetadata {
    pub json: Value,
    /// The earlier metadata files that the table wants deleted once this is committed.
    pub outdated: Vec<String>,
}

/// The main branch at a new snapshot, with the retention that it had.
pub fn moved_main(metadata: &Metadata, snapshot: &Value) -> Value {
    let mut main = metadata.json["refs"][MAIN_BRANCH]
        .as_object()
        .cloned()
        .unwrap_or_default();
    main.insert("type".into(), "branch".into());
    main.insert("snapshot-id".into(), snapshot["snapshot-id"].clone());
    main.into()
}

/// Changes the list under `key`, which may be absent. `Metadata` has parsed it, so it is no other kind of value.
fn edit_list<T>(json: &mut Value, key: &str, edit: impl FnOnce(&mut Vec<Value>) -> T) -> T {
    let mut list = match json[key].take() {
        Value::Array(list) => list,
        _ => Vec::new(),
    };
    let result = edit(&mut list);
    json[key] = list.into();
    result
}

impl Update {
    /// Fields that Dredger does not know stay as they are.
    pub fn apply_to(&self, metadata: &Metadata, its_path: &str, now: Time) -> Result<NextMetadata> {
        let mut json = metadata.json.clone();
        json["last-updated-ms"] = now.timestamp_millis().max(metadata.last_updated_ms).into();
        match self {
            Self::AddSnapshot(snapshot) => add_snapshot(&mut json, metadata, snapshot),
            Self::Expire(expired) => remove(&mut json, expired),
        }
        let most = metadata
            .number("write.metadata.previous-versions-max")?
            .unwrap_or(DEFAULT_LOGGED_VERSIONS);
        let previous = json!({"timestamp-ms": metadata.last_updated_ms, "metadata-file": its_path});
        let unlogged: Vec<Value> = edit_list(&mut json, "metadata-log", |log| {
            log.push(previous);
            log.drain(..log.len().saturating_sub(most.max(1) as usize))
                .collect()
        });
        let is_deleting = metadata
            .properties
            .is_on("write.metadata.delete-after-commit.enabled");
        let paths = unlogged
            .iter()
            .filter_map(|entry| entry["metadata-file"].as_str());
        Ok(NextMetadata {
            json,
            outdated: paths.filter(|_| is_deleting).map(String::from).collect(),
        })
    }
}

fn add_snapshot(json: &mut Value, metadata: &Metadata, snapshot: &Value) {
    let id = &snapshot["snapshot-id"];
    let logged = json!({"snapshot-id": id, "timestamp-ms": snapshot["timestamp-ms"]});
    edit_list(json, "snapshots", |snapshots| {
        snapshots.push(snapshot.clone())
    });
    edit_list(json, "snapshot-log", |log| log.push(logged));
    json["current-snapshot-id"] = id.clone();
    json["refs"][MAIN_BRANCH] = moved_main(metadata, snapshot);
    if let Some(sequence) = snapshot.get("sequence-number") {
        json["last-sequence-number"] = sequence.clone();
    }
    if let Some((first, rows)) = snapshot["first-row-id"]
        .as_i64()
        .zip(snapshot["added-rows"].as_i64())
    {
        json["next-row-id"] = first.saturating_add(rows).into();
    }
}

fn remove(json: &mut Value, expired: &Expired) {
    let is_expired = |item: &Value| {
        let id = item["snapshot-id"].as_i64();
        id.is_some_and(|id| expired.snapshots.contains(&id))
    };
    for key in ["snapshots", "statistics", "partition-statistics"] {
        edit_list(json, key, |items| items.retain(|item| !is_expired(item)));
    }
    // With a gap in the log, time travel would answer with a snapshot that was not current then.
    edit_list(json, "snapshot-log", |log| {
        let first_kept = log.iter().rposition(is_expired).map_or(0, |last| last + 1);
        log.drain(..first_kept);
    });
    if let Some(refs) = json["refs"].as_object_mut() {
        refs.retain(|name, _| !expired.refs.contains(name));
    }
}
