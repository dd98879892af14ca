//! Chooses the keys for a group of inputs, and writes its rows in their order.

use std::sync::Arc;

use dredger_base::{Deadline, GIB, Result, blocking, budget};

use super::group::read_sorted;
use super::keys::{Keys, Ranks};
use super::{hilbert, sample, vorder};
use crate::fault::Fault;
use crate::job::{Layout, Rewrite};
use crate::pace::Pace;
use crate::read::Input;
use crate::shape::{Order, OrderKind};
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
    let (keys, tuning) = choose(layout, group, rewrite, sampling).await?;
    let stream = read_sorted(group, keys, tuning, writer, pace).await?;
    writer.append_rows(stream).await?;
    writer.finish().await
}

async fn choose(
    layout: &Layout,
    group: &[Arc<Input>],
    rewrite: &Rewrite,
    deadline: Deadline,
) -> Result<(Keys, Tuning), Fault> {
    let keys = match &layout.order {
        Some(Order {
            kind: OrderKind::ZOrder,
            columns,
            ..
        }) if columns.len() > 1 => {
            let sample = sample::spread(group, columns, rewrite, deadline).await?;
            Keys {
                ranks: Some(Arc::new(Ranks::new(sample))),
                ..Keys::default()
            }
        }
        Some(order) => Keys {
            ranks: None,
            columns: order.columns.clone(),
            directions: order.directions.clone(),
            functions: order.functions.clone(),
        },
        None => Keys::default(),
    };
    if !layout.vorder {
        return Ok((keys, Tuning::default()));
    }
    let sample = sample::leading(group, rewrite).await?;
    let schema = rewrite.schema.clone();
    let memory = rewrite.memory;
    blocking(move || vorder::search(keys, &sample, &schema, memory, deadline)).await?
}
