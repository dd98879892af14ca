//! The same rewrite by Arrow's reader and writer alone.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use dredger_sim_world::World;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::WriterProperties;

use crate::bounds::PARQUET_BOUND_BYTES;
use crate::raw::{RemoteFile, Source};
use crate::read::{DecodedRows, FetchedRowGroup, Input, OpenFile};
use crate::shape::{OutputSchema, make_strict};
use crate::write::file_statistics;

/// The live rows of `files`, in their order.
pub fn rows(files: &[Bytes], shape: &OutputSchema, describe: impl Fn(&mut Input)) -> RecordBatch {
    let mut batches = Vec::new();
    dredger_sim_world::run(async {
        let store = World::new(0).folder("files").store;
        for (id, bytes) in files.iter().enumerate() {
            let mut input = Input::new(
                id,
                RemoteFile::new(store.clone(), String::new(), bytes.len() as u64),
            );
            describe(&mut input);
            let deleted = input.load_deleted_rows().await.unwrap();
            let file = OpenFile::new(Arc::new(input), bytes, deleted, shape).unwrap();
            for part in file.parts().unwrap() {
                let row_group =
                    FetchedRowGroup::new(part, Source::in_memory(bytes.clone(), 0)).unwrap();
                batches.extend(
                    DecodedRows::new(row_group, shape, &shape.all_columns()).map(Result::unwrap),
                );
            }
        }
    });
    let lenient = concat_batches(&shape.lenient, &batches).unwrap();
    let columns = lenient.columns().iter().zip(shape.strict.fields());
    let columns = columns.map(|(column, field)| make_strict(column, field).unwrap());
    RecordBatch::try_new(shape.strict.clone(), columns.collect()).unwrap()
}

fn has_nan(column: &ArrayRef) -> bool {
    column.data_type().is_floating() && {
        let doubles = arrow_cast::cast(column, &DataType::Float64).unwrap();
        doubles
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .any(f64::is_nan)
    }
}

/// A file of `rows` and its statistics, as an `Outcome` has them. `None` without rows.
pub fn output(rows: &RecordBatch, shape: &OutputSchema) -> Option<(Bytes, String)> {
    let properties =
        WriterProperties::builder().set_statistics_truncate_length(Some(PARQUET_BOUND_BYTES));
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true)
        .with_parquet_schema((*shape.parquet).clone());
    let mut file = Vec::new();
    let mut writer = ArrowWriter::try_new_with_options(&mut file, rows.schema(), options).unwrap();
    writer.write(rows).unwrap();
    let mut statistics = file_statistics(shape, &writer.close().unwrap());
    for (statistics, column) in statistics.iter_mut().zip(rows.columns()) {
        // Parquet's bounds leave NaN out, but engines sort it highest and would skip the rows that hold it.
        if has_nan(column) {
            (statistics.min, statistics.max) = (None, None);
        }
    }
    (rows.num_rows() > 0).then(|| (file.into(), format!("{statistics:?}")))
}
