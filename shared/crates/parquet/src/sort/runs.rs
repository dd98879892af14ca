//! Sorted runs on disk, and their merge. The files have no names, so even a killed process leaves none behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{BufReader, Seek};
use std::sync::mpsc::sync_channel;
use std::thread::{self, JoinHandle};

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use dredger_base::{Error, ErrorKind, Result, SourceError};

use super::gather::gather;
use super::keys::{detach, keys_of, prefix};
use crate::row_sizes::row_sizes;

/// What merging needs for each row, beside the row.
const BYTES_PER_ENTRY: usize = 32;

fn no_disk(error: impl SourceError) -> Error {
    Error::transient(format!("sorting in temporary storage: {error}"))
        .with_remedy("give it more disk or more memory")
        .with_source(error)
}

/// Rows in order, in a temporary file.
pub struct SortedRun {
    file: File,
    pub bytes: u64,
}

impl SortedRun {
    /// `None` if there are no batches.
    fn write(batches: Vec<RecordBatch>, compress: bool) -> Result<Option<Self>> {
        let Some(schema) = batches.first().map(RecordBatch::schema) else {
            return Ok(None);
        };
        let mut file = tempfile::tempfile().map_err(no_disk)?;
        let options = IpcWriteOptions::default()
            .try_with_compression(compress.then_some(CompressionType::LZ4_FRAME))?;
        let buffered = std::io::BufWriter::with_capacity(1 << 18, &file);
        let mut writer =
            StreamWriter::try_new_with_options(buffered, &schema, options).map_err(no_disk)?;
        for batch in batches {
            writer.write(&batch).map_err(no_disk)?;
        }
        let flushed = writer.into_inner().map_err(no_disk)?.into_inner();
        flushed.map_err(|error| no_disk(error.into_error()))?;
        let bytes = file.stream_position().map_err(no_disk)?;
        file.rewind().map_err(no_disk)?;
        Ok(Some(Self { file, bytes }))
    }
}

/// A run that is written, and its memory freed, while the next one is read.
pub struct PendingRun(JoinHandle<Result<Option<SortedRun>>>);

impl PendingRun {
    pub fn start(batches: Vec<RecordBatch>, compress: bool) -> Result<Self> {
        thread::Builder::new()
            .spawn(move || SortedRun::write(batches, compress))
            .map(Self)
            .map_err(Error::wrap(ErrorKind::Transient))
    }

    pub fn finish(self) -> Result<Option<SortedRun>> {
        self.0
            .join()
            .map_err(|_| Error::transient("writing a sorted run stopped unexpectedly"))?
    }
}

struct Cursor {
    reader: StreamReader<BufReader<File>>,
    /// Its current batch, among the merge's.
    batch: usize,
    row_sizes: Vec<usize>,
    row: usize,
}

/// A key in two parts, so that most comparisons need only a number. No key is the start of another.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    prefix: u128,
    rest: Vec<u8>,
    /// Ties go to the earlier run, which keeps the sort stable.
    run: usize,
}

impl Head {
    fn set_key(&mut self, key: &[u8]) {
        self.prefix = prefix(key);
        key.get(size_of::<u128>()..)
            .unwrap_or_default()
            .clone_into(&mut self.rest);
    }
}

struct Merge {
    cursors: Vec<Cursor>,
    batches: Vec<RecordBatch>,
    /// Each unfinished run's next key.
    heads: BinaryHeap<Reverse<Head>>,
    batch_bytes: usize,
}

/// The rows in order and without their keys, merged a batch ahead of whoever takes them.
pub fn merge_runs(
    runs: Vec<SortedRun>,
    batch_bytes: u64,
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    let mut merge = Merge::new(runs, batch_bytes as usize)?;
    let (sender, merged) = sync_channel(1);
    let send_all = move || merge.try_for_each(|batch| sender.send(batch)).is_ok();
    thread::Builder::new()
        .spawn(send_all)
        .map_err(Error::wrap(ErrorKind::Transient))?;
    Ok(merged.into_iter())
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        // An error leaves a cursor past the end of its batch, so nothing may follow it.
        (!self.heads.is_empty()).then(|| self.next_batch().inspect_err(|_| self.heads.clear()))
    }
}

impl Merge {
    fn new(runs: Vec<SortedRun>, batch_bytes: usize) -> Result<Self> {
        let mut merge = Self {
            cursors: Vec::new(),
            batches: Vec::new(),
            heads: BinaryHeap::new(),
            batch_bytes,
        };
        for run in runs {
            let mut reader = StreamReader::try_new_buffered(run.file, None).map_err(no_disk)?;
            let Some(batch) = reader.next().transpose().map_err(no_disk)? else {
                continue;
            };
            let mut head = Head {
                run: merge.cursors.len(),
                ..Head::default()
            };
            head.set_key(keys_of(&batch).value(0));
            merge.heads.push(Reverse(head));
            merge.cursors.push(Cursor {
                reader,
                batch: merge.batches.len(),
                row_sizes: row_sizes(&batch),
                row: 0,
            });
            merge.batches.push(batch);
        }
        Ok(merge)
    }

    fn next_batch(&mut self) -> Result<RecordBatch> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while let Some(mut head) = self.heads.peek_mut().filter(|_| bytes <= self.batch_bytes) {
            let cursor = &mut self.cursors[head.0.run];
            rows.push((cursor.batch, cursor.row));
            bytes += cursor.row_sizes[cursor.row] + BYTES_PER_ENTRY;
            cursor.row += 1;
            if cursor.row == self.batches[cursor.batch].num_rows() {
                let Some(batch) = cursor.reader.next().transpose().map_err(no_disk)? else {
                    PeekMut::pop(head);
                    continue;
                };
                cursor.batch = self.batches.len();
                cursor.row_sizes = row_sizes(&batch);
                cursor.row = 0;
                self.batches.push(batch);
            }
            head.0
                .set_key(keys_of(&self.batches[cursor.batch]).value(cursor.row));
        }
        let merged = gather(self.batches.iter().cloned().map(detach).collect(), &rows)?;
        let spent = std::mem::take(&mut self.batches);
        for Reverse(head) in &self.heads {
            let cursor = &mut self.cursors[head.run];
            self.batches.push(spent[cursor.batch].clone());
            cursor.batch = self.batches.len() - 1;
        }
        Ok(merged)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, BinaryArray};

    use super::*;

    #[test]
    fn a_run_that_cannot_be_read_ends_the_merge_with_one_error() {
        let keys: ArrayRef = Arc::new(BinaryArray::from_iter_values([[7; 100]; 100]));
        let batch = RecordBatch::try_from_iter([("value", keys.clone()), ("key", keys)]).unwrap();
        let run = SortedRun::write(vec![batch; 2], false).unwrap().unwrap();
        run.file.set_len(run.bytes / 4 * 3).unwrap();

        let results: Vec<_> = Merge::new(vec![run], 1 << 20).unwrap().collect();

        assert!(matches!(results[..], [Err(_)]));
    }
}
