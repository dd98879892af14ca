//! A row group's live rows as Arrow arrays, in the output's types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::FilterBuilder;
use arrow_select::take::take;
use dredger_base::{Error, MIB, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::input::FetchedRowGroup;
use crate::fault::Fault;
use crate::raw::{Matching, conform, contain_panics};
use crate::schema::parse_partition_values;
use crate::shape::{Lineage, OutputSchema, Role};

const BATCH_BYTES: u64 = 4 * MIB;
const BATCH_ROWS: u64 = 16_384;
const ENOUGH_ROWS: u64 = 1_024;

/// The primitive arrays under `array`, in the order of Parquet's leaves.
pub fn leaves_of(array: &ArrayRef) -> Vec<&ArrayRef> {
    match array.data_type() {
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .flat_map(leaves_of)
            .collect(),
        DataType::Map(..) => array
            .as_map()
            .entries()
            .columns()
            .iter()
            .flat_map(leaves_of)
            .collect(),
        DataType::List(_) => leaves_of(array.as_list::<i32>().values()),
        _ => vec![array],
    }
}

/// Some columns of a row group's live rows, as Arrow batches.
pub struct DecodedRows {
    row_group: Arc<FetchedRowGroup>,
    schema: SchemaRef,
    matching: Matching,
    lineage: Lineage,
    /// For each wanted column, its role and the root column that stores it.
    columns: Vec<(Role, Option<usize>)>,
    roots: Vec<usize>,
    reader: Option<ParquetRecordBatchReader>,
    position: u64,
    /// Only a reader of all the columns shows how far the file has got.
    has_all_columns: bool,
}

impl DecodedRows {
    pub fn new(row_group: Arc<FetchedRowGroup>, output: &OutputSchema, columns: &[usize]) -> Self {
        let has_all_columns = columns.len() == output.roles.len();
        let fields: Vec<_> = columns
            .iter()
            .map(|&column| output.lenient.fields()[column].clone())
            .collect();
        let mapped = &row_group.file().mapping.columns;
        let root_of = |column: usize| mapped[column].as_ref().map(|stored| stored.root);
        let columns: Vec<_> = columns
            .iter()
            .map(|&column| (output.roles[column], root_of(column)))
            .collect();
        let mut roots: Vec<usize> = columns.iter().filter_map(|(_, root)| *root).collect();
        roots.sort_unstable();
        roots.dedup();
        let schema = Arc::new(Schema::new(fields));
        let position = row_group.part.rows.start;
        Self {
            row_group,
            schema,
            matching: output.matching,
            lineage: output.lineage,
            columns,
            roots,
            reader: None,
            position,
            has_all_columns,
        }
    }

    fn read_stored(&mut self) -> Result<(usize, Vec<ArrayRef>)> {
        let row_group = &self.row_group;
        let left = self.row_group.part.rows.end - self.position;
        if self.roots.is_empty() {
            return Ok((left.min(BATCH_ROWS) as usize, Vec::new()));
        } else if self.reader.is_none() {
            let footer = &row_group.file().footer;
            let mask = ProjectionMask::roots(
                footer.metadata.file_metadata().schema_descr(),
                self.roots.clone(),
            );
            let row_bytes = row_group.densest_row_bytes().max(1);
            let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
            let (source, index) = (row_group.source.clone(), row_group.part.row_group);
            self.reader = Some(footer.reader(source, index, mask, batch_rows as usize)?);
        }
        let mut next = || self.reader.as_mut().and_then(Iterator::next).transpose();
        match next()? {
            Some(batch)
                if (batch.num_rows() as u64) < left
                    || (batch.num_rows() as u64 == left && next()?.is_none()) =>
            {
                Ok((batch.num_rows(), batch.columns().to_vec()))
            }
            _ => Err(Error::damaged(
                "it does not hold the number of rows that its footer says",
            )),
        }
    }

    /// Where a row group has some very large rows, all are read a few at a time. This joins the
    /// small ones up again, since every later step costs something for each batch.
    fn read_enough(&mut self) -> Result<RecordBatch> {
        let mut batches = Vec::new();
        let mut bytes = 0;
        let start = self.position;
        while self.position < self.row_group.part.rows.end
            && self.position - start < ENOUGH_ROWS
            && bytes < BATCH_BYTES / 4
        {
            let batch = self.read()?;
            bytes += batch.get_array_memory_size() as u64;
            batches.push(batch);
        }
        match &batches[..] {
            [only] => Ok(only.clone()),
            several => Ok(concat_batches(&self.schema, several)?),
        }
    }

    fn read(&mut self) -> Result<RecordBatch> {
        let (rows, stored) = self.read_stored()?;
        let column = |(field, (role, root)): (&Arc<Field>, &(Role, Option<usize>))| {
            let stored = root
                .and_then(|root| self.roots.binary_search(&root).ok())
                .map(|at| &stored[at]);
            let conformed = stored.map(|stored| conform(stored, field, self.matching));
            self.fill(conformed.transpose()?, *role, field, rows)
        };
        let roles = self.schema.fields().iter().zip(&self.columns);
        let mut columns = roles.map(column).collect::<Result<Vec<_>>>()?;
        let mut live_rows = rows;
        // A deleted row may hold a null that the table has since forbidden, so it goes before the batch is checked.
        if let Some(is_live) = self.live_among_next(rows) {
            live_rows = is_live.true_count();
            let live = FilterBuilder::new(&is_live).optimize().build();
            for column in &mut columns {
                *column = live.filter(column)?;
            }
        }
        self.position += rows as u64;
        let options = RecordBatchOptions::new().with_row_count(Some(live_rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        Ok(batch)
    }

    /// `None` if the file has no deleted rows.
    fn live_among_next(&self, rows: usize) -> Option<BooleanArray> {
        let deleted = self.row_group.file().deleted_rows.as_ref()?;
        let start = self.position;
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, true);
        let mut deleted = deleted.iter();
        deleted.advance_to(start);
        deleted
            .take_while(|row| *row < start + rows as u64)
            .for_each(|row| live.set_bit((row - start) as usize, false));
        Some(BooleanArray::new(live.finish(), None))
    }

    fn fill(
        &self,
        stored: Option<ArrayRef>,
        role: Role,
        field: &Field,
        rows: usize,
    ) -> Result<ArrayRef> {
        let input = self.row_group.input();
        match (role, &stored) {
            (Role::Data | Role::Partition(_), Some(stored)) => return Ok(stored.clone()),
            (Role::Data, None) => {
                return Ok(match input.constant_of(field) {
                    Some(value) => take(value, &UInt32Array::from_value(0, rows), None)?,
                    None => new_null_array(field.data_type(), rows),
                });
            }
            (Role::Partition(at), None) => {
                let value = input.partition_values.get(at).and_then(Option::as_deref);
                return parse_partition_values(std::iter::repeat_n(value, rows), field.data_type());
            }
            (Role::RowId | Role::RowCommitVersion, _) => {}
        }
        let stored = stored.unwrap_or_else(|| new_null_array(&DataType::Int64, rows));
        let values = stored
            .as_primitive::<Int64Type>()
            .iter()
            .zip(self.position..);
        let values = values.map(|(stored, row)| stored.or_else(|| input.default_of(role, row)));
        let values: Int64Array = values.collect();
        if values.null_count() > 0 && self.lineage == Lineage::Required {
            return Err(Error::damaged("the log gives it no row ids"));
        }
        Ok(Arc::new(values))
    }
}

impl Iterator for DecodedRows {
    type Item = Result<RecordBatch, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == self.row_group.part.rows.end {
            return None;
        }
        let in_time = if self.has_all_columns {
            self.row_group.file().check_clock(self.position)
        } else {
            Ok(())
        };
        let batch = in_time.and_then(|()| {
            contain_panics(|| self.read_enough())
                .map_err(|error| self.row_group.input().blame(error))
        });
        if batch.is_err() {
            self.position = self.row_group.part.rows.end;
        }
        Some(batch)
    }
}
