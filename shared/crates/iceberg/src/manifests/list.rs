//! A snapshot's list of manifests.

use bytes::Bytes;
use dredger_base::{Result, limits};
use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};
use serde_json::Value as Json;

use super::avro::{AvroFile, AvroWriter, Datum, list_type, optional, record_type, required};
use crate::metadata::{LATEST_FORMAT_VERSION, encrypted};

/// What tells a manifest's entries from any others. The same file gives other row ids once it has a first one.
pub type ManifestId = (String, Option<i64>);

/// Format 1 need not say which snapshot added a manifest.
pub const UNKNOWN_SNAPSHOT: i64 = -1;

/// A manifest, as a list describes it. Its length and counts may be wrong, and are zero where the list has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub path: String,
    pub length: u64,
    pub spec_id: i32,
    pub holds_deletes: bool,
    pub sequence: i64,
    /// The least data sequence number of its live files.
    pub min_sequence: i64,
    pub added_by: i64,
    pub added: Count,
    pub existing: Count,
    pub deleted: Count,
    /// One for each partition field.
    pub summaries: Option<Vec<Summary>>,
    pub first_row_id: Option<i64>,
}

/// Some entries of a manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub files: u64,
    pub rows: u64,
}

/// The values that one partition field has in a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    #[serde(rename = "contains_null")]
    pub has_null: bool,
    #[serde(rename = "contains_nan")]
    pub has_nan: Option<bool>,
    #[serde(rename = "lower_bound", with = "serde_bytes")]
    pub lower: Option<Vec<u8>>,
    #[serde(rename = "upper_bound", with = "serde_bytes")]
    pub upper: Option<Vec<u8>>,
}

impl Manifest {
    pub fn id(&self) -> ManifestId {
        (self.path.clone(), self.first_row_id)
    }

    pub fn live_files(&self) -> u64 {
        self.added.files.saturating_add(self.existing.files)
    }

    pub(crate) fn entries(&self) -> u64 {
        self.live_files().saturating_add(self.deleted.files)
    }

    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> usize {
        let length = |bound: &Option<Vec<u8>>| bound.as_ref().map_or(0, Vec::len);
        let of_summary =
            |it: &Summary| size_of::<Summary>() + length(&it.lower) + length(&it.upper);
        let summaries = self.summaries.iter().flatten().map(of_summary);
        size_of::<Self>() + self.path.len() + summaries.sum::<usize>()
    }

    fn read(item: Datum) -> Result<Self> {
        if item
            .optional(519, Datum::bytes)?
            .is_some_and(|key| !key.is_empty())
        {
            return Err(encrypted());
        }
        let hint = |id| item.field(id).and_then(Datum::count).unwrap_or(0);
        let count = |files, rows| Count {
            files: hint(files),
            rows: hint(rows),
        };
        Ok(Self {
            path: item.required(500, Datum::text)?,
            length: hint(501),
            spec_id: item.required(502, Datum::int)?,
            holds_deletes: item.optional(517, Datum::int)?.unwrap_or(0) != 0,
            sequence: item.optional(515, Datum::long)?.unwrap_or(0),
            min_sequence: item.optional(516, Datum::long)?.unwrap_or(0),
            added_by: item.optional(503, Datum::long)?.unwrap_or(UNKNOWN_SNAPSHOT),
            added: count(504, 512),
            existing: count(505, 513),
            deleted: count(506, 514),
            summaries: item.optional(507, |list| list.list(Summary::read))?,
            first_row_id: item.optional(520, Datum::long)?,
        })
    }
}

impl Summary {
    fn read(item: Datum) -> Option<Self> {
        Some(Self {
            has_null: item.field(509)?.boolean()?,
            has_nan: item.field(518).and_then(Datum::boolean),
            lower: item.field(510).and_then(Datum::bytes),
            upper: item.field(511).and_then(Datum::bytes),
        })
    }
}

