//! An entry as each format version stores it.

use std::sync::Arc;

use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_bytes::Bytes;
use serde_json::{Value as Json, json};

use super::avro::{list_type, optional, record_type, required};
use super::entry::Entry;
use super::layout::Partitioning;

/// Format 1 requires a block size, which nothing reads.
const BLOCK_SIZE: i64 = 64 << 20;

/// An entry on its way into a manifest. It serialises to a record of `entry_schema`.
pub struct StoredEntry {
    pub entry: Entry,
    pub format_version: u8,
    pub partitioning: Arc<Partitioning>,
}

/// The `data_file` of an entry.
struct StoredFile<'a>(&'a StoredEntry);

impl Serialize for StoredEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = &self.entry;
        let mut record = serializer.serialize_struct("manifest_entry", 0)?;
        record.serialize_field("status", &(entry.status as i32))?;
        if self.format_version == 1 {
            record.serialize_field("snapshot_id", &entry.snapshot_id)?;
        } else {
            record.serialize_field("snapshot_id", &Some(entry.snapshot_id))?;
            record.serialize_field("sequence_number", &entry.sequence)?;
            record.serialize_field("file_sequence_number", &entry.file_sequence)?;
        }
        record.serialize_field("data_file", &StoredFile(self))?;
        record.end()
    }
}

impl Serialize for StoredFile<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let StoredEntry {
            entry,
            format_version,
            partitioning,
        } = self.0;
        let file = &entry.file;
        let metrics = &file.metrics;
        let mut record = serializer.serialize_struct("data_file", 0)?;
        if *format_version >= 2 {
            record.serialize_field("content", &(file.content as i32))?;
        }
        record.serialize_field("file_path", &file.path)?;
        record.serialize_field("file_format", &file.format)?;
        record.serialize_field("partition", &partitioning.stored(&file.partition))?;
        record.serialize_field("record_count", &(file.rows as i64))?;
        record.serialize_field("file_size_in_bytes", &(file.size as i64))?;
        if *format_version == 1 {
            record.serialize_field("block_size_in_bytes", &BLOCK_SIZE)?;
        }
        record.serialize_field("column_sizes", &counts(&metrics.column_sizes))?;
        record.serialize_field("value_counts", &counts(&metrics.value_counts))?;
        record.serialize_field("null_value_counts", &counts(&metrics.null_counts))?;
        record.serialize_field("nan_value_counts", &counts(&metrics.nan_counts))?;
        record.serialize_field("lower_bounds", &bounds(&metrics.lower_bounds))?;
        record.serialize_field("upper_bounds", &bounds(&metrics.upper_bounds))?;
        record.serialize_field("key_metadata", &None::<&Bytes>)?;
        record.serialize_field("split_offsets", &file.split_offsets)?;
        if *format_version >= 2 {
            record.serialize_field("equality_ids", &file.equality_ids)?;
        }
        record.serialize_field("sort_order_id", &file.sort_order_id)?;
        if *format_version >= 3 {
            record.serialize_field("first_row_id", &file.first_row_id)?;
        }
        if *format_version >= 2 {
            record.serialize_field("referenced_data_file", &file.referenced_data_file)?;
        }
        if *format_version >= 3 {
            record.serialize_field("content_offset", &file.content_offset)?;
            record.serialize_field("content_size_in_bytes", &file.content_size)?;
        }
        record.end()
    }
}

/// An empty map is stored as null.
fn counts(pairs: &[(i32, i64)]) -> Option<&[(i32, i64)]> {
    (!pairs.is_empty()).then_some(pairs)
}

fn bounds(pairs: &[(i32, Vec<u8>)]) -> Option<Vec<(i32, &Bytes)>> {
    let stored = pairs.iter().map(|(id, bound)| (*id, Bytes::new(bound)));
    (!pairs.is_empty()).then(|| stored.collect())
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
