//! Which ordered files to sort together again, because they overlap.
//!
//! A file's *width* is the chance that a point query needs it, as the mean of its spans. Sorting a
//! group divides the region that it covers among its outputs. A group is chosen if that would
//! narrow its files by more than a set *gain*. Only files of similar width and place give that, so
//! each byte is rewritten few times.
//!
//! # Why it stops
//!
//! Some data cannot be narrowed: one value may fill many files. So each output is tagged with the
//! width that was expected of it, and never counts as wider. That width is always well below its
//! inputs', so a partition's mean width falls with every group, and cannot do so for ever.

use serde::{Deserialize, Serialize};

use super::spans::Span;

/// A stretch of a Hilbert curve is no cube, so the box around it is this much wider than one.
const CURVE_SLACK: f64 = 1.25;
/// The gains that are asked of a group. A lower one would skip more, and rewrite more.
const STEADY_CURVE_GAIN: f64 = 1.7;
const FINAL_CURVE_GAIN: f64 = 1.15;
const STEADY_SORT_GAIN: f64 = 3.8;
const FINAL_SORT_GAIN: f64 = 1.7;
/// In a sorted partition, any runs are merged before a point query needs this share of its bytes.
const MOST_SORTED_SHARE: f64 = 0.25;
/// What a group is credited with, even if time or disk cut it too short to gain anything.
const LEAST_GAIN: f64 = 1.1;
/// Each try sorts all the files, so few are made unless the partition as a whole has much to gain.
const FEW_TRIES: usize = 16;
const MANY_TRIES: usize = 300;

/// How much overlap is put up with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tolerance {
    /// More rows are coming, so some overlap is the price of rewriting little.
    Steady,
    Final,
}

/// A file, and its place in the partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tile {
    pub size: u64,
    /// One for each column of the order.
    pub spans: Vec<Span>,
    /// The width that was expected of it when it was written.
    pub expected_width: Option<f64>,
}

/// How a table's files are ordered and cut.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// How many leading columns the order divides: all of a Z-order's, and one of a sort's.
    pub dimensions: usize,
    pub target_size: u64,
    /// The most that is sorted together.
    pub group_bytes: u64,
    pub group_files: usize,
}

/// Some files, taken together.
#[derive(Default)]
struct Group {
    bytes: f64,
    region: Vec<Span>,
    /// Sums over the files, weighted by size.
    widths: f64,
    logs_of_widths: f64,
}

impl Group {
    fn add(&mut self, tile: &Tile, width: f64) {
        let size = tile.size.max(1) as f64;
        self.bytes += size;
        self.widths += size * width;
        self.logs_of_widths += size * width.ln();
        if self.region.is_empty() {
            self.region.clone_from(&tile.spans);
        }
        for (joined, span) in self.region.iter_mut().zip(&tile.spans) {
            *joined = joined.joined_with(*span);
        }
    }

    fn mean_width(&self) -> f64 {
        self.widths / self.bytes
    }
}

impl Geometry {
    fn mean_of(&self, widths: impl Iterator<Item = f64>) -> f64 {
        widths.take(self.dimensions).sum::<f64>() / self.dimensions as f64
    }

    fn width(&self, tile: &Tile) -> f64 {
        self.mean_of(tile.spans.iter().map(|span| span.width()))
            .min(tile.expected_width.unwrap_or(1.0))
    }

