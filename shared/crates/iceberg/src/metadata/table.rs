//! A table's metadata. The JSON is kept beside what is parsed from it, so that a commit can carry over unknown fields.

use std::collections::{BTreeMap, HashMap};

use dredger_base::{Error, Result, Topic};
use dredger_table::Properties;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::snapshots::{SnapshotRecord, parse_snapshots};
use super::transform::Transform;
use super::types::{Field, Leaf, Primitive, leaves};
use super::verbatim::Verbatim;

pub const MAIN_BRANCH: &str = "main";
pub const LATEST_FORMAT_VERSION: u64 = 3;
/// Format 1 may leave the ids of partition fields unsaid. They then count from here.
const FIRST_PARTITION_FIELD_ID: i32 = 1_000;

// The lists that can grow with every commit.
pub const SNAPSHOTS: &str = "snapshots";
pub const SNAPSHOT_LOG: &str = "snapshot-log";
pub const STATISTICS: &str = "statistics";
pub const PARTITION_STATISTICS: &str = "partition-statistics";
const LONG_LISTS: [&str; 4] = [SNAPSHOTS, SNAPSHOT_LOG, STATISTICS, PARTITION_STATISTICS];

/// The parts of a metadata file that Dredger acts on.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub format_version: u8,
    /// Format 1 may have none.
    pub table_uuid: Option<String>,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_updated_ms: i64,
    pub next_row_id: Option<i64>,
    pub current_schema_id: i32,
    pub schemas: Vec<Schema>,
    pub default_spec_id: i32,
    pub partition_specs: Vec<Spec>,
    #[serde(default)]
    pub default_sort_order_id: i32,
    #[serde(default)]
    pub sort_orders: Vec<SortOrder>,
    #[serde(default)]
    pub properties: Properties,
    #[serde(skip)]
    pub snapshots: Vec<SnapshotRecord>,
    #[serde(default)]
    pub refs: BTreeMap<String, Reference>,
    #[serde(skip)]
    pub snapshot_log: Vec<Verbatim<LoggedSnapshot>>,
    #[serde(default)]
    pub metadata_log: Vec<LoggedMetadata>,
    #[serde(skip)]
    pub statistics: Vec<Verbatim<StatisticsFile>>,
    #[serde(skip)]
    pub partition_statistics: Vec<Verbatim<StatisticsFile>>,
    /// Without the long lists, whose items keep their own text. The fields that format 1 may leave out are filled in.
    #[serde(skip)]
    pub json: Value,
    /// A hash of the bytes that it was parsed from.
    #[serde(skip)]
    pub file_hash: Option<u128>,
    /// The length of its text, unpacked.
    #[serde(skip)]
    pub text_bytes: u64,
    #[serde(skip)]
    snapshot_positions: HashMap<i64, usize>,
}

/// One version of the table's columns.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Schema {
    #[serde(rename = "schema-id", default)]
    pub id: i32,
    pub fields: Vec<Field>,
}

/// One way in which the table has been partitioned.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Spec {
    #[serde(rename = "spec-id")]
    pub id: i32,
    pub fields: Vec<PartitionField>,
}

/// A function of a column, by which rows are partitioned.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    /// A transform of several columns has none.
    #[serde(default)]
    pub source_id: i32,
    #[serde(default)]
    pub field_id: i32,
    pub name: String,
    pub transform: Transform,
}

/// An order that the table has asked of its writers.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct SortOrder {
    #[serde(rename = "order-id")]
    pub id: i32,
    pub fields: Vec<SortField>,
}

/// One key of a sort order.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortField {
    #[serde(default)]
    pub source_id: i32,
    pub transform: Transform,
    pub direction: String,
    pub null_order: String,
}

/// A branch or a tag.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Reference {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    pub min_snapshots_to_keep: Option<usize>,
    pub max_snapshot_age_ms: Option<i64>,
    pub max_ref_age_ms: Option<i64>,
}

/// When a snapshot became the current one.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LoggedSnapshot {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

/// An earlier metadata file.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LoggedMetadata {
    pub metadata_file: String,
    pub timestamp_ms: i64,
}

/// A file of statistics about one snapshot.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StatisticsFile {
    pub snapshot_id: i64,
    pub statistics_path: String,
    #[serde(default)]
    pub blob_metadata: Vec<Blob>,
}

/// One statistic in such a file.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Blob {
    /// That of the snapshot that it was computed from.
    #[serde(default)]
    pub sequence_number: i64,
}

/// Whether a snapshot builds on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ancestry {
    Descends,
    Diverged,
    /// The snapshots that would show it have expired.
    Unknown,
}

