//! A manifest's entry for one data file or delete file.

use apache_avro::types::Value;
use serde_json::{Value as Json, json};

use super::avro::{Datum, list_type, maybe, optional, record, record_type, required};
use super::layout::Partitioning;
use super::list::Manifest;
use super::tags::Tags;
use crate::error::{Error, Result};
use crate::formats::iceberg::refusals::encrypted;
use crate::formats::iceberg::values::Literal;

/// Format 1 requires a block size, which nothing reads.
const BLOCK_SIZE: i64 = 64 << 20;

/// What the snapshot that wrote the manifest did with the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// What a file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    Data = 0,
    /// In Parquet, or as a deletion vector.
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

/// An entry, with what it inherits from its manifest spelled out.
#[derive(Clone, Debug)]
pub struct Entry {
    pub status: Status,
    pub snapshot_id: i64,
    /// The *data sequence number*, which decides the deletes that apply to it. A new file without one takes its commit's.
    pub sequence: Option<i64>,
    /// That of the commit that added the file. Old writers dropped it.
    pub file_sequence: Option<i64>,
    pub file: FileRecord,
    pub tags: Tags,
}

/// All that a manifest says of a file.
#[derive(Clone, Debug, Default)]
pub struct FileRecord {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub partition: Vec<Option<Literal>>,
    pub rows: u64,
    pub size: u64,
    pub metrics: Metrics,
    pub split_offsets: Option<Vec<i64>>,
    pub equality_ids: Option<Vec<i32>>,
    pub sort_order_id: Option<i32>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector lies in its file.
    pub content_offset: Option<i64>,
    pub content_size: Option<i64>,
}

/// Each by field id.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub column_sizes: Vec<(i32, i64)>,
    pub value_counts: Vec<(i32, i64)>,
    pub null_counts: Vec<(i32, i64)>,
    pub nan_counts: Vec<(i32, i64)>,
    pub lower_bounds: Vec<(i32, Vec<u8>)>,
    pub upper_bounds: Vec<(i32, Vec<u8>)>,
}

pub fn of_field<T>(metric: &[(i32, T)], id: i32) -> Option<&T> {
    metric
        .iter()
        .find(|(it, _)| *it == id)
        .map(|(_, value)| value)
}

impl Metrics {
    /// The lower and the upper one.
    pub fn bounds(&self, id: i32) -> Option<(&[u8], &[u8])> {
        Some((
            of_field(&self.lower_bounds, id)?,
            of_field(&self.upper_bounds, id)?,
        ))
    }

    pub fn nulls(&self, id: i32) -> Option<i64> {
        of_field(&self.null_counts, id).copied()
    }
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }

    pub(super) fn read(
        item: Datum,
        manifest: &Manifest,
        partitioning: &Partitioning,
    ) -> Result<Self> {
        let statuses = [Status::Existing, Status::Added, Status::Deleted];
        let status = item.required(0, |it| statuses.get(it.count()? as usize).copied())?;
        let may_inherit = status == Status::Added || manifest.sequence == 0;
        let inherited = may_inherit.then_some(manifest.sequence);
        let sequence = item.optional(3, Datum::long)?.or(inherited);
        if sequence.is_none() && status == Status::Existing {
            return Err(Error::damaged(
                "a file that it carries over has no sequence number",
            ));
        }
        Ok(Self {
            status,
            snapshot_id: item.optional(1, Datum::long)?.unwrap_or(manifest.added_by),
            sequence,
            file_sequence: item.optional(4, Datum::long)?.or(inherited),
            file: FileRecord::read(item.required(2, Some)?, partitioning)?,
            tags: Tags::default(),
        })
    }

    pub(super) fn to_avro(&self, format_version: u8, partitioning: &Partitioning) -> Value {
        let snapshot_id = if format_version == 1 {
            self.snapshot_id.into()
        } else {
            maybe(Some(self.snapshot_id))
        };
        record([
            ("status", Value::Int(self.status as i32)),
            ("snapshot_id", snapshot_id),
            ("sequence_number", maybe(self.sequence)),
            ("file_sequence_number", maybe(self.file_sequence)),
            ("data_file", self.file.to_avro(partitioning)),
        ])
    }
}

impl FileRecord {
    pub fn is_parquet(&self) -> bool {
        self.format.eq_ignore_ascii_case("parquet")
    }

    pub fn is_deletion_vector(&self) -> bool {
        self.format.eq_ignore_ascii_case("puffin")
    }

    fn read(file: Datum, partitioning: &Partitioning) -> Result<Self> {
        if file
            .optional(131, Datum::bytes)?
            .is_some_and(|key| !key.is_empty())
        {
            return Err(encrypted());
        }
        let contents = [
            Content::Data,
            Content::PositionDeletes,
            Content::EqualityDeletes,
        ];
        let counts = |id| {
            file.optional(id, |map| map.by_id(Datum::long))
                .map(Option::unwrap_or_default)
        };
        let bounds = |id| {
            file.optional(id, |map| map.by_id(Datum::bytes))
                .map(Option::unwrap_or_default)
        };
        Ok(Self {
            content: file
                .optional(134, |it| contents.get(it.count()? as usize).copied())?
                .unwrap_or_default(),
            path: file.required(100, Datum::text)?,
            format: file.required(101, Datum::text)?,
            partition: match partitioning.spec.fields.is_empty() {
                true => Vec::new(),
                false => partitioning.read(file.required(102, Some)?)?,
            },
            rows: file.required(103, Datum::count)?,
            size: file.required(104, Datum::count)?,
            metrics: Metrics {
                column_sizes: counts(108)?,
                value_counts: counts(109)?,
                null_counts: counts(110)?,
                nan_counts: counts(137)?,
                lower_bounds: bounds(125)?,
                upper_bounds: bounds(128)?,
            },
            split_offsets: file.optional(132, |list| list.list(Datum::long))?,
            equality_ids: file.optional(135, |list| list.list(Datum::int))?,
            sort_order_id: file.optional(140, Datum::int)?,
            first_row_id: file.optional(142, Datum::long)?,
            referenced_data_file: file.optional(143, Datum::text)?,
            content_offset: file.optional(144, Datum::long)?,
            content_size: file.optional(145, Datum::long)?,
        })
    }

