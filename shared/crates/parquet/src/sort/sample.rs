//! Samples of a group's rows. An unusable file is passed over here, and reported when the group is read.

use std::sync::Arc;

use dredger_base::{Deadline, blocking};

use super::computed::root_of;
use super::keys::{Dimension, Key};
use crate::fault::Fault;
use crate::held::{Block, Parcels, Unpacker};
use crate::job::Rewrite;
use crate::read::{Fetcher, Input, Item};
use crate::shape::Order;

const SAMPLE_ROWS: usize = 1 << 16;
const SAMPLE_FILES: usize = 128;
const LEAST_KEY_BYTES: usize = 128;

/// Sampled values of each column of a Z-order.
struct KeySample {
    unpacker: Arc<Unpacker>,
    columns: Vec<(Key, Vec<Option<Vec<u8>>>)>,
    /// A value is cut to this length. What is left still sorts as the value does, or ties.
    key_bytes: usize,
}

impl KeySample {
    fn add(&mut self, block: &Block, rows: &[u32]) {
        let cut = |value: &[u8]| value[..value.len().min(self.key_bytes)].to_vec();
        for (key, values) in &mut self.columns {
            let leaf = &block.leaves[key.leaf];
            values.extend(rows.iter().map(|row| leaf.value_of(*row as usize).map(cut)));
        }
    }

    fn into_dimensions(self) -> Arc<[Dimension]> {
        let empty = Block::new(&self.unpacker.descriptors());
        let count = self.columns.len();
        let dimension = |(key, values): (Key, _)| {
            Dimension::new(key.leaf, &empty.leaves[key.leaf], values, count)
        };
        self.columns.into_iter().map(dimension).collect()
    }
}

/// The dimensions of the Z-order `order`, from rows all over the group. They name the leaves that [`Key::all_of`] does.
pub async fn spread(
    group: &[Arc<Input>],
    order: &Order,
    rewrite: &Rewrite,
    deadline: Deadline,
) -> Result<Arc<[Dimension]>, Fault> {
    let mut unpacker = Unpacker::new(rewrite.schema.clone(), rewrite.memory.decoded());
    let keys = Key::all_of(order, &mut unpacker)?;
    let roots = order
        .columns
        .iter()
        .map(|path| root_of(path, &rewrite.schema));
    let roots: Vec<usize> = roots.collect::<Result<_, _>>()?;
    unpacker.columns.retain(|column| roots.contains(column));
    let key_bytes = rewrite.memory.decoded() as usize / (SAMPLE_ROWS * keys.len());
    let mut sample = KeySample {
        unpacker: Arc::new(unpacker),
        columns: keys.into_iter().map(|key| (key, Vec::new())).collect(),
        key_bytes: key_bytes.max(LEAST_KEY_BYTES),
    };

    let step = group.len().div_ceil(SAMPLE_FILES);
    let files: Vec<_> = group.iter().step_by(step).cloned().collect();
    let total_bytes: f64 = files.iter().map(|input| input.file.size as f64).sum();
    let mut fetcher = Fetcher::new(&files, &rewrite.schema, rewrite.memory);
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
        let add_some = move || {
            let blocks = Parcels::new(&sample.unpacker, vec![row_group]).into_blocks();
            for mut rows in blocks.map_while(Result::ok) {
                rows.order.retain(|_| random.f64() < share);
                sample.add(&rows.block, &rows.order);
            }
            sample
        };
        sample = blocking(add_some).await?;
    }
    Ok(sample.into_dimensions())
}

/// The group's first rows, and how many of them make the sample. They are consecutive, so that whatever order they
/// arrived in can be measured.
pub async fn leading(
    group: &[Arc<Input>],
    unpacker: &Arc<Unpacker>,
    rewrite: &Rewrite,
) -> Result<(Block, usize), Fault> {
    let mut fetcher = Fetcher::new(group, &rewrite.schema, rewrite.memory);
    let mut block = Block::new(&unpacker.descriptors());
    let most_bytes = rewrite.memory.decoded() / 4;
    let is_enough = move |block: &Block| block.rows >= SAMPLE_ROWS || block.bytes() >= most_bytes;
    while !is_enough(&block)
        && let Some(item) = fetcher.next().await?
    {
        let Item::RowGroup(row_group) = item else {
            continue;
        };
        let mut parcels = Parcels::new(unpacker, vec![row_group]);
        let add = move || {
            while !is_enough(&block)
                && let Some(Ok(some)) = parcels.next()
            {
                // A block that failed halfway is of no use.
                if block.append(some).is_err() {
                    block.take();
                }
            }
            block
        };
        block = blocking(add).await?;
    }
    let rows = block.rows.min(SAMPLE_ROWS);
    Ok((block, rows))
}