/// Adds what later formats require and format 1 says in another way.
fn fill_in(json: &mut Value) {
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    if json.get("schemas").is_none() {
        let id = json["schema"]["schema-id"].as_i64().unwrap_or(0);
        if let Some(schema) = json["schema"].as_object_mut() {
            schema.insert("schema-id".into(), id.into());
        }
        json["schemas"] = json!([json["schema"]]);
        json["current-schema-id"] = id.into();
    }
    if json.get("partition-specs").is_none() {
        json["partition-specs"] = json!([{"spec-id": 0, "fields": json["partition-spec"]}]);
        json["default-spec-id"] = 0.into();
    }
    let current = json["current-snapshot-id"].as_i64().filter(|id| *id != -1);
    let may_hold_main = json.get("refs").is_none_or(Value::is_object);
    if let Some(id) = current.filter(|_| may_hold_main && json["refs"].get(MAIN_BRANCH).is_none()) {
        json["refs"][MAIN_BRANCH] = json!({"snapshot-id": id, "type": "branch"});
    }
}

/// The text of each field of the metadata.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn not_json(error: serde_json::Error) -> Error {
    Error::from(error)
        .with_remedy("restore it")
        .with_topic(Topic::NoTable)
}

fn not_valid(error: serde_json::Error) -> Error {
    damaged(&format!("is not valid: {error}")).with_source(error)
}

fn without_long_lists(fields: &Fields<'_>) -> Result<Value> {
    let mut json = Map::new();
    for (name, text) in fields {
        if !LONG_LISTS.contains(&name.as_str()) {
            let value: Value = serde_json::from_str(text.get()).map_err(not_json)?;
            json.insert(name.clone(), value);
        }
    }
    Ok(Value::Object(json))
}

/// Empty if it is absent or null.
fn long_list<'a, T: Deserialize<'a>>(fields: &Fields<'a>, name: &str) -> Result<Vec<T>> {
    let text: &'a RawValue = fields.get(name).copied().unwrap_or(RawValue::NULL);
    let list: Option<Vec<T>> = serde_json::from_str(text.get()).map_err(not_valid)?;
    Ok(list.unwrap_or_default())
}

impl Metadata {
    #[cfg(test)]
    pub fn parse(json: Value) -> Result<Self> {
        Self::from_text(json.to_string().as_bytes(), None)
    }

    /// It shares the snapshots that an `earlier` version has too.
    pub fn from_text(text: &[u8], earlier: Option<&Self>) -> Result<Self> {
        let fields: Fields<'_> = serde_json::from_slice(text).map_err(not_json)?;
        let mut json = without_long_lists(&fields)?;
        if json.get("view-uuid").is_some() {
            return Err(Error::refused("it is a view")
                .with_remedy("name a table")
                .with_topic(Topic::NoTable));
        }
        match json["format-version"].as_u64() {
            Some(1..=LATEST_FORMAT_VERSION) => {}
            Some(other) => {
                let cause = format!(
                    "its format version is {other}, and Dredger knows 1 to {LATEST_FORMAT_VERSION}"
                );
                return Err(
                    Error::refused(cause).with_remedy("maintain it with the engine that writes it")
                );
            }
            None => return Err(damaged("has no format-version").with_topic(Topic::NoTable)),
        }
        fill_in(&mut json);
        let mut metadata = Self::deserialize(&json).map_err(not_valid)?;
        metadata.json = json;
        metadata.text_bytes = text.len() as u64;
        let known = earlier
            .map(|it| it.snapshots.as_slice())
            .unwrap_or_default();
        let positions = earlier.map(|it| &it.snapshot_positions);
        let texts = long_list(&fields, SNAPSHOTS)?;
        metadata.snapshots = parse_snapshots(texts, known, positions).map_err(not_valid)?;
        metadata.snapshot_log = long_list(&fields, SNAPSHOT_LOG)?;
        metadata.statistics = long_list(&fields, STATISTICS)?;
        metadata.partition_statistics = long_list(&fields, PARTITION_STATISTICS)?;
        for spec in &mut metadata.partition_specs {
            let numbered = spec.fields.iter_mut().zip(FIRST_PARTITION_FIELD_ID..);
            for (field, id) in numbered.filter(|(field, _)| field.field_id == 0) {
                field.field_id = id;
            }
        }
        let snapshots = metadata.snapshots.iter().enumerate();
        metadata.snapshot_positions = snapshots.map(|(at, snapshot)| (snapshot.id, at)).collect();
        metadata.check()?;
        Ok(metadata)
    }

    fn check(&self) -> Result<()> {
        if self
            .schemas
            .iter()
            .all(|it| it.id != self.current_schema_id)
        {
            return Err(damaged("lacks its current schema"));
        }
        self.spec(self.default_spec_id)?;
        for (name, reference) in &self.refs {
            if self.snapshot(reference.snapshot_id).is_none() {
                return Err(damaged(&format!("lacks the snapshot of {name}")));
            }
        }
        let current = self.json["current-snapshot-id"]
            .as_i64()
            .filter(|id| *id != -1);
        if current.is_some() && current != self.head().map(|head| head.id) {
            return Err(damaged("has a current snapshot that is not that of main"));
        }
        Ok(())
    }

