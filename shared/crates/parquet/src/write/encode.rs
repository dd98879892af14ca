//! The general path's writer: Arrow batches into the column chunks of one row group.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::SchemaRef;
use dredger_base::{Result, total};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, Type};
use rayon::prelude::*;

use super::tuning::Tuning;
use crate::bounds::PARQUET_BOUND_BYTES;
use crate::chunk::{Chunk, MAX_DICTIONARY_BYTES, release_spare_memory};
use crate::fault::Fault;
use crate::read::leaves_of;
use crate::shape::{BloomFilter, OutputSchema, bloom_filter_capacity, make_strict};

/// Fewer values than this are not worth handing to another thread.
const PARALLEL_VALUES: usize = 20_000;

struct LeafWriter {
    writer: ArrowColumnWriter,
    has_nan: bool,
}

/// Encodes some columns of one row group.
pub struct Encoder {
    schema: SchemaRef,
    /// The leaf writers of each column.
    columns: Vec<Vec<LeafWriter>>,
    pub rows: u64,
}

fn properties(
    output: &OutputSchema,
    columns: &[usize],
    tuning: &Tuning,
    expected_rows: u64,
) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_writer_version(if output.uses_v2_pages {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_compression(output.compression(tuning.zstd_level))
        .set_statistics_truncate_length(Some(PARQUET_BOUND_BYTES));
    properties = output.options.apply_sizes(properties);
    let leaves = &output.leaves;
    for (column, leaf) in columns
        .iter()
        .flat_map(|column| leaves[*column].clone().map(move |leaf| (column, leaf)))
    {
        let descriptor: ColumnDescPtr = output.parquet.column(leaf);
        let path = || descriptor.path().clone();
        let asked = output.options.of_leaf(descriptor.path());
        let chosen = match asked.forbids_dictionary {
            true => Some(Encoding::PLAIN),
            false => tuning.encodings.get(leaf).copied().flatten(),
        };
        let is_allowed = |it: &Encoding| output.may_choose_encodings || *it == Encoding::PLAIN;
        if let Some(encoding) = chosen.filter(is_allowed) {
            properties = properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), encoding);
        } else if descriptor.physical_type() == PhysicalType::FIXED_LEN_BYTE_ARRAY {
            // The default beside V2 pages is an encoding that Spark cannot read for this type.
            properties = properties.set_column_encoding(path(), Encoding::PLAIN);
        }
        if tuning.large_dictionaries.contains(column) && output.options.dictionary_bytes.is_none() {
            properties = properties
                .set_column_dictionary_page_size_limit(path(), MAX_DICTIONARY_BYTES as usize);
        }
        if descriptor.physical_type() == PhysicalType::BOOLEAN {
            continue;
        }
        properties = match asked.bloom_filter {
            BloomFilter::AsTheInputs if tuning.bloom_filters.contains(column) => {
                properties.set_column_bloom_filter_max_ndv(path(), expected_rows.max(1))
            }
            BloomFilter::AsTheInputs | BloomFilter::Off => properties,
            BloomFilter::On {
                false_positives,
                most_bytes,
            } => {
                // A list can hold any number of values. The filter shrinks afterwards to fit those that came.
                let values = if descriptor.max_rep_level() > 0 {
                    u64::MAX
                } else {
                    expected_rows
                };
                let values = values.min(bloom_filter_capacity(most_bytes, false_positives));
                properties
                    .set_column_bloom_filter_fpp(path(), false_positives)
                    .set_column_bloom_filter_max_ndv(path(), values.max(1))
            }
        };
    }
    properties.build()
}

fn has_nan(leaf: &dyn Array) -> bool {
    leaf.as_primitive_opt::<Float32Type>()
        .is_some_and(|floats| floats.iter().flatten().any(f32::is_nan))
        || leaf
            .as_primitive_opt::<Float64Type>()
            .is_some_and(|floats| floats.iter().flatten().any(f64::is_nan))
}

impl Encoder {
    pub fn new(
        output: &OutputSchema,
        columns: &[usize],
        tuning: &Tuning,
        expected_rows: u64,
    ) -> Result<Self> {
        let fields = columns
            .iter()
            .map(|&column| output.parquet.root_schema().get_fields()[column].clone());
        let root = Type::group_type_builder(output.parquet.name())
            .with_fields(fields.collect())
            .build()?;
        let properties = Arc::new(properties(output, columns, tuning, expected_rows));
        // The crate makes column writers only for a file, so they are made for one that goes nowhere.
        let nowhere = SerializedFileWriter::new(std::io::sink(), Arc::new(root), properties)?;
        let schema = Arc::new(output.strict.project(columns)?);
        let factory = ArrowRowGroupWriterFactory::new(&nowhere, schema.clone());
        let mut writers = factory
            .create_column_writers(0)?
            .into_iter()
            .map(|writer| LeafWriter {
                writer,
                has_nan: false,
            });
        let leaves = &output.leaves;
        let columns = columns
            .iter()
            .map(|&column| writers.by_ref().take(leaves[column].len()).collect())
            .collect();
        Ok(Self {
            schema,
            columns,
            rows: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Fault> {
        let write_column = |(column, writers): (usize, &mut Vec<LeafWriter>)| {
            let field = self.schema.field(column);
            let array = &make_strict(batch.column(column), field)?;
            let leaves = compute_leaves(field, array)?
                .into_iter()
                .zip(leaves_of(array));
            for (leaf, (levels, values)) in writers.iter_mut().zip(leaves) {
                leaf.has_nan |= has_nan(values);
                leaf.writer.write(&levels)?;
            }
            Ok(())
        };
        self.rows += batch.num_rows() as u64;
        if batch.num_rows() * batch.num_columns() < PARALLEL_VALUES {
            let mut columns = self.columns.iter_mut().enumerate();
            return columns.try_for_each(write_column);
        }
        let columns = self.columns.par_iter_mut().enumerate();
        columns.with_max_len(1).try_for_each(write_column)
    }

    pub fn memory_bytes(&self) -> u64 {
        let leaves = self.columns.iter().flatten();
        leaves.map(|leaf| leaf.writer.memory_size() as u64).sum()
    }

    /// An overestimate, as the open pages are not compressed yet.
    pub fn estimated_bytes(&self) -> u64 {
        let writers = self.columns.iter().flatten().map(|leaf| &leaf.writer);
        total(writers.map(|it| it.get_estimated_total_bytes() as u64))
    }

    /// The chunks of each column.
    pub fn finish(self) -> Result<Vec<Vec<Chunk>>> {
        self.columns
            .into_par_iter()
            .map(|leaves| leaves.into_iter().map(LeafWriter::finish).collect())
            .collect()
    }
}

impl LeafWriter {
    fn finish(self) -> Result<Chunk> {
        let mut chunk = self.writer.close()?;
        release_spare_memory(&mut chunk.close_mut().bloom_filter);
        if self.has_nan {
            // Parquet's bounds leave NaN out, but engines sort it highest and would skip the rows that hold it.
            let close = chunk.close_mut();
            let nulls = close
                .metadata
                .statistics()
                .and_then(Statistics::null_count_opt);
            let unbounded = match close.metadata.column_type() {
                PhysicalType::FLOAT => Statistics::float(None, None, None, nulls, false),
                _ => Statistics::double(None, None, None, nulls, false),
            };
            let builder = close.metadata.clone().into_builder();
            close.metadata = builder.set_statistics(unbounded).build()?;
            close.column_index = None;
        }
        Ok(Chunk::Arrow(Box::new(chunk)))
    }
}
