//! Samples of a group's rows. An unusable file is passed over here, and reported when the group is read.

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use dredger_base::{Deadline, Result, blocking};

use super::keys::KeySample;
use crate::fault::Fault;
use crate::job::Rewrite;
use crate::read::{DecodedRows, Fetcher, Input, Item};
use crate::schema::ColumnPath;

const SAMPLE_ROWS: usize = 1 << 16;
const SAMPLE_FILES: usize = 128;
const LEAST_KEY_BYTES: usize = 128;

/// The values at `paths` of rows from all over the group.
pub async fn spread(
    group: &[Arc<Input>],
    paths: &[ColumnPath],
    rewrite: &Rewrite,
    deadline: Deadline,
) -> Result<KeySample, Fault> {
    let mut columns = rewrite.schema.all_columns();
    columns.retain(|&column| {
        let name = rewrite.schema.lenient.field(column).name();
        paths.iter().any(|path| path.first() == Some(name))
    });
    let step = group.len().div_ceil(SAMPLE_FILES);
    let files: Vec<_> = group.iter().step_by(step).cloned().collect();
    let total_bytes = files
        .iter()
        .map(|input| input.file.size as f64)
        .sum::<f64>();
    let mut fetcher = Fetcher::new(&files, &rewrite.schema, rewrite.memory);
    let key_bytes = rewrite.memory.decoded() as usize / (SAMPLE_ROWS * paths.len());
    let mut sample = KeySample::new(paths, key_bytes.max(LEAST_KEY_BYTES));
    let mut row_groups_seen = 0;
    while let Some(item) = fetcher.next().await? {
        if row_groups_seen > 0 && deadline.has_passed() {
            break;
        }
        let Item::RowGroup(row_group) = item else {
            continue;
        };
        let wanted = SAMPLE_ROWS as f64 * row_group.stored_bytes() as f64 / total_bytes;
        let share = (wanted / row_group.rows() as f64).min(1.0);
        // Random rows, because every nth would fall into step with data that repeats.
        let mut random = fastrand::Rng::with_seed(row_groups_seen);
        row_groups_seen += 1;
        let batches = DecodedRows::new(row_group, &rewrite.schema, &columns);
        let add_some = move || {
            for batch in batches.flatten() {
                let chosen = (0..batch.num_rows() as u32).filter(|_| random.f64() < share);
                sample.add(&take_record_batch(
                    &batch,
                    &UInt32Array::from_iter_values(chosen),
                )?)?;
            }
            Ok::<_, Fault>(sample)
        };
        sample = blocking(add_some).await??;
    }
    Ok(sample)
}

/// The group's first rows. They are consecutive, so that whatever order they arrived in can be measured.
pub async fn leading(group: &[Arc<Input>], rewrite: &Rewrite) -> Result<Vec<RecordBatch>, Fault> {
    let mut fetcher = Fetcher::new(group, &rewrite.schema, rewrite.memory);
    let mut sample = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    while let Some(item) = fetcher.next().await? {
        let Item::RowGroup(row_group) = item else {
            continue;
        };
        for batch in
            DecodedRows::new(row_group, &rewrite.schema, &rewrite.schema.all_columns()).flatten()
        {
            rows += batch.num_rows();
            bytes += batch.get_array_memory_size() as u64;
            sample.push(batch);
            if rows >= SAMPLE_ROWS || bytes >= rewrite.memory.decoded() / 4 {
                return Ok(sample);
            }
        }
    }
    Ok(sample)
}
