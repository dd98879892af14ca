//! Cuts a stream of decoded rows into row groups.

use arrow_array::RecordBatch;

use super::encode::Encoder;
use super::tuning::Tuning;
use crate::chunk::{Chunk, ChunkCounts, RowGroup};
use crate::fault::Fault;
use crate::row_sizes::rows_within;
use crate::shape::OutputSchema;

/// The encoder counts its open pages before compression, which seldom gains more than this.
const LIKELY_COMPRESSION: u64 = 4;

/// Rows, a batch at a time.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Fault>> + Send>;

/// A row group ends when it meets any of these.
#[derive(Clone, Copy)]
pub struct GroupLimits {
    /// As many as should fill the file, by an estimate.
    pub rows: u64,
    /// The bytes that would fill it.
    pub wanted_bytes: u64,
    /// The bytes that it must not pass, even if nothing compresses.
    pub most_bytes: u64,
    /// Its first row is then taken whatever its size, since no file has more room.
    pub starts_a_file: bool,
    pub memory_bytes: u64,
}

/// Rows that wait to be encoded.
pub struct Cutter {
    batches: Batches,
    leftover: Option<RecordBatch>,
    tuning: Tuning,
}

impl Cutter {
    pub fn new(batches: Batches, tuning: Tuning) -> Self {
        Self {
            batches,
            leftover: None,
            tuning,
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        match self.leftover.take() {
            Some(batch) => Ok(Some(batch)),
            None => self.batches.next().transpose(),
        }
    }

    pub fn has_leftover(&self) -> bool {
        self.leftover.is_some()
    }

    /// It is empty if no row is left, or if the next one needs a new file.
    pub fn next_group(
        &mut self,
        schema: &OutputSchema,
        limits: GroupLimits,
    ) -> Result<RowGroup, Fault> {
        let mut encoder = Encoder::new(schema, &schema.all_columns(), &self.tuning, limits.rows)?;
        // Each column's tables and buffers cost the same however short the group is.
        let mut fixed_bytes = None;
        while let Some(batch) = self.next_batch()? {
            if batch.num_rows() == 0 {
                continue;
            }
            let bytes_left = limits.most_bytes.saturating_sub(encoder.estimated_bytes());
            let rows_left = (limits.rows - encoder.rows) as usize;
            let least = usize::from(limits.starts_a_file && encoder.rows == 0);
            let taken = rows_within(&batch, bytes_left as usize)
                .max(least)
                .min(rows_left);
            if taken == 0 {
                self.leftover = Some(batch);
                break;
            }
            encoder.write(&batch.slice(0, taken))?;
            if taken < batch.num_rows() {
                self.leftover = Some(batch.slice(taken, batch.num_rows() - taken));
            }
            let fixed_bytes = *fixed_bytes.get_or_insert_with(|| encoder.memory_bytes());
            let is_full = encoder.rows >= limits.rows
                || encoder.memory_bytes() >= fixed_bytes + limits.memory_bytes
                || encoder.estimated_bytes() >= LIKELY_COMPRESSION * limits.wanted_bytes
                || encoder.estimated_bytes() >= limits.most_bytes / 8 * 7;
            if is_full {
                break;
            }
        }
        let rows = encoder.rows;
        let chunks: Vec<Chunk> = encoder.finish()?.into_iter().flatten().collect();
        let counts = ChunkCounts {
            decoded: chunks.len() as u64,
            ..ChunkCounts::default()
        };
        Ok(RowGroup {
            chunks,
            rows,
            counts,
        })
    }
}
