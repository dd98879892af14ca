//! What the output files look like, and where each of their columns is in an input.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Type as PhysicalType, ZstdLevel};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use super::nullability::{allowing_nulls_in, lenient};
use crate::columnar::{Footer, Matching, SchemaCache, conform, contain_panics, find_field};
use crate::error::{Error, Result};
use crate::schema::{StatsColumn, field_id};
use crate::settings::Codec;

/// What fills a column where the input does not store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nulls.
    Data,
    /// The input's value for the partition column at this position.
    Partition(usize),
    RowId,
    RowCommitVersion,
}

/// The columns, codec and statistics of the files to write.
pub struct OutputSchema {
    /// As rows are read and sorted, with every nested field optional.
    pub lenient: SchemaRef,
    /// As rows are written.
    pub strict: SchemaRef,
    pub roles: Vec<Role>,
    pub parquet: SchemaDescPtr,
    pub matching: Matching,
    pub codec: Codec,
    pub uses_v2_pages: bool,
    pub stats_columns: Vec<StatsColumn>,

    pub schemas: SchemaCache,
    mappings: Mutex<HashMap<u128, Result<Arc<Mapping>>>>,
}

/// For each output column, where files of one schema keep it.
pub struct Mapping(pub Vec<Option<StoredColumn>>);

/// Where an input keeps one column of the output.
pub struct StoredColumn {
    pub root: usize,
    pub leaves: Vec<usize>,
    /// Whether it is flat and stored exactly as the output stores it, so that its pages need no conversion.
    pub is_identical: bool,
}

fn leaves_by_root(schema: &SchemaDescriptor) -> Vec<Vec<usize>> {
    let mut leaves = vec![Vec::new(); schema.root_schema().get_fields().len()];
    (0..schema.num_columns()).for_each(|leaf| leaves[schema.get_column_root_idx(leaf)].push(leaf));
    leaves
}

impl OutputSchema {
    pub fn new(columns: Vec<(Field, Role)>, matching: Matching) -> Result<Self> {
        let (fields, roles): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        if !roles.contains(&Role::Data) {
            return Err(Error::refused(
                "it has no column that data files store, so there is nothing to compact",
            ));
        }
        let lenient = Arc::new(Schema::new(fields.iter().map(lenient).collect::<Vec<_>>()));
        let strict = Arc::new(Schema::new(fields));
        Ok(Self {
            parquet: Arc::new(
                ArrowSchemaConverter::new()
                    .schema_root("table")
                    .convert(&strict)?,
            ),
            lenient,
            strict,
            roles,
            matching,
            codec: Codec::default(),
            uses_v2_pages: false,
            stats_columns: Vec::new(),

            schemas: SchemaCache::default(),
            mappings: Mutex::default(),
        })
    }

    /// The same, but with the field at `path` optional.
    pub fn allowing_nulls_in(&self, path: &[String]) -> Result<Self> {
        let fields = self
            .strict
            .fields()
            .iter()
            .map(|field| allowing_nulls_in(field, path));
        let relaxed = Self::new(
            fields.zip(self.roles.iter().copied()).collect(),
            self.matching,
        )?;
        Ok(Self {
            codec: self.codec,
            uses_v2_pages: self.uses_v2_pages,
            stats_columns: self.stats_columns.clone(),
            ..relaxed
        })
    }

    pub fn leaf_count(&self) -> usize {
        self.parquet.num_columns()
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.roles.len()).collect()
    }

    /// The Parquet leaves of each column.
    pub fn leaves(&self) -> Vec<Vec<usize>> {
        leaves_by_root(&self.parquet)
    }

    pub fn compression(&self, zstd_level: i32) -> Compression {
        match self.codec {
            Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(zstd_level).unwrap_or_default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Brotli => Compression::BROTLI(Default::default()),
            Codec::Uncompressed => Compression::UNCOMPRESSED,
        }
    }

    pub fn mapping(&self, footer: &Footer) -> Result<Arc<Mapping>> {
        let mut known = self.mappings.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .entry(footer.schema_hash)
            .or_insert_with(|| contain_panics(|| self.map(footer)))
            .clone()
    }

    fn map(&self, footer: &Footer) -> Result<Arc<Mapping>> {
        let fields = footer.arrow_schema()?.fields();
        let parquet = footer.metadata.file_metadata().schema_descr();
        if fields.len() != parquet.root_schema().get_fields().len() {
            return Err(Error::damaged("its schema has a group without columns"));
        } else if self.matching == Matching::ById
            && fields.iter().all(|field| field_id(field).is_none())
        {
            return Err(Error::damaged(
                "it has no field ids, which column mapping by id needs",
            ));
        }
        let stored_leaves = leaves_by_root(parquet);
        let own_leaves = self.leaves();
        let locate = |(column, wanted): (usize, &Arc<Field>)| {
            // Files do not agree on ids for the hidden columns, but do on their names.
            let is_hidden = matches!(self.roles[column], Role::RowId | Role::RowCommitVersion);
            let Some(root) = find_field(
                fields,
                wanted,
                if is_hidden {
                    Matching::ByName
                } else {
                    self.matching
                },
            ) else {
                return Ok(None);
            };
            let sample: ArrayRef = new_empty_array(fields[root].data_type());
            conform(&sample, wanted, self.matching)?;
            let leaves = stored_leaves[root].clone();
            let physical = parquet.column(leaves[0]).physical_type();
            let is_identical = !is_hidden
                && is_same_flat_type(fields[root].data_type(), wanted.data_type())
                && physical == self.parquet.column(own_leaves[column][0]).physical_type()
                && physical != PhysicalType::FIXED_LEN_BYTE_ARRAY;
            Ok(Some(StoredColumn {
                root,
                leaves,
                is_identical,
            }))
        };
        Ok(Arc::new(Mapping(
            self.lenient
                .fields()
                .iter()
                .enumerate()
                .map(locate)
                .collect::<Result<_>>()?,
        )))
    }
}

fn is_same_flat_type(stored: &DataType, wanted: &DataType) -> bool {
    match (stored, wanted) {
        (DataType::Timestamp(unit, _), DataType::Timestamp(wanted_unit, _)) => unit == wanted_unit,
        _ => stored == wanted && !stored.is_nested(),
    }
}
