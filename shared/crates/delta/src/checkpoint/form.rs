//! The columns of the checkpoints that Dredger writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, StructArray, new_null_array};
use arrow_json::ReaderBuilder;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use dredger_base::{Error, Result};
use dredger_parquet::{StatsColumn, StatsKind, Type, parse_partition_values};
use dredger_table::{Table, parse};
use serde_json::value::RawValue;

use crate::log::{Detail, Entry};
use crate::schema::{collect_columns_with_minimum, stats_fields};
use crate::snapshot::{DeltaSnapshot, Features};

/// The actions as their JSON has them, `add` first.
#[rustfmt::skip]
pub fn action_schema(is_v2: bool) -> SchemaRef {
    let typed = |data_type: DataType| move |name: &str| Field::new(name, data_type.clone(), true);
    let [text, int, long, flag] = [DataType::Utf8, DataType::Int32, DataType::Int64, DataType::Boolean].map(typed);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let list = |name: &str| Field::new_list(name, text("element"), true);
    let map = |name: &str| Field::new_map(name, "key_value", text("key").with_nullable(false), text("value"), false, true);
    let file = |name: &str, own: Vec<Field>| {
        let vector = vec![text("storageType"), text("pathOrInlineDv"), int("offset"), int("sizeInBytes"), long("cardinality")];
        let shared = vec![
            text("path"), map("partitionValues"), long("size"), flag("dataChange"), map("tags"),
            group("deletionVector", vector), long("baseRowId"), long("defaultRowCommitVersion"),
        ];
        group(name, [shared, own].concat())
    };
    let mut actions = vec![
        file("add", vec![long("modificationTime"), text("clusteringProvider"), text("stats")]),
        file("remove", vec![long("deletionTimestamp"), flag("extendedFileMetadata")]),
        group("metaData", vec![
            text("id"), text("name"), text("description"), group("format", vec![text("provider"), map("options")]),
            text("schemaString"), list("partitionColumns"), map("configuration"), long("createdTime"),
        ]),
        group("protocol", vec![int("minReaderVersion"), int("minWriterVersion"), list("readerFeatures"), list("writerFeatures")]),
        group("txn", vec![text("appId"), long("version"), long("lastUpdated")]),
        group("domainMetadata", vec![text("domain"), text("configuration"), flag("removed")]),
    ];
    if is_v2 {
        actions.push(group("checkpointMetadata", vec![long("version"), map("tags")]));
        actions.push(group("sidecar", vec![text("path"), long("sizeInBytes"), long("modificationTime"), map("tags")]));
    }
    Arc::new(Schema::new(actions))
}

/// Which forms of statistics and partition values the table wants on its `add` actions.
pub struct AddForm {
    json_stats: bool,
    parsed_stats: Option<Fields>,
    parsed_partitions: Fields,
}

impl AddForm {
    pub async fn of(table: &Table, snapshot: &DeltaSnapshot, features: &Features) -> Result<Self> {
        let schema = &features.schema;
        let properties = &snapshot.state.metadata.configuration;
        let json_stats = properties
            .parse("delta.checkpoint.writeStatsAsJson", parse::switch)?
            .unwrap_or(true);
        if !properties
            .parse("delta.checkpoint.writeStatsAsStruct", parse::switch)?
            .unwrap_or(!json_stats)
        {
            // With neither form, deletion vectors would lose the row counts that they need.
            let json_stats = json_stats || features.has("deletionVectors");
            return Ok(Self {
                json_stats,
                parsed_stats: None,
                parsed_partitions: Fields::empty(),
            });
        }
        // A timestamp without a zone means what its reader's zone makes it, so it cannot be parsed for them.
        let parsed = |name: &String| match &schema
            .columns
            .iter()
            .find(|column| column.physical_name == *name)?
            .kind
        {
            Type::Primitive(DataType::Timestamp(_, Some(_))) => None,
            Type::Primitive(data_type) => Some(Field::new(name, data_type.clone(), true)),
            _ => None,
        };
        let parsed_partitions: Option<_> = features.partition_columns.iter().map(parsed).collect();
        let parsed_partitions = parsed_partitions.unwrap_or_default();
        let parsed_stats = Some(stats_fields(
            &parsed_columns(table, snapshot, features).await?,
        ));
        Ok(Self {
            json_stats,
            parsed_stats,
            parsed_partitions,
        })
    }

    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let (fields, columns, nulls) = batch.column(0).as_struct().clone().into_parts();
        let names = fields.iter().map(|field| field.name().clone());
        let mut add: Vec<(String, ArrayRef)> = names.zip(columns).collect();
        let column = |add: &[(String, ArrayRef)], wanted| {
            let found = add
                .iter()
                .find(|(name, _)| name == wanted)
                .map(|(_, column)| column.clone());
            found.ok_or_else(|| Error::damaged(format!("a checkpoint has no add.{wanted}")))
        };
        if !self.parsed_partitions.is_empty() {
            let parsed =
                parse_partitions(&column(&add, "partitionValues")?, &self.parsed_partitions)?;
            add.push(("partitionValues_parsed".into(), parsed));
        }
        if let Some(fields) = &self.parsed_stats {
            add.push((
                "stats_parsed".into(),
                parse_stats(column(&add, "stats")?.as_string(), fields)?,
            ));
        }
        add.retain(|(name, _)| self.json_stats || name != "stats");
        let fields = add
            .iter()
            .map(|(name, column)| Field::new(name, column.data_type().clone(), true))
            .collect();
        let columns = add.into_iter().map(|(_, column)| column).collect();
        let add = StructArray::try_new(fields, columns, nulls)?;
        let columns = [Arc::new(add) as ArrayRef]
            .into_iter()
            .chain(batch.columns()[1..].iter().cloned());
        let fields = batch.schema_ref().fields().iter().zip(columns);
        let named = fields.map(|(field, column)| (field.name(), column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(named)?)
    }
}