    fn group_of<'a>(&self, tiles: impl IntoIterator<Item = &'a Tile>) -> Group {
        let mut group = Group::default();
        for tile in tiles {
            group.add(tile, self.width(tile));
        }
        group
    }

    /// The share of a region's side that each output takes, when `bytes` are sorted together.
    fn narrowing(&self, bytes: f64) -> f64 {
        let files = (bytes / self.target_size as f64).max(1.0);
        let slack = if self.dimensions > 1 {
            CURVE_SLACK
        } else {
            1.0
        };
        (slack / files.powf(1.0 / self.dimensions as f64)).min(1.0)
    }

    /// For each column, the width of the outputs' spans, when `bytes` that cover `region` are sorted together.
    fn widths_after(&self, region: &[Span], bytes: f64) -> impl Iterator<Item = f64> {
        let narrowing = self.narrowing(bytes);
        region.iter().enumerate().map(move |(column, span)| {
            let is_divided = column < self.dimensions && !span.is_one_value;
            if is_divided {
                span.width() * narrowing
            } else {
                span.width()
            }
        })
    }

    fn width_after(&self, region: &[Span], bytes: f64) -> f64 {
        self.mean_of(self.widths_after(region, bytes))
    }

    /// What to expect of outputs of `bytes` in all, made from `inputs`.
    pub fn expected_width(&self, inputs: &[&Tile], bytes: u64, was_for_overlap: bool) -> f64 {
        let group = self.group_of(inputs.iter().copied());
        let width = self.width_after(&group.region, bytes as f64);
        if was_for_overlap {
            width.min(group.mean_width() / LEAST_GAIN)
        } else {
            width
        }
    }

    /// For each column, the bytes that a point query would need of `inputs` once they are sorted together.
    pub fn bytes_needed_after(&self, inputs: &[&Tile]) -> Vec<f64> {
        let group = self.group_of(inputs.iter().copied());
        let widths = self.widths_after(&group.region, group.bytes);
        widths.map(|width| width * group.bytes).collect()
    }

    /// Disjoint groups that are worth sorting. Each lists positions in `tiles`, nearest to its widest file first,
    /// so that a group that is cut short is still a good one.
    pub fn overlapping_groups(&self, tiles: &[Tile], tolerance: Tolerance) -> Vec<Vec<usize>> {
        let whole = self.group_of(tiles);
        if whole.bytes <= self.target_size as f64 {
            return Vec::new();
        }
        let has_much_to_gain = self.worth(&whole, whole.bytes, tolerance) > 0.0;
        let mut tries = if has_much_to_gain {
            MANY_TRIES
        } else {
            FEW_TRIES
        };
        // The widest that has not been tried is last.
        let mut seeds: Vec<usize> = (0..tiles.len()).collect();
        seeds.sort_by(|a, b| self.width(&tiles[*a]).total_cmp(&self.width(&tiles[*b])));
        let mut is_taken = vec![false; tiles.len()];
        let mut groups = Vec::new();
        while let Some(seed) = seeds.pop().filter(|_| tries > 0) {
            if is_taken[seed] {
                continue;
            }
            let mut nearest = self.nearest_to(&tiles[seed], tiles, &is_taken);
            let count = self.best_count(&nearest, tiles, whole.bytes, tolerance);
            if count < 2 {
                tries -= 1;
                continue;
            }
            nearest.truncate(count);
            for position in &nearest {
                is_taken[*position] = true;
            }
            groups.push(nearest);
        }
        groups
    }

    /// The free files, starting with those most like `seed` in width and place.
    fn nearest_to(&self, seed: &Tile, tiles: &[Tile], is_taken: &[bool]) -> Vec<usize> {
        let distance = |tile: &Tile| -> f64 {
            let pairs = tile.spans.iter().zip(&seed.spans).take(self.dimensions);
            pairs
                .map(|(a, b)| (a.start - b.start).abs() + (a.end - b.end).abs())
                .sum()
        };
        let free = (0..tiles.len()).filter(|position| !is_taken[*position]);
        let mut by_distance: Vec<(f64, usize)> = free
            .map(|position| (distance(&tiles[position]), position))
            .collect();
        by_distance.sort_by(|a, b| a.0.total_cmp(&b.0));
        by_distance
            .into_iter()
            .map(|(_, position)| position)
            .collect()
    }

    /// How many of the first `nearest` make the best group. Zero if none is worth it.
    fn best_count(
        &self,
        nearest: &[usize],
        tiles: &[Tile],
        partition_bytes: f64,
        tolerance: Tolerance,
    ) -> usize {
        let mut group = Group::default();
        let mut best_worth = 0.0;
        let mut best_count = 0;
        for (count, position) in (1..=self.group_files).zip(nearest) {
            if group.bytes >= self.group_bytes as f64 {
                break;
            }
            let tile = &tiles[*position];
            group.add(tile, self.width(tile));
            let worth = self.worth(&group, partition_bytes, tolerance);
            if worth > best_worth {
                best_worth = worth;
                best_count = count;
            }
        }
        best_count
    }

    /// By how much sorting `group` would beat the gain that is asked of it. Not worth it unless positive.
    fn worth(&self, group: &Group, partition_bytes: f64, tolerance: Tolerance) -> f64 {
        let after = self.width_after(&group.region, group.bytes);
        let beyond = |gain: f64| group.widths - gain * after * group.bytes;
        match (self.dimensions, tolerance) {
            (1, Tolerance::Final) => beyond(FINAL_SORT_GAIN),
            (1, Tolerance::Steady) => {
                // Every sorted run costs a query one file, however long it is. By the plain mean a few short runs
                // would justify rewriting a long one, so the mean of logarithms is used.
                let of_similar_runs =
                    group.logs_of_widths - group.bytes * (STEADY_SORT_GAIN * after).ln();
                let most_runs = MOST_SORTED_SHARE * partition_bytes / self.target_size as f64;
                of_similar_runs.max(beyond(most_runs.max(STEADY_SORT_GAIN)))
            }
            (_, Tolerance::Final) => beyond(FINAL_CURVE_GAIN),
            (_, Tolerance::Steady) => beyond(STEADY_CURVE_GAIN),
        }
    }
}

/// For each column, the bytes that a point query needs of `tiles`.
pub fn bytes_needed<'a>(tiles: impl IntoIterator<Item = &'a Tile>, columns: usize) -> Vec<f64> {
    let mut needed = vec![0.0; columns];
    for tile in tiles {
        for (bytes, span) in needed.iter_mut().zip(&tile.spans) {
            *bytes += tile.size as f64 * span.width();
        }
    }
    needed
}
