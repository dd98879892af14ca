//! Chooses the keys for a group of inputs, and writes its rows in their order.

use std::sync::Arc;

use dredger_base::{Deadline, GIB, Result, blocking, budget};

use super::group::{Recipe, read_sorted};
use super::keys::{Key, Keys};
use super::split::{Borders, write_pieces};
use super::vorder::Trials;
use super::{hilbert, sample};
use crate::fault::Fault;
use crate::held::{Block, Unpacker};
use crate::job::{Layout, Rewrite, SharedSort};
use crate::pace::Pace;
use crate::read::Input;
use crate::shape::OrderKind;
use crate::write::{ResultWriter, Tuning};

pub const MAX_ZORDER_COLUMNS: usize = hilbert::MAX_DIMENSIONS;

/// The most input sorted together, unless the target size calls for more. A conflict wastes a whole group.
pub const GROUP_BYTES: u64 = 4 * GIB;

pub fn group_bytes(target_size: u64) -> u64 {
    GROUP_BYTES.max(4 * target_size)
}

/// Sorts as many of `inputs` together as the time, the memory and the disk allow, into one result.
pub async fn rewrite_sorted_group(
    layout: &Layout,
    inputs: &[Arc<Input>],
    writer: &mut ResultWriter<'_>,
    pace: &Pace,
) -> Result<(), Fault> {
    let rewrite = writer.rewrite;
    let mut bytes = 0u64;
    let limit = group_bytes(rewrite.target_size);
    let has_space = |input: &&Arc<Input>| {
        let before = bytes;
        bytes = bytes.saturating_add(input.file.size);
        before < limit
    };
    let allowed = inputs.iter().take(rewrite.max_inputs);
    let group = &inputs[..allowed.take_while(has_space).count()];

    let sampling = pace.share(budget::SORT_SAMPLING_SHARE);
    let (recipe, borders) = choose(layout, group, rewrite, sampling).await?;
    let stream = read_sorted(group, recipe, writer, pace).await?;
    match borders {
        Some(borders) => write_pieces(stream, borders, writer).await?,
        None => writer.append_rows(stream).await?,
    }
    writer.finish().await
}

/// With the borders, if the rows are to be split.
async fn choose(
    layout: &Layout,
    group: &[Arc<Input>],
    rewrite: &Rewrite,
    deadline: Deadline,
) -> Result<(Recipe, Option<Borders>), Fault> {
    let mut unpacker = Unpacker::new(rewrite.schema.clone(), rewrite.memory.sorted() / 2);
    let mut keys = Keys::default();
    let mut borders = None;
    if let Some(order) = &layout.order {
        let columns = Key::all_of(order, &mut unpacker)?;
        let empty = Block::new(&unpacker.descriptors());
        if order.kind == OrderKind::Sort || columns.len() == 1 {
            keys.columns.clone_from(&columns);
        } else if let Some(shared) = &layout.shared {
            keys.curve = shared.sample.dimensions(&columns, &empty);
        } else {
            let own = sample::spread(group, order, sample::OF_A_GROUP, rewrite, deadline).await?;
            keys.curve = own.dimensions(&columns, &empty);
        }
        if let Some(SharedSort {
            sample,
            split: Some(split),
        }) = &layout.shared
        {
            borders = Some(Borders::new(sample, &columns, keys.clone(), empty, *split)?);
        }
    }
    let unpacker = Arc::new(unpacker);
    let mut tuning = Tuning::default();
    // Pieces are sorted again, so their own order and size hardly matter.
    if layout.vorder && borders.is_none() {
        let (block, rows) = sample::leading(group, &unpacker, rewrite).await?;
        let schema = rewrite.schema.clone();
        let search = move || {
            Trials {
                block: &block,
                rows,
                schema: &schema,
            }
            .search(keys, deadline)
        };
        (keys, tuning) = blocking(search).await??;
    }
    let recipe = Recipe {
        unpacker,
        keys,
        tuning,
    };
    Ok((recipe, borders))
}
