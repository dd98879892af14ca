//! A manifest's entry for one data file or delete file.

use dredger_base::{Error, Result};

use super::avro::Datum;
use super::layout::Partitioning;
use super::list::Manifest;
use super::tags::Tags;
use crate::metadata::{Literal, encrypted};

/// What the snapshot that wrote the manifest did with the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

impl Status {
    pub(crate) fn of(entry: Datum) -> Result<Self> {
        let statuses = [Self::Existing, Self::Added, Self::Deleted];
        entry.required(0, |it| statuses.get(it.count()? as usize).copied())
    }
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

/// The memory for a tag, which is mostly a node of its map.
const TAG_BYTES: usize = 600;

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

    /// About what it takes in memory.
    pub(crate) fn bytes(&self) -> u64 {
        let file = &self.file;
        let metrics = &file.metrics;
        let counts = [
            &metrics.column_sizes,
            &metrics.value_counts,
            &metrics.null_counts,
            &metrics.nan_counts,
        ];
        let of_counts: usize = counts.iter().map(|it| size_of_val(it.as_slice())).sum();
        let bounds = metrics.lower_bounds.iter().chain(&metrics.upper_bounds);
        let of_bounds: usize = bounds.map(|it| size_of_val(it) + it.1.len()).sum();
        let of_paths = file.path.len() + file.referenced_data_file.as_ref().map_or(0, String::len);
        let of_offsets = file.split_offsets.as_deref().map_or(0, size_of_val);
        let of_partition = size_of_val(file.partition.as_slice());
        let of_tags = self.tags.len() * TAG_BYTES;
        let of_lists = of_counts + of_bounds + of_offsets + of_partition + of_tags;
        (size_of::<Self>() + of_paths + of_lists) as u64
    }

    pub(crate) fn read(
        item: Datum,
        manifest: &Manifest,
        partitioning: &Partitioning,
    ) -> Result<Self> {
        let status = Status::of(item)?;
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
}

impl FileRecord {
    /// A deletion vector has only its own part of a file.
    pub fn own_bytes(&self) -> u64 {
        self.content_size
            .map_or(self.size, |size| size.max(0) as u64)
    }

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
}
