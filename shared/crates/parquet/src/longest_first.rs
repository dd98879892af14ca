//! Shares uneven work among the cores.

use std::cmp::Reverse;

use rayon::prelude::*;

/// Does the work on all cores, and gives the results in the order of `items`. The longest go first,
/// so that no core is left with one at the end.
pub fn longest_first<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    length: impl Fn(&T) -> u64,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let mut turns: Vec<(usize, T)> = items.into_iter().enumerate().collect();
    turns.sort_by_cached_key(|(_, item)| Reverse(length(item)));
    let turns = turns.into_iter().par_bridge();
    let mut results: Vec<(usize, R)> = turns.map(|(at, item)| (at, work(item))).collect();
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
