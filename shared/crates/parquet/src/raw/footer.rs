//! A Parquet footer, checked against the limits before it is parsed.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use dredger_base::{Error, Result, limits};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use parquet::schema::types::{ColumnDescPtr, SchemaDescPtr};
use xxhash_rust::xxh3::xxh3_128;

use super::name_mapping::{MappedField, with_mapped_ids};
use super::panics::contain_panics;
use super::private_fields::without_private_fields;
use super::source::Source;
use super::thrift::{self, Value};
use super::trailer::{TRAILER_BYTES, footer_length};

/// Schemas already parsed, by a hash of their bytes: the files of a table mostly share one.
#[derive(Default)]
pub struct SchemaCache {
    parsed: Mutex<HashMap<u128, SchemaDescPtr>>,
    /// For the files that have no field ids.
    pub name_mapping: Option<Arc<[MappedField]>>,
    /// Whether the table gave no such mapping, so that some of its readers go by position instead.
    pub is_mapping_assumed: bool,
}

/// A file's parsed footer.
pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// Equal for files with the same schema.
    pub schema_hash: u128,
    name_mapping: Option<Arc<[MappedField]>>,
    arrow: OnceLock<Result<ArrowReaderMetadata>>,
}

/// Walks the footer, which proves its lists real, and returns the bytes of its schema.
fn inspect(mut data: &[u8]) -> Option<&[u8]> {
    let mut schema = None;
    let mut after_schema = None;
    thrift::read_struct(&mut data, |id, value| {
        if schema.is_some() {
            after_schema.get_or_insert(value.rest().len());
        }
        if id != 2 {
            return value.skip();
        }
        schema
            .replace(value.rest())
            .is_none()
            .then(|| check_depth(value))?
    })?;
    schema
        .zip(after_schema)
        .map(|(schema, after)| &schema[..schema.len() - after])
}

/// The schema is a flat list that the `parquet` crate rebuilds by recursion.
fn check_depth(elements: Value) -> Option<()> {
    let mut children_to_come: Vec<usize> = Vec::new();
    elements.items(|element| {
        let mut children = 0;
        element.fields(|id, value| match id {
            5 => value.size().map(|count| children = count),
            _ => value.skip(),
        })?;
        if let Some(siblings) = children_to_come.last_mut() {
            *siblings -= 1;
        }
        children_to_come.push(children);
        while children_to_come.pop_if(|left| *left == 0).is_some() {}
        (children_to_come.len() <= limits::PARQUET_SCHEMA_DEPTH).then_some(())
    })?;
    children_to_come.is_empty().then_some(())
}

/// Some writers give a chunk without a dictionary a dictionary offset of zero.
fn without_false_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let is_false = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !metadata
        .row_groups()
        .iter()
        .flat_map(|group| group.columns())
        .any(is_false)
    {
        return Ok(metadata);
    }
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups
        .iter_mut()
        .flat_map(|group| group.columns_mut())
        .filter(|chunk| is_false(chunk))
    {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

/// Some writers get the file's own count wrong. Readers go by the row groups, whose counts are checked against their
/// pages.
fn with_true_row_count(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut counts = metadata.row_groups().iter().map(|group| group.num_rows());
    let total = counts.try_fold(0i64, |total, rows| {
        total.checked_add(rows).filter(|_| rows >= 0)
    });
    let file = metadata.file_metadata();
    match total {
        Some(rows) if rows == file.num_rows() => Ok(metadata),
        Some(rows) => {
            let corrected = FileMetaData::new(
                file.version(),
                rows,
                file.created_by().map(String::from),
                file.key_value_metadata().cloned(),
                file.schema_descr_ptr(),
                file.column_orders().cloned(),
            );
            let row_groups = metadata.row_groups().to_vec();
            Ok(ParquetMetaData::new(corrected, row_groups))
        }
        None => Err(Error::damaged(
            "the row counts in its footer are impossible",
        )),
    }
}

pub fn chunk_range(chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
    let first_page = chunk.dictionary_page_offset();
    let start = u64::try_from(first_page.unwrap_or(chunk.data_page_offset()));
    match (start, u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(length)) if chunk.file_path().is_none() => Ok(start..start + length),
        _ => Err(Error::damaged(format!(
            "its footer misplaces column {}",
            chunk.column_path()
        ))),
    }
}

impl Footer {
    /// Parses the footer at the end of `tail`.
    pub fn parse(tail: &[u8], cache: &SchemaCache) -> Result<Self> {
        Self::parse_with(tail, cache, ParquetStatisticsPolicy::SkipAll)
    }

    /// The same with each chunk's counts of levels, which tell how often a struct or a list is null.
    pub fn parse_with_levels(tail: &[u8], cache: &SchemaCache) -> Result<Self> {
        Self::parse_with(tail, cache, ParquetStatisticsPolicy::KeepAll)
    }

