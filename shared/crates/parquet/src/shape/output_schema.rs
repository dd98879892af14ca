//! What the output files look like, and where each of their columns is in an input.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::{Field, Fields, Schema, SchemaRef};
use dredger_base::{Error, Memory, Result, Warning};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::annotations::annotated;
use super::leaf_source::{Column, LeafSource, leaf_sources};
use super::nesting::{Nesting, nestings};
use super::nullability::{allowing_nulls_in, lenient};
use super::shredding::{
    agreeing_with, has_variant_annotation, shredded_like, with_variant_annotations,
};
use super::writer_options::{Codec, WriterOptions};
use crate::raw::{
    Footer, Matching, SchemaCache, are_numbered_in_order, conform, contain_panics, find_field,
    lacks,
};
use crate::schema::{StatsColumn, field_id, is_needed};

/// What fills a column where the input does not store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The input's constant for it, or else nulls.
    Data,
    /// The input's value for the partition column at this position.
    Partition(usize),
    RowId,
    RowCommitVersion,
}

impl Role {
    /// Whether a null stands for a value that follows from the file.
    pub fn has_defaults(self) -> bool {
        matches!(self, Self::RowId | Self::RowCommitVersion)
    }
}

/// How a table keeps row ids and commit versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// Every row has them. Files do not agree on ids for their columns, but do on their names.
    Required,
    /// Rows that are older than the feature may have none. Their columns are found as any other is.
    Optional,
}

/// The columns, codec and statistics of the files to write.
pub struct OutputSchema {
    /// As rows are read and sorted, with every nested field optional.
    pub lenient: SchemaRef,
    /// As rows are written.
    pub strict: SchemaRef,
    pub roles: Vec<Role>,
    pub parquet: SchemaDescPtr,
    /// The Parquet leaves of each column.
    pub leaves: Vec<Range<usize>>,
    /// For each leaf.
    pub nestings: Vec<Nesting>,
    pub matching: Matching,
    pub lineage: Lineage,
    pub codec: Codec,
    pub options: WriterOptions,
    pub uses_v2_pages: bool,
    /// Whether the table's readers know any encoding but plain and dictionary.
    pub may_choose_encodings: bool,
    /// Whether the table's readers know shredded variants.
    pub may_shred: bool,
    pub stats_columns: Vec<StatsColumn>,
    is_fully_annotated: bool,

    pub schemas: SchemaCache,
    mappings: Mutex<HashMap<u128, Result<Arc<Mapping>>>>,
}

/// Where files of one schema keep the output's columns.
#[derive(Clone)]
pub struct Mapping {
    pub columns: Vec<Option<StoredColumn>>,
    /// The files' fields, if they shred a variant otherwise than the output. They have no `columns` then.
    pub other_shredding: Option<Fields>,
}

/// Where an input keeps one column of the output.
#[derive(Clone)]
pub struct StoredColumn {
    pub root: usize,
    pub leaves: Range<usize>,
    /// For each of the output's leaves, unless only Arrow can read the column.
    pub sources: Option<Vec<LeafSource>>,
}