pub fn decode_list(bytes: Bytes) -> Result<Vec<Manifest>> {
    let mut file = AvroFile::open(bytes, || list_schema(LATEST_FORMAT_VERSION as u8))?;
    let mut manifests = Vec::new();
    let mut bytes = 0;
    while let Some(manifest) = file.next(Manifest::read)? {
        bytes += manifest.bytes() as u64;
        limits::check("what it holds", bytes, limits::METADATA_BYTES)?;
        manifests.push(manifest);
    }
    Ok(manifests)
}

fn list_schema(format_version: u8) -> Json {
    let summary = record_type(
        "r508",
        vec![
            required(509, "contains_null", "boolean"),
            optional(518, "contains_nan", "boolean"),
            optional(510, "lower_bound", "bytes"),
            optional(511, "upper_bound", "bytes"),
        ],
    );
    // Each with the first format version that has it.
    let fields = [
        (1, required(500, "manifest_path", "string")),
        (1, required(501, "manifest_length", "long")),
        (1, required(502, "partition_spec_id", "int")),
        (2, required(517, "content", "int")),
        (2, required(515, "sequence_number", "long")),
        (2, required(516, "min_sequence_number", "long")),
        (1, required(503, "added_snapshot_id", "long")),
        (1, required(504, "added_files_count", "int")),
        (1, required(505, "existing_files_count", "int")),
        (1, required(506, "deleted_files_count", "int")),
        (1, required(512, "added_rows_count", "long")),
        (1, required(513, "existing_rows_count", "long")),
        (1, required(514, "deleted_rows_count", "long")),
        (1, optional(507, "partitions", list_type(508, summary))),
        (1, optional(519, "key_metadata", "bytes")),
        (3, optional(520, "first_row_id", "long")),
    ];
    let known = fields
        .into_iter()
        .filter(|(since, _)| *since <= format_version);
    record_type("manifest_file", known.map(|(_, field)| field).collect())
}

/// Serialises to a record of `list_schema`.
struct StoredManifest<'a> {
    manifest: &'a Manifest,
    format_version: u8,
}

impl Serialize for StoredManifest<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let manifest = self.manifest;
        let mut record = serializer.serialize_struct("manifest_file", 0)?;
        record.serialize_field("manifest_path", &manifest.path)?;
        record.serialize_field("manifest_length", &(manifest.length as i64))?;
        record.serialize_field("partition_spec_id", &manifest.spec_id)?;
        if self.format_version >= 2 {
            record.serialize_field("content", &i32::from(manifest.holds_deletes))?;
            record.serialize_field("sequence_number", &manifest.sequence)?;
            record.serialize_field("min_sequence_number", &manifest.min_sequence)?;
        }
        record.serialize_field("added_snapshot_id", &manifest.added_by)?;
        record.serialize_field("added_files_count", &(manifest.added.files as i32))?;
        record.serialize_field("existing_files_count", &(manifest.existing.files as i32))?;
        record.serialize_field("deleted_files_count", &(manifest.deleted.files as i32))?;
        record.serialize_field("added_rows_count", &(manifest.added.rows as i64))?;
        record.serialize_field("existing_rows_count", &(manifest.existing.rows as i64))?;
        record.serialize_field("deleted_rows_count", &(manifest.deleted.rows as i64))?;
        record.serialize_field("partitions", &manifest.summaries)?;
        if self.format_version >= 3 {
            record.serialize_field("first_row_id", &manifest.first_row_id)?;
        }
        record.end()
    }
}

/// `snapshot` is its record in the metadata, some of which the header repeats.
pub fn encode_list(
    manifests: &[Manifest],
    format_version: u8,
    snapshot: &Json,
    marker: [u8; 16],
) -> Result<Vec<u8>> {
    let mut writer = AvroWriter::new(list_schema(format_version), marker)?;
    for manifest in manifests {
        writer.append(StoredManifest {
            manifest,
            format_version,
        });
    }
    let mut header = vec![("format-version", format_version.to_string())];
    for key in [
        "snapshot-id",
        "parent-snapshot-id",
        "sequence-number",
        "first-row-id",
    ] {
        header.extend(snapshot.get(key).map(|value| (key, value.to_string())));
    }
    writer.finish(header)
}