/// The columns of `stats_parsed`.
///
/// Not every writer gives bounds to booleans, or to columns that the table does not ask statistics for. Older readers
/// skip a file whose bound is null, so such a column has bounds here only if every file has them.
async fn parsed_columns(
    table: &Table,
    snapshot: &DeltaSnapshot,
    features: &Features,
) -> Result<Vec<StatsColumn>> {
    let indexed = features.stats_columns(&snapshot.state.metadata.configuration)?;
    let candidates = features
        .schema
        .stats_candidates(&features.partition_columns);
    let is_optional = |column: &StatsColumn| {
        matches!(column.kind, StatsKind::Bounds(_))
            && !(column.helps_skipping() && indexed.contains(column))
    };
    let mut on_every_file = candidates.to_vec();
    on_every_file.retain(|column| is_optional(column));
    if !on_every_file.is_empty() {
        let detail = Detail::Everything(stats_fields(&on_every_file));
        let narrow = |entry| {
            if let Entry::Live(add) = entry {
                let mut bounded = BTreeSet::new();
                collect_columns_with_minimum(
                    add.stats.as_deref().unwrap_or_default(),
                    &mut bounded,
                );
                on_every_file.retain(|column| bounded.contains(&column.path));
            }
            Ok(())
        };
        snapshot.scan(table, detail, narrow).await?;
    }
    let mut columns = Vec::new();
    for column in &candidates {
        if on_every_file.contains(column) || (indexed.contains(column) && !is_optional(column)) {
            columns.push(column.clone());
        } else if indexed.contains(column) {
            columns.push(StatsColumn {
                kind: StatsKind::NullCount,
                ..column.clone()
            });
        }
    }
    Ok(columns)
}

fn parse_partitions(maps: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
    let maps = maps.as_map();
    let keys = maps.keys().as_string::<i32>();
    let values = maps.values().as_string::<i32>();
    let parse = |field: &Arc<Field>| {
        let value = |entries: &[i32]| {
            let at = (entries[0] as usize..entries[1] as usize)
                .find(|&at| keys.value(at) == field.name())?;
            values.is_valid(at).then(|| values.value(at))
        };
        parse_partition_values(maps.offsets().windows(2).map(value), field.data_type())
    };
    let columns = fields.iter().map(parse).collect::<Result<_, _>>()?;
    let typed = StructArray::try_new(fields.clone(), columns, maps.nulls().cloned())?;
    Ok(Arc::new(typed))
}

fn parse_stats(texts: &StringArray, fields: &Fields) -> Result<ArrayRef> {
    let field = Field::new_struct("stats", fields.clone(), true);
    let lines: Vec<&str> = texts
        .iter()
        .map(|text| text.filter(|text| text.starts_with('{')).unwrap_or("null"))
        .collect();
    if lines.is_empty() {
        return Ok(new_null_array(field.data_type(), 0));
    }
    if let Some(parsed) = decode(&lines.join("\n"), &field, lines.len()) {
        return Ok(parsed);
    }
    let salvage = |line: &&str| {
        let readable = readable_part(line, &field);
        readable
            .and_then(|json| decode(&json, &field, 1))
            .unwrap_or_else(|| new_null_array(field.data_type(), 1))
    };
    let rows: Vec<ArrayRef> = lines.iter().map(salvage).collect();
    Ok(arrow_select::concat::concat(
        &rows.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

/// `None` unless `json` holds exactly `rows` values of the field's type.
fn decode(json: &str, field: &Field, rows: usize) -> Option<ArrayRef> {
    // The reader knows that a number has ended only by what follows it.
    let input = std::io::Read::chain(json.as_bytes(), &b"\n"[..]);
    let mut batches = ReaderBuilder::new_with_field(field.clone())
        .with_batch_size(rows)
        .build(input)
        .ok()?;
    let batch = batches.next()?.ok()?;
    (batch.num_rows() == rows).then(|| batch.column(0).clone())
}

/// The statistics without the values that do not fit the schema. One odd value must not cost a file its other bounds.
fn readable_part(json: &str, field: &Field) -> Option<String> {
    if decode(json, field, 1).is_some() {
        return Some(json.into());
    }
    let DataType::Struct(children) = field.data_type() else {
        return None;
    };
    let values: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let readable = children.iter().filter_map(|child| {
        let part = readable_part(values.get(child.name())?.get(), child)?;
        Some((child.name(), RawValue::from_string(part).ok()?))
    });
    serde_json::to_string(&readable.collect::<BTreeMap<_, _>>()).ok()
}