fn leaves_by_root(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let mut leaves = vec![0..0; schema.root_schema().get_fields().len()];
    for leaf in 0..schema.num_columns() {
        let range = &mut leaves[schema.get_column_root_idx(leaf)];
        *range = leaf - range.len()..leaf + 1;
    }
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
        let parquet = ArrowSchemaConverter::new()
            .schema_root("table")
            .convert(&strict)?;
        Ok(Self {
            leaves: leaves_by_root(&parquet),
            nestings: nestings(&parquet),
            parquet: Arc::new(parquet),
            lenient,
            strict,
            roles,
            matching,
            lineage: Lineage::Required,
            is_fully_annotated: false,
            codec: Codec::default(),
            options: WriterOptions::default(),
            uses_v2_pages: false,
            may_choose_encodings: true,
            may_shred: false,
            stats_columns: Vec::new(),

            schemas: SchemaCache::default(),
            mappings: Mutex::default(),
        })
    }

    /// The same, but with the field at `path` optional.
    pub fn allowing_nulls_in(&self, path: &[String]) -> Result<Self> {
        self.with_fields(|field| allowing_nulls_in(field, path))
    }

    /// The same, but with its variants shredded as in the file that has `footer`.
    pub fn shredded_like(&self, footer: &Footer) -> Result<Self> {
        let stored = footer.arrow_schema()?;
        let shredded =
            self.with_fields(|field| shredded_like(field, stored.fields(), self.matching))?;
        if has_variant_annotation(footer.metadata.file_metadata().schema()) {
            shredded.annotating_variants()
        } else {
            Ok(shredded)
        }
    }

    /// The same, for readers that know a column's type by its annotation. See `annotations.rs`.
    pub fn fully_annotated(mut self) -> Result<Self> {
        let root = annotated(self.parquet.root_schema(), self.strict.fields())?;
        self.parquet = Arc::new(SchemaDescriptor::new(root));
        self.is_fully_annotated = true;
        Ok(self)
    }

    fn annotating_variants(mut self) -> Result<Self> {
        let columns = with_variant_annotations(self.parquet.root_schema(), self.strict.fields())?;
        let root = Type::group_type_builder(self.parquet.name()).with_fields(columns);
        self.parquet = Arc::new(SchemaDescriptor::new(Arc::new(root.build()?)));
        Ok(self)
    }

    /// The same, but without any shredding that differs among the `stored` fields of a file.
    pub fn agreeing_with(&self, stored: &Fields) -> Result<Self> {
        self.with_fields(|field| agreeing_with(field, stored, self.matching))
    }

    fn with_fields(&self, change: impl Fn(&Field) -> Field) -> Result<Self> {
        let fields = self.strict.fields().iter().map(|field| change(field));
        let columns = fields.zip(self.roles.iter().copied()).collect();
        let mut changed = Self {
            lineage: self.lineage,
            codec: self.codec,
            options: self.options.clone(),
            uses_v2_pages: self.uses_v2_pages,
            may_choose_encodings: self.may_choose_encodings,
            may_shred: self.may_shred,
            stats_columns: self.stats_columns.clone(),
            ..Self::new(columns, self.matching)?
        };
        changed.schemas.name_mapping = self.schemas.name_mapping.clone();
        changed.schemas.is_mapping_assumed = self.schemas.is_mapping_assumed;
        if self.is_fully_annotated {
            changed.fully_annotated()
        } else if has_variant_annotation(self.parquet.root_schema()) {
            changed.annotating_variants()
        } else {
            Ok(changed)
        }
    }

    /// Whether the table asks anything of this column's pages.
    pub fn has_options_for(&self, column: usize) -> bool {
        let leaves = &self.parquet.columns()[self.leaves[column].clone()];
        leaves.iter().any(|leaf| self.options.concern(leaf.path()))
    }

    pub fn leaf_count(&self) -> usize {
        self.parquet.num_columns()
    }

    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.roles.len()).collect()
    }

    /// Gives up what the table asks for and `memory` does not allow. Returns a warning if it did.
    pub fn fit_to(&mut self, memory: Memory) -> Option<Warning> {
        if self.codec != Codec::Zstd {
            return None;
        }
        self.options.fit_zstd_level(memory)
    }

    /// The level of zstd is chosen page by page, so it is not here.
    pub fn compression(&self) -> Compression {
        let asked = self.options.compression_level;
        match self.codec {
            Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => {
                let level = asked.and_then(|level| GzipLevel::try_new(level as u32).ok());
                Compression::GZIP(level.unwrap_or_default())
            }
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Brotli => {
                let level = asked.and_then(|level| BrotliLevel::try_new(level as u32).ok());
                Compression::BROTLI(level.unwrap_or_default())
            }
            Codec::Uncompressed => Compression::UNCOMPRESSED,
        }
    }

    pub fn mapping(&self, footer: &Footer) -> Result<Arc<Mapping>> {
        let mut known = self.mappings.lock();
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
        } else if self.schemas.is_mapping_assumed
            && footer.is_name_mapped()
            && !are_numbered_in_order(fields)
        {
            let cause = "it has no field ids, and readers that go by name and by position would disagree on its columns";
            return Err(Error::refused(cause).with_remedy("give the table a name mapping"));
        } else if self.matching == Matching::ById
            && fields.iter().all(|field| field_id(field).is_none())
        {
            return Err(Error::damaged(
                "it has no field ids, which column mapping by id needs",
            ));
        }
        let agrees = |field: &Arc<Field>| agreeing_with(field, fields, self.matching) == **field;
        if self.may_shred && !self.strict.fields().iter().all(agrees) {
            return Ok(Arc::new(Mapping {
                columns: Vec::new(),
                other_shredding: Some(fields.clone()),
            }));
        }
        let leaves = leaves_by_root(parquet);
        let mut columns = Vec::new();
        for column in self.all_columns() {
            columns.push(self.locate(column, fields, parquet, &leaves)?);
        }
        Ok(Arc::new(Mapping {
            columns,
            other_shredding: None,
        }))
    }

    /// Finds `column` in a file. It fails if the stored type cannot become the wanted one.
    fn locate(
        &self,
        column: usize,
        fields: &Fields,
        parquet: &SchemaDescriptor,
        leaves: &[Range<usize>],
    ) -> Result<Option<StoredColumn>> {
        let is_hidden = self.roles[column].has_defaults();
        let matching = if is_hidden && self.lineage == Lineage::Required {
            Matching::ByName
        } else {
            self.matching
        };
        let field = self.lenient.field(column);
        let Some(root) = find_field(fields, field, matching) else {
            return if is_needed(field) {
                Err(lacks(field))
            } else {
                Ok(None)
            };
        };
        let sample: ArrayRef = new_empty_array(fields[root].data_type());
        conform(&sample, self.lenient.field(column), self.matching)?;
        let stored = Column {
            field: &fields[root],
            schema: parquet,
            leaves: leaves[root].clone(),
        };
        let wanted = Column {
            field: self.strict.field(column),
            schema: &self.parquet,
            leaves: self.leaves[column].clone(),
        };
        Ok(Some(StoredColumn {
            root,
            sources: leaf_sources(&stored, &wanted, self.matching),
            leaves: stored.leaves,
        }))
    }
}
