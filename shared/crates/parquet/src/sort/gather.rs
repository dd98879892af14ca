//! Copies rows out of batches, in a new order.

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_select::interleave::interleave;
use dredger_base::Result;
use rayon::prelude::*;

/// The position of a batch, and of a row in it.
pub type RowRef = (usize, usize);

/// A batch for each of `stretches`, with those rows of `batches`.
///
/// It works a whole column at a time, which the cache can hold where whole rows would miss it, and
/// frees each column once it is copied.
pub fn rearrange(batches: Vec<RecordBatch>, stretches: &[&[RowRef]]) -> Result<Vec<RecordBatch>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else {
        return Ok(Vec::new());
    };
    let column = |column: usize| batches.iter().map(|it| it.column(column).clone()).collect();
    let columns: Vec<Vec<ArrayRef>> = (0..schema.fields().len()).map(column).collect();
    drop(batches);
    let rearranged = columns.into_par_iter().with_max_len(1).map(|arrays| {
        let arrays: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
        let stretches = stretches.par_iter();
        stretches.map(|rows| interleave(&arrays, rows)).collect()
    });
    let columns: Vec<Vec<ArrayRef>> = rearranged.collect::<Result<_, _>>()?;
    let batch = |at: usize| {
        let arrays = columns.iter().map(|column| column[at].clone());
        RecordBatch::try_new(schema.clone(), arrays.collect())
    };
    Ok((0..stretches.len()).map(batch).collect::<Result<_, _>>()?)
}

/// One batch of the given rows of `batches`, which must not be empty.
pub fn gather(batches: Vec<RecordBatch>, rows: &[RowRef]) -> Result<RecordBatch> {
    let empty = RecordBatch::new_empty(batches[0].schema());
    Ok(rearrange(batches, &[rows])?.pop().unwrap_or(empty))
}