    fn parse_with(
        tail: &[u8],
        cache: &SchemaCache,
        levels: ParquetStatisticsPolicy,
    ) -> Result<Self> {
        let start = tail.len().checked_sub(footer_length(tail)? as usize);
        let bytes = start
            .map(|start| &tail[start..tail.len() - TRAILER_BYTES])
            .unwrap_or_default();
        let schema_hash = inspect(bytes).map(xxh3_128).ok_or_else(|| {
            let depth = limits::PARQUET_SCHEMA_DEPTH;
            let items = limits::FOOTER_LIST_ITEMS;
            Error::damaged(format!(
                "its footer is corrupt, or over the limit of {depth} levels or {items} items in a list"
            ))
        })?;
        let known = || cache.parsed.lock();
        let mut options = ParquetMetaDataOptions::new()
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(levels);
        let cached = known().get(&schema_hash).cloned();
        if let Some(schema) = cached {
            options.set_schema(schema);
        }
        let decode = |bytes: &[u8]| {
            let parse =
                || ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options));
            contain_panics(|| Ok(parse()?))
        };
        let metadata =
            decode(bytes).or_else(|error| decode(&without_private_fields(bytes).ok_or(error)?))?;
        known()
            .entry(schema_hash)
            .or_insert_with(|| metadata.file_metadata().schema_descr_ptr());

        let metadata = with_true_row_count(without_false_dictionaries(metadata)?)?;
        Ok(Self {
            metadata: Arc::new(metadata),
            schema_hash,
            name_mapping: cache.name_mapping.clone(),
            arrow: OnceLock::new(),
        })
    }

    /// The bytes that hold some leaf columns of a row group.
    pub fn range_of(
        &self,
        row_group: usize,
        leaves: impl Iterator<Item = usize>,
    ) -> Result<Range<u64>> {
        let chunks =
            leaves.map(|leaf| chunk_range(self.metadata.row_group(row_group).column(leaf)));
        let ranges: Vec<_> = chunks.collect::<Result<_>>()?;
        Ok(ranges
            .into_iter()
            .reduce(|all, range| all.start.min(range.start)..all.end.max(range.end))
            .unwrap_or(0..0))
    }

    fn arrow(&self) -> Result<&ArrowReaderMetadata> {
        let convert = || arrow_metadata(&self.metadata, self.name_mapping.as_deref());
        let converted = self.arrow.get_or_init(|| contain_panics(convert));
        converted.as_ref().map_err(Clone::clone)
    }

    /// Whether its columns get their field ids from their names.
    pub fn is_name_mapped(&self) -> bool {
        let columns = self.metadata.file_metadata().schema().get_fields();
        self.name_mapping.is_some() && columns.iter().all(|it| !it.get_basic_info().has_id())
    }

    pub fn arrow_schema(&self) -> Result<&Schema> {
        Ok(self.arrow()?.schema())
    }

    pub fn reader(
        &self,
        source: Source,
        row_group: usize,
        columns: ProjectionMask,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader> {
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(source, self.arrow()?.clone());
        let builder = builder
            .with_row_groups(vec![row_group])
            .with_projection(columns)
            .with_batch_size(batch_rows);
        contain_panics(|| Ok(builder.build()?))
    }
}

/// Types come from the Parquet schema alone, as they do for other engines.
fn arrow_metadata(
    metadata: &Arc<ParquetMetaData>,
    name_mapping: Option<&[MappedField]>,
) -> Result<ArrowReaderMetadata> {
    let plain = ArrowReaderMetadata::try_new(
        metadata.clone(),
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )?;
    let leaves = metadata.file_metadata().schema_descr().columns();
    let stored = plain.schema().fields();
    let mapped = name_mapping.and_then(|mapping| with_mapped_ids(stored, mapping));
    let has_int96 = leaves
        .iter()
        .any(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if !has_int96 && mapped.is_none() {
        return Ok(plain);
    }
    let mut leaves = leaves.iter();
    let fields = mapped.as_ref().unwrap_or(stored).iter();
    let fields: Vec<_> = fields.map(|it| int96_as_micros(it, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    Ok(ArrowReaderMetadata::try_new(metadata.clone(), options)?)
}

/// Nanoseconds, the default for INT96, wrap around outside the years 1677 to 2262.
fn int96_as_micros(field: &Field, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| int96_as_micros(field, leaves))
                .collect(),
        ),
        DataType::List(element) => DataType::List(int96_as_micros(element, leaves)),
        DataType::Map(entry, sorted) => DataType::Map(int96_as_micros(entry, leaves), *sorted),
        other => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(PhysicalType::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => other.clone(),
        },
    };
    Arc::new(field.clone().with_data_type(data_type))
}