    /// This metadata as it was when `head` was the main branch's snapshot, as far as a plan depends on that.
    pub fn set_back_to(&self, head: &Value, last_sequence_number: i64) -> Result<Self> {
        let mut earlier = Self {
            last_sequence_number,
            // It must never be taken for the file that the catalog points to.
            file_hash: None,
            ..self.clone()
        };
        let text = serde_json::value::to_raw_value(head)?;
        for head in parse_snapshots(vec![&text], &[], None)? {
            let main = json!({"snapshot-id": head.id, "type": "branch"});
            earlier
                .refs
                .insert(MAIN_BRANCH.into(), serde_json::from_value(main)?);
            if self.snapshot(head.id).is_none() {
                let position = earlier.snapshots.len();
                earlier.snapshot_positions.insert(head.id, position);
                earlier.snapshots.push(head);
            }
        }
        Ok(earlier)
    }

    /// The current ones.
    pub fn columns(&self) -> &[Field] {
        let current = self
            .schemas
            .iter()
            .find(|it| it.id == self.current_schema_id);
        current.map_or(&[], |schema| &schema.fields)
    }

    /// As the current schema has it, or else as the last one did that had it.
    pub fn leaf(&self, id: i32) -> Option<Leaf<'_>> {
        let earlier = self.schemas.iter().rev().map(|it| it.fields.as_slice());
        let schemas = std::iter::once(self.columns()).chain(earlier);
        schemas.flat_map(leaves).find(|leaf| leaf.field.id == id)
    }

    pub fn spec(&self, id: i32) -> Result<&Spec> {
        let found = self.partition_specs.iter().find(|spec| spec.id == id);
        found.ok_or_else(|| damaged(&format!("lacks the partition spec {id}")))
    }

    /// The type of the values that `field` gives.
    pub fn partition_type(&self, field: &PartitionField) -> Result<Primitive> {
        let source = self.leaf(field.source_id).map(|leaf| leaf.kind.clone());
        let source = source.filter(|kind| kind.arrow_type().is_some());
        match &field.transform {
            Transform::Bucket(_) | Transform::Year | Transform::Month | Transform::Hour => {
                Ok(Primitive::Int)
            }
            Transform::Day => Ok(Primitive::Date),
            Transform::Void => Ok(source.unwrap_or(Primitive::Int)),
            Transform::Identity | Transform::Truncate(_) => source.ok_or_else(|| {
                damaged(&format!(
                    "lacks the column of the partition field {}",
                    field.name
                ))
            }),
            Transform::Unknown(name) => Err(Error::refused(format!(
                "it is partitioned by the unknown transform {name}"
            ))
            .with_remedy("maintain it with the engine that writes it")),
        }
    }

    pub fn snapshot(&self, id: i64) -> Option<&SnapshotRecord> {
        self.snapshots.get(*self.snapshot_positions.get(&id)?)
    }

    /// When the oldest metadata file in its log was written, in milliseconds.
    pub fn log_start(&self) -> i64 {
        self.metadata_log
            .first()
            .map_or(self.last_updated_ms, |first| first.timestamp_ms)
    }

    /// The branches that are ahead of main, and can be published only for as long as main stays where it is.
    pub fn waiting_branches(&self) -> impl Iterator<Item = (&String, &Reference)> {
        let head = self.head().map(|head| head.id);
        self.refs.iter().filter(move |(_, it)| {
            it.is_branch()
                && head.is_some()
                && self.ancestors(it.snapshot_id).any(|it| it.parent == head)
        })
    }

    /// The latest snapshot of the main branch. An empty table has none.
    pub fn head(&self) -> Option<&SnapshotRecord> {
        self.snapshot(self.refs.get(MAIN_BRANCH)?.snapshot_id)
    }

    /// The snapshot itself, then its parent, and so on, as far as they have not expired.
    pub fn ancestors(&self, id: i64) -> impl Iterator<Item = &SnapshotRecord> {
        let chain = std::iter::successors(self.snapshot(id), |child| self.snapshot(child.parent?));
        // Damaged metadata could lead round in a circle.
        chain.take(self.snapshots.len())
    }

    /// Whether the main branch builds on `earlier`.
    pub fn ancestry(&self, earlier: &SnapshotRecord) -> Ancestry {
        let Some(head) = self.head() else {
            return Ancestry::Diverged;
        };
        let mut oldest = head;
        for ancestor in self.ancestors(head.id) {
            if ancestor.id == earlier.id || ancestor.parent == Some(earlier.id) {
                return Ancestry::Descends;
            }
            oldest = ancestor;
        }
        let order = |it: &SnapshotRecord| (it.sequence_number, it.timestamp_ms);
        // Having no parent proves nothing: PyIceberg erases the id of one that it expires.
        if order(oldest) < order(earlier) {
            Ancestry::Diverged
        } else {
            Ancestry::Unknown
        }
    }
}

impl Reference {
    pub fn is_branch(&self) -> bool {
        self.kind.eq_ignore_ascii_case("branch")
    }
}

impl Spec {
    pub fn is_unpartitioned(&self) -> bool {
        self.fields
            .iter()
            .all(|field| field.transform == Transform::Void)
    }
}

fn damaged(what: &str) -> Error {
    Error::damaged(format!("its metadata {what}"))
        .with_remedy("point the catalog at an earlier metadata file")
}
