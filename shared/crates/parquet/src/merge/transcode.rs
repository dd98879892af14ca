//! Turns what only Arrow can read into pages, so that it goes on by the same way as everything else.

use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::leaf_reader::{PageSink, Stop, read_own_chunk};
use crate::raw::chunk_range;
use crate::shape::{OutputSchema, make_strict};

/// `batch` holds the output's `columns`, and there is a sink for each of their leaves.
pub fn transcode(
    batch: &RecordBatch,
    columns: &[usize],
    schema: &OutputSchema,
    sinks: &mut [impl PageSink],
) -> Result<(), Stop> {
    let fields = Arc::new(schema.strict.project(columns)?);
    let arrays = batch.columns().iter().zip(fields.fields());
    let arrays = arrays.map(|(array, field)| make_strict(array, field));
    let strict = RecordBatch::try_new(fields.clone(), arrays.collect::<Result<_, _>>()?)?;

    let all_types = schema.parquet.root_schema().get_fields();
    let types = columns.iter().map(|column| all_types[*column].clone());
    let root = Type::group_type_builder(schema.parquet.name()).with_fields(types.collect());
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true)
        .with_parquet_schema(SchemaDescriptor::new(Arc::new(root.build()?)));
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, fields, options)?;
    writer.write(&strict)?;
    let footer = writer.close()?;

    for row_group in footer.row_groups() {
        for (chunk, sink) in row_group.columns().iter().zip(sinks.iter_mut()) {
            let range = chunk_range(chunk)?;
            let bytes = &file[range.start as usize..range.end as usize];
            read_own_chunk(bytes, chunk.column_descr(), Compression::UNCOMPRESSED, sink)?;
        }
    }
    Ok(())
}
