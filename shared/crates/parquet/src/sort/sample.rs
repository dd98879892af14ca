//! Samples of a group's rows. An unusable file is passed over here, and reported when the group is read.

use std::sync::Arc;

use dredger_base::{Deadline, blocking};
use dredger_store::Protection;

use super::computed::root_of;
use super::keys::{Dimension, Key};
use crate::fault::Fault;
use crate::held::{Block, OrderedRows, Parcels, Unpacker};
use crate::job::Rewrite;
use crate::read::{Fetcher, Input, Item};
use crate::shape::Order;

pub const SAMPLE_ROWS: usize = 1 << 16;
const LEAST_KEY_BYTES: usize = 128;

/// Sampled values of each column of an order, row by row and in the order of arrival.
#[derive(Default)]
pub struct KeySample {
    pub(super) columns: Vec<Vec<Option<Vec<u8>>>>,
    /// That of the files that they are from.
    pub(super) protection: Option<Protection>,
}

/// How large a sample is.
#[derive(Clone, Copy)]
pub struct SampleSize {
    pub files: usize,
    pub rows: usize,
}

/// For a group that one process sorts.
pub const OF_A_GROUP: SampleSize = SampleSize {
    files: 128,
    rows: SAMPLE_ROWS,
};

impl KeySample {
    pub(super) fn rows(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    /// A value is cut to `key_bytes`. What is left still sorts as the value does, or ties.
    fn add(&mut self, rows: &OrderedRows, keys: &[Key], key_bytes: usize) {
        let cut = |value: &[u8]| value[..value.len().min(key_bytes)].to_vec();
        for (key, values) in keys.iter().zip(&mut self.columns) {
            let leaf = &rows.block.leaves[key.leaf];
            let value_of = |row: &u32| leaf.value_of(*row as usize).map(cut);
            values.extend(rows.order.iter().map(value_of));
        }
    }

    /// Whether the values of `input` may share a file with those that it has.
    fn admits(&mut self, input: &Input) -> bool {
        let theirs = input.file.protection().cloned().unwrap_or_default();
        let ours = self.protection.get_or_insert_with(|| theirs.clone());
        ours.is_alike(&theirs)
    }

    /// The dimensions of a Z-order by `keys`, which name leaves of `empty`.
    pub(super) fn dimensions(&self, keys: &[Key], empty: &Block) -> Arc<[Dimension]> {
        let dimension = |(key, values): (&Key, &Vec<_>)| {
            Dimension::new(
                key.leaf,
                &empty.leaves[key.leaf],
                values.clone(),
                keys.len(),
            )
        };
        keys.iter().zip(&self.columns).map(dimension).collect()
    }
}

/// The keys of rows from all over the group.
pub async fn spread(
    group: &[Arc<Input>],
    order: &Order,
    size: SampleSize,
    rewrite: &Rewrite,
    deadline: Deadline,
) -> Result<KeySample, Fault> {
    let mut unpacker = Unpacker::new(rewrite.schema.clone(), rewrite.memory.decoded());
    let keys: Arc<[Key]> = Key::all_of(order, &mut unpacker)?.into();
    let roots = order
        .columns
        .iter()
        .map(|path| root_of(path, &rewrite.schema));
    let roots: Vec<usize> = roots.collect::<Result<_, _>>()?;
    unpacker.columns.retain(|column| roots.contains(column));
    let unpacker = Arc::new(unpacker);
    let key_bytes = rewrite.memory.decoded() as usize / (SAMPLE_ROWS * keys.len());
    let key_bytes = key_bytes.max(LEAST_KEY_BYTES);
    let mut sample = KeySample {
        columns: vec![Vec::new(); keys.len()],
        protection: None,
    };

    let step = group.len().div_ceil(size.files).max(1);
    let files: Vec<_> = group.iter().step_by(step).cloned().collect();
    let total_bytes: f64 = files.iter().map(|input| input.file.size as f64).sum();
    let mut fetcher = Fetcher::new(&files, &rewrite.schema, rewrite.memory);
    let mut row_groups_seen = 0;
    while row_groups_seen == 0 || !deadline.has_passed() {
        let row_group = match fetcher.next().await? {
            None => break,
            Some(Item::RowGroup(row_group)) if sample.admits(row_group.input()) => row_group,
            Some(_) => continue,
        };
        let wanted = size.rows as f64 * row_group.stored_bytes() as f64 / total_bytes;
        let share = (wanted / row_group.rows() as f64).min(1.0);
        // Random rows, because every nth would fall into step with data that repeats.
        let mut random = fastrand::Rng::with_seed(row_groups_seen);
        row_groups_seen += 1;
        let (unpacker, keys) = (unpacker.clone(), keys.clone());
        let add_some = move || {
            let blocks = Parcels::new(&unpacker, vec![row_group]).into_blocks();
            for mut rows in blocks.map_while(Result::ok) {
                rows.order.retain(|_| random.f64() < share);
                sample.add(&rows, &keys, key_bytes);
            }
            sample
        };
        sample = blocking(add_some).await?;
    }
    Ok(sample)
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
