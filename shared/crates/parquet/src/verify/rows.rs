//! Reads a result's inputs and outputs back, through Arrow, and compares fingerprints that ignore the order of rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::DataType;
use dredger_base::{Error, Result, blocking};
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::statistics::StatisticsCheck;
use crate::fault::{Culprit, Fault};
use crate::job::{Output, Rewrite, RewriteResult};
use crate::raw::RemoteFile;
use crate::read::{DecodedRows, Fetcher, Input, Item};

const NULL: u64 = 0x9e37_79b9_7f4a_7c15;

/// What reading some files found.
struct Reading {
    /// A sum of the rows' hashes, which a lost, doubled or changed row alters.
    fingerprint: u128,
    statistics: StatisticsCheck,
}

pub async fn verify_result(rewrite: &Rewrite, result: &RewriteResult) -> Result<(), Fault> {
    let inputs = read(rewrite, &result.inputs, StatisticsCheck::default()).await?;
    let mut written = 0;
    for output in &result.outputs {
        written += read_output(rewrite, output).await?;
    }
    if inputs.fingerprint != written {
        return Err(found("the rewritten rows differ").into());
    }
    Ok(())
}

fn found(problem: &str) -> Error {
    let cause = format!("verification found that {problem}, so they were not committed");
    Error::damaged(cause).with_remedy("please report this as a bug")
}

/// Checks the output's statistics against its rows, and returns its fingerprint.
async fn read_output(rewrite: &Rewrite, output: &Output) -> Result<u128, Error> {
    let folder = &rewrite.folder;
    let mut file = RemoteFile::new(folder.store.clone(), folder.key(&output.name), output.size);
    if let Some(piece) = output.piece {
        file = file.starting_at(piece.start, piece.checksum);
    }
    let inputs = [Arc::new(Input::new(0, file))];
    let reading = read(rewrite, &inputs, StatisticsCheck::of(&output.statistics)).await;
    let reading = reading.map_err(|fault| fault.error.about("verifying an output"))?;
    match reading.statistics.first_false_column() {
        Some(column) => Err(found(&format!(
            "the rewritten rows contradict the statistics of {column}"
        ))),
        None => Ok(reading.fingerprint),
    }
}

async fn read(
    rewrite: &Rewrite,
    files: &[Arc<Input>],
    statistics: StatisticsCheck,
) -> Result<Reading, Fault> {
    let mut fetcher = Fetcher::new(files, &rewrite.schema, rewrite.memory);
    let mut reading = Reading {
        fingerprint: 0,
        statistics,
    };
    while let Some(item) = fetcher.next().await? {
        let rows = match item {
            Item::RowGroup(row_group) => {
                DecodedRows::new(row_group, &rewrite.schema, &rewrite.schema.all_columns())
            }
            Item::Empty(_) => continue,
            Item::Unusable(input, error) => {
                return Err(Fault {
                    culprit: Culprit::Input(input),
                    error,
                });
            }
        };
        reading = blocking(move || reading.taking_in(rows)).await??;
    }
    Ok(reading)
}

impl Reading {
    fn taking_in(mut self, rows: DecodedRows) -> Result<Self, Fault> {
        for batch in rows {
            let batch = batch?;
            self.fingerprint += sum_of_rows(&batch);
            self.statistics.take_in(&batch)?;
        }
        Ok(self)
    }
}

fn sum_of_rows(batch: &RecordBatch) -> u128 {
    hash_columns(batch.columns(), batch.num_rows())
        .into_iter()
        .map(u128::from)
        .sum()
}

fn chain(hash: u64, next: &u64) -> u64 {
    xxh3_64_with_seed(&next.to_le_bytes(), hash)
}

fn hash_columns(columns: &[ArrayRef], rows: usize) -> Vec<u64> {
    let columns: Vec<Vec<u64>> = columns.par_iter().map(|column| hash_rows(column)).collect();
    (0..rows)
        .map(|row| columns.iter().map(|column| &column[row]).fold(1, chain))
        .collect()
}

fn hash_lists(offsets: &[i32], items: &dyn Array) -> Vec<u64> {
    let items = hash_rows(items);
    offsets
        .windows(2)
        .map(|span| {
            items[span[0] as usize..span[1] as usize]
                .iter()
                .fold(2, chain)
        })
        .collect()
}

fn hash_rows(array: &dyn Array) -> Vec<u64> {
    let mut hashes: Vec<u64> = match array.data_type() {
        DataType::Struct(_) => hash_columns(array.as_struct().columns(), array.len()),
        DataType::List(_) => hash_lists(
            array.as_list::<i32>().offsets(),
            array.as_list::<i32>().values(),
        ),
        DataType::Map(..) => hash_lists(array.as_map().offsets(), array.as_map().entries()),
        DataType::Boolean => array.as_boolean().values().iter().map(u64::from).collect(),
        DataType::Utf8 => array
            .as_string::<i32>()
            .iter()
            .map(|text| xxh3_64(text.unwrap_or_default().as_bytes()))
            .collect(),
        DataType::Binary => array
            .as_binary::<i32>()
            .iter()
            .map(|bytes| xxh3_64(bytes.unwrap_or_default()))
            .collect(),
        DataType::FixedSizeBinary(_) => array
            .as_fixed_size_binary()
            .iter()
            .map(|bytes| xxh3_64(bytes.unwrap_or_default()))
            .collect(),
        primitive => {
            let data = array.to_data();
            let width = primitive.primitive_width().unwrap_or(1);
            let values = data.buffers()[0].chunks_exact(width).skip(data.offset());
            values.take(data.len()).map(xxh3_64).collect()
        }
    };
    for row in (0..hashes.len()).filter(|row| array.is_null(*row)) {
        hashes[row] = NULL;
    }
    hashes
}
