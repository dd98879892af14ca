//! Divides sorted rows into *pieces*, by the range of the order that they are in.
//!
//! Many workers share a sort in two steps. Each first sorts its own inputs, and cuts them at the same *borders*, which
//! follow from one sample of all the rows. Then each takes every piece of some ranges, and sorts those together.
//!
//! A piece is a whole Parquet file, so the second step reads it as it would any input. One object holds all the pieces of
//! a result. Borders only decide how well the outputs are ordered: a row is in one piece wherever they lie.

use std::sync::Arc;

use dredger_base::blocking;

use super::keys::{Key, Keys};
use super::sample::KeySample;
use crate::chunk::{ROW_GROUP_ROWS, RowGroup};
use crate::fault::Fault;
use crate::held::{Block, LeafPages, OrderedRows, Parcel};
use crate::job::Split;
use crate::shape::OutputSchema;
use crate::write::{ResultWriter, RowStream, Tuning};

/// Their keys are copied to be compared with the borders.
const ROWS_AT_ONCE: usize = 1 << 16;

/// The rows of a sample at which ranges end.
pub struct Borders {
    keys: Keys,
    sample: Block,
    /// Those that come before any of this worker's rows that tie with them, and those that come after.
    before: Vec<u32>,
    after: Vec<u32>,
}

impl Borders {
    /// `columns` name the leaves of `empty` that the sample has values of.
    pub fn new(
        sample: &KeySample,
        columns: &[Key],
        keys: Keys,
        mut empty: Block,
        split: Split,
    ) -> Result<Self, Fault> {
        let rows = sample.rows();
        let mut leaves: Vec<LeafPages> = empty.leaves.iter().map(|_| Default::default()).collect();
        for (key, values) in columns.iter().zip(&sample.columns) {
            leaves[key.leaf] = empty.leaves[key.leaf].page_of(values);
        }
        empty.append(vec![Parcel {
            rows,
            leaves,
            input: None,
        }])?;
        let order = keys.sort(&empty, empty.all_rows());
        let borders = (1..split.ranges).filter_map(|range| order.get(range * rows / split.ranges));
        // Ties go by arrival, so that a value that fills several ranges is spread over them.
        let (before, after) = borders.partition(|row| f64::from(**row) < split.place * rows as f64);
        Ok(Self {
            keys,
            sample: empty,
            before,
            after,
        })
    }

    /// How many of the sorted `rows` are in each range.
    fn counts(&self, rows: &OrderedRows) -> Result<Vec<usize>, Fault> {
        let mut counts = vec![0; self.before.len() + self.after.len() + 1];
        for some in rows.order.chunks(ROWS_AT_ONCE) {
            let mut together = self.sample.emptied();
            together.append(vec![
                self.keys.copy(&self.sample, &self.before),
                self.keys.copy(&rows.block, some),
                self.keys.copy(&self.sample, &self.after),
            ])?;
            let own = self.before.len()..self.before.len() + some.len();
            let mut range = 0;
            for row in self.keys.sort(&together, together.all_rows()) {
                match own.contains(&(row as usize)) {
                    true => counts[range] += 1,
                    false => range += 1,
                }
            }
        }
        Ok(counts)
    }
}

/// As many of the first `rows` as fit in the memory.
fn next_piece(
    block: &Block,
    rows: &[u32],
    schema: &OutputSchema,
    tuning: &Tuning,
    memory_bytes: u64,
) -> Result<RowGroup, Fault> {
    let mut count = rows.len().min(ROW_GROUP_ROWS as usize);
    loop {
        match block.write_row_group(&rows[..count], schema, tuning, memory_bytes)? {
            Some(group) => return Ok(group),
            None => count /= 2,
        }
    }
}

pub async fn write_pieces(
    stream: RowStream,
    borders: Borders,
    writer: &mut ResultWriter<'_>,
) -> Result<(), Fault> {
    let (borders, tuning) = (Arc::new(borders), Arc::new(stream.tuning));
    // A piece is read whole, so that its checksum can be checked.
    let memory_bytes = writer.rewrite.memory.inputs() / 2;
    let mut blocks = stream.blocks;
    loop {
        let next;
        (next, blocks) = blocking(move || (blocks.next(), blocks)).await?;
        let Some(rows) = next.transpose()?.map(Arc::new) else {
            return Ok(writer.close_pieces().await?);
        };
        let (borders, counted) = (borders.clone(), rows.clone());
        let counts = blocking(move || borders.counts(&counted)).await??;
        let mut start = 0;
        for (range, count) in counts.into_iter().enumerate() {
            let end = start + count;
            while start < end {
                let (rows, tuning) = (rows.clone(), tuning.clone());
                let schema = writer.rewrite.schema.clone();
                let build = move || {
                    let own = &rows.order[start..end];
                    next_piece(&rows.block, own, &schema, &tuning, memory_bytes)
                };
                let group = blocking(build).await??;
                start += group.rows as usize;
                writer.append_piece(group, range).await?;
            }
        }
    }
}