    fn to_avro(&self, partitioning: &Partitioning) -> Value {
        let metrics = &self.metrics;
        record([
            ("content", Value::Int(self.content as i32)),
            ("file_path", self.path.as_str().into()),
            ("file_format", self.format.as_str().into()),
            ("partition", partitioning.to_avro(&self.partition)),
            ("record_count", Value::Long(self.rows as i64)),
            ("file_size_in_bytes", Value::Long(self.size as i64)),
            ("block_size_in_bytes", BLOCK_SIZE.into()),
            (
                "column_sizes",
                map_value(&metrics.column_sizes, Value::Long),
            ),
            (
                "value_counts",
                map_value(&metrics.value_counts, Value::Long),
            ),
            (
                "null_value_counts",
                map_value(&metrics.null_counts, Value::Long),
            ),
            (
                "nan_value_counts",
                map_value(&metrics.nan_counts, Value::Long),
            ),
            (
                "lower_bounds",
                map_value(&metrics.lower_bounds, Value::Bytes),
            ),
            (
                "upper_bounds",
                map_value(&metrics.upper_bounds, Value::Bytes),
            ),
            ("key_metadata", maybe(None::<Value>)),
            (
                "split_offsets",
                list_value(&self.split_offsets, Value::Long),
            ),
            ("equality_ids", list_value(&self.equality_ids, Value::Int)),
            ("sort_order_id", maybe(self.sort_order_id)),
            ("first_row_id", maybe(self.first_row_id)),
            (
                "referenced_data_file",
                maybe(self.referenced_data_file.as_deref()),
            ),
            ("content_offset", maybe(self.content_offset)),
            ("content_size_in_bytes", maybe(self.content_size)),
        ])
    }
}

fn list_value<T: Copy>(items: &Option<Vec<T>>, wrap: fn(T) -> Value) -> Value {
    maybe(
        items
            .as_ref()
            .map(|items| Value::Array(items.iter().copied().map(wrap).collect())),
    )
}

fn map_value<T: Clone>(pairs: &[(i32, T)], wrap: fn(T) -> Value) -> Value {
    let pair =
        |(id, value): &(i32, T)| record([("key", Value::Int(*id)), ("value", wrap(value.clone()))]);
    maybe((!pairs.is_empty()).then(|| Value::Array(pairs.iter().map(pair).collect())))
}

/// The value's id follows the key's.
fn map_type(key_id: i32, value: &str) -> Json {
    let value_id = key_id + 1;
    let pair = vec![
        required(key_id, "key", "int"),
        required(value_id, "value", value),
    ];
    json!({"type": "array", "logicalType": "map", "items": record_type(&format!("k{key_id}_v{value_id}"), pair)})
}

pub fn entry_schema(format_version: u8, partitioning: &Partitioning) -> Json {
    // Each field comes with the format versions that have it.
    let known = |fields: Vec<(std::ops::RangeInclusive<u8>, Json)>| {
        let known = fields
            .into_iter()
            .filter(|(versions, _)| versions.contains(&format_version));
        known.map(|(_, field)| field).collect()
    };
    let file = vec![
        (2..=3, required(134, "content", "int")),
        (1..=3, required(100, "file_path", "string")),
        (1..=3, required(101, "file_format", "string")),
        (1..=3, required(102, "partition", partitioning.avro_type())),
        (1..=3, required(103, "record_count", "long")),
        (1..=3, required(104, "file_size_in_bytes", "long")),
        (1..=1, required(105, "block_size_in_bytes", "long")),
        (1..=3, optional(108, "column_sizes", map_type(117, "long"))),
        (1..=3, optional(109, "value_counts", map_type(119, "long"))),
        (
            1..=3,
            optional(110, "null_value_counts", map_type(121, "long")),
        ),
        (
            1..=3,
            optional(137, "nan_value_counts", map_type(138, "long")),
        ),
        (1..=3, optional(125, "lower_bounds", map_type(126, "bytes"))),
        (1..=3, optional(128, "upper_bounds", map_type(129, "bytes"))),
        (1..=3, optional(131, "key_metadata", "bytes")),
        (
            1..=3,
            optional(132, "split_offsets", list_type(133, "long")),
        ),
        (2..=3, optional(135, "equality_ids", list_type(136, "int"))),
        (1..=3, optional(140, "sort_order_id", "int")),
        (3..=3, optional(142, "first_row_id", "long")),
        (2..=3, optional(143, "referenced_data_file", "string")),
        (3..=3, optional(144, "content_offset", "long")),
        (3..=3, optional(145, "content_size_in_bytes", "long")),
    ];
    let entry = vec![
        (1..=3, required(0, "status", "int")),
        (1..=1, required(1, "snapshot_id", "long")),
        (2..=3, optional(1, "snapshot_id", "long")),
        (2..=3, optional(3, "sequence_number", "long")),
        (2..=3, optional(4, "file_sequence_number", "long")),
        (
            1..=3,
            required(2, "data_file", record_type("r2", known(file))),
        ),
    ];
    record_type("manifest_entry", known(entry))
}
