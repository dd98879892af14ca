//! A sample of keys in the store, where every worker of a sort can read it.
//!
//! Keys are the users' data. So the file lies beside the table's own, and is protected as its sources are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch};
use dredger_base::{Error, MIB, Result, budget};
use dredger_store::PutMode;
use futures::future::try_join_all;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::sample::{KeySample, SAMPLE_ROWS, SampleSize, spread};
use crate::fault::Culprit;
use crate::job::Rewrite;
use crate::pace::Pace;
use crate::raw::{RemoteFile, contain_panics};
use crate::read::Input;
use crate::shape::Order;
use crate::write::{KEYS_ENDING, new_scratch_name};

/// Files are read whole, so about this much is read for one sample.
const BYTES_TO_READ: u64 = 512 * MIB;
const LEAST_FILES: u64 = 4;
const MOST_FILES: u64 = 256;

impl KeySample {
    /// How many files to sample, of some that take `mean_bytes` each.
    pub fn files_to_read(mean_bytes: u64) -> usize {
        (BYTES_TO_READ / mean_bytes.max(1)).clamp(LEAST_FILES, MOST_FILES) as usize
    }

    /// Joins the samples in these files, which are of an order with so many `columns`.
    pub async fn load(files: &[RemoteFile], columns: usize) -> Result<Self> {
        let mut sample = Self {
            columns: vec![Vec::new(); columns],
            protection: None,
        };
        let malformed = || Error::damaged("a sample of its keys is malformed");
        for bytes in try_join_all(files.iter().map(RemoteFile::load_whole)).await? {
            let read = || {
                let batches = ParquetRecordBatchReader::try_new(bytes, SAMPLE_ROWS)?;
                Ok(batches.collect::<Result<Vec<_>, _>>()?)
            };
            for batch in contain_panics(read)? {
                for (position, values) in sample.columns.iter_mut().enumerate() {
                    let column = batch.columns().get(position);
                    let column = column.and_then(|it| it.as_binary_opt::<i64>());
                    let column = column.ok_or_else(malformed)?;
                    values.extend(column.iter().map(|value| value.map(<[u8]>::to_vec)));
                }
            }
        }
        Ok(sample)
    }

    fn encode(&self) -> Result<Vec<u8>> {
        let field = |(position, values): (usize, &Vec<Option<Vec<u8>>>)| {
            let column: ArrayRef = Arc::new(LargeBinaryArray::from_iter(values));
            (format!("key{position}"), column)
        };
        let batch = RecordBatch::try_from_iter(self.columns.iter().enumerate().map(field))?;
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None)?;
        writer.write(&batch)?;
        Ok(writer.into_inner()?)
    }
}

impl Rewrite {
    /// Stores one of so many `parts` of a sample, from all of `inputs` that can be read. Returns its name and size.
    pub async fn store_sample(
        mut self,
        mut inputs: Vec<Arc<Input>>,
        order: &Order,
        parts: usize,
    ) -> Result<(String, u64)> {
        let deadline = Pace::new(self.deadline, true).share(budget::SORT_READING_SHARE);
        let size = SampleSize {
            files: inputs.len().max(1),
            rows: SAMPLE_ROWS / parts,
        };
        let sample = loop {
            let fault = match spread(&inputs, order, size, &self, deadline).await {
                Ok(sample) => break sample,
                Err(fault) => fault,
            };
            match fault.culprit {
                // The worker that reads its rows will report it.
                Culprit::Input(id) => inputs.retain(|input| input.id != id),
                Culprit::Shredding(stored) => {
                    self.schema = Arc::new(self.schema.agreeing_with(&stored)?)
                }
                _ => return Err(fault.error),
            }
        };
        let name = new_scratch_name(&self, KEYS_ENDING);
        let bytes = sample.encode()?;
        let size = bytes.len() as u64;
        let protection = sample.protection.unwrap_or_default();
        let (store, key) = (&self.folder.store, self.folder.key(&name));
        store
            .write(&key, bytes.into(), PutMode::Overwrite, &protection)
            .await?;
        Ok((name, size))
    }
}
