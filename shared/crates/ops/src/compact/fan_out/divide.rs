//! Divides a plan into shares of about equal time. Pure.

use std::collections::BTreeMap;

use dredger_base::{DAY, GIB, MIB, Result, age};
use dredger_parquet::{KeySample, Split, group_bytes};
use dredger_table::{Geometry, Partition, Prepared, Settings, Table};

use super::forecast::{Forecast, LARGE_TARGETS, Schedule};
use super::share::{Outline, Share, Sort, Work};
use crate::compact::plan::{Bin, Plan, PlannedFile};
use crate::compact::speed::{Load, Speed};
use crate::compact::task::{Compaction, Workers};

/// Other tables' jobs get their turn between shares, and a lost one wastes little.
const LONGEST_SHARE_SECONDS: f64 = 180.0;
/// A few hours' work, so that its first outputs are still young enough to commit.
const ROUND_BYTES_PER_LANE: u64 = 128 * GIB;
/// Every sorter reads from every splitter, so a sort's requests grow as the square of its size.
const MOST_SORT_BYTES: u64 = 3_072 * GIB;
/// A sort is one commit, which takes this many times the memory for a file that a plan does.
const COMMIT_MEMORY_FACTOR: usize = 3;
/// The last file of a range can be half as large again as the target. Among this many, that costs a query little.
pub const TARGETS_PER_RANGE: u64 = 4;
const SPLITTERS_PER_SAMPLER: usize = 32;
/// A bin this small may be cut into shares that leave small files, since merging those takes a moment.
const TRIFLING_BYTES: u64 = 64 * MIB;
const LEAST_FILES_PER_SHARE: u64 = 8;

/// Whether workers are worth their overhead without having been asked for.
pub fn is_large(load: Load, settings: &Settings) -> bool {
    load.bytes / LARGE_TARGETS >= settings.target_size
        || load.files / 2 >= settings.max_files as u64
}

/// The part of a plan that one round carries out.
pub struct Division {
    pub outline: Outline,
    /// Without those that sort ranges.
    shares: Vec<(Work, Vec<Bin>)>,
    pub load: Load,
    pub forecast: Forecast,
}

impl Division {
    /// In the order of their numbers.
    pub fn shares(&self) -> impl Iterator<Item = Result<Share>> {
        let shares = self.shares.iter();
        shares.map(|(work, bins)| Share::new(work.clone(), bins))
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        let bins = self.shares.iter().flat_map(|(_, bins)| bins);
        bins.map(|bin| &bin.partition)
    }
}

/// Divides the plans of one table.
pub struct Divider<'a> {
    workers: Workers,
    settings: &'a Settings,
    speed: Speed,
    is_ordered: bool,
    cuts_trifles: bool,
}

impl<'a> Divider<'a> {
    /// `None` if the work is for one process.
    pub(crate) fn new(
        task: &Compaction,
        table: &Table,
        prepared: &'a Prepared,
        speed: Speed,
        is_ordered: bool,
    ) -> Option<Self> {
        let (workers, settings) = (task.workers?, &prepared.settings);
        let has_layout = is_ordered || settings.vorder;
        let changes_rows = prepared
            .snapshot()
            .row_changes()
            .last()
            .is_some_and(|last| age(last.time, table.host.now()) < DAY);
        // One process can carry a racing delete over into sorted files. Workers would lose the sort.
        if has_layout && changes_rows && task.trigger.is_automatic() {
            return None;
        }
        Some(Self {
            workers,
            settings,
            speed,
            is_ordered,
            // The commit that merged what they leave would be held.
            cuts_trifles: workers.are_wanted && !table.accepts_overwrites(settings),
        })
    }

    fn lanes(&self) -> usize {
        self.workers.count.min(self.workers.at_once).max(1)
    }

    /// The most that a round takes.
    fn room(&self) -> Load {
        Load {
            files: self.speed.memory.planned_files() as u64,
            bytes: ROUND_BYTES_PER_LANE * self.lanes() as u64,
        }
    }

    /// The most that one bin of it has.
    fn room_for_a_bin(&self) -> Load {
        let room = self.room();
        match self.is_ordered {
            false => room,
            true => Load {
                files: room.files / COMMIT_MEMORY_FACTOR as u64,
                bytes: room.bytes.min(MOST_SORT_BYTES),
            },
        }
    }

    /// Lets the planner choose groups that only workers together can sort.
    pub(crate) fn widen(&self, geometry: &mut Geometry) {
        let room = self.room_for_a_bin();
        geometry.group_bytes = geometry.group_bytes.max(room.bytes);
        geometry.group_files = geometry.group_files.max(room.files as usize);
    }

    /// `None` if it is not worth sharing.
    pub(crate) fn divide(&self, plan: &Plan) -> Option<Division> {
        let planned: Load = plan.bins.iter().map(Bin::load).sum();
        if !self.workers.are_wanted && !is_large(planned, self.settings) {
            return None;
        }
        let bins = self.take(self.unite(&plan.bins));
        let load: Load = bins.iter().map(Bin::load).sum();
        let seconds: f64 = bins.iter().map(|bin| self.seconds(&bin.files)).sum();
        let turns = (seconds / LONGEST_SHARE_SECONDS / self.lanes() as f64).ceil() as usize;
        let share_seconds = seconds / self.workers.count.max(turns * self.lanes()) as f64;

        let mut sorts = Vec::new();
        let mut cuts = Vec::new();
        let mut schedule = Schedule::new(self.speed, self.settings, self.lanes(), plan.table_files);
        for bin in bins {
            let wanted = (self.seconds(&bin.files) / share_seconds).round() as u64;
            let parts = self.cut(&bin, self.parts_for(bin.load(), wanted));
            match self.ranges_for(bin.load(), parts.len()) {
                Some(ranges) => sorts.push((parts, ranges)),
                None => {
                    schedule.note_cut(bin.load(), parts.len());
                    cuts.extend(parts);
                }
            }
        }
        let merges = self.pack(cuts, share_seconds);
        let (mut outline, shares) = number(sorts, merges, &mut schedule);
        let rewriting_shares = shares.len() - outline.sorts.last().map_or(0, |it| it.samplers.end);
        outline.workers = rewriting_shares.min(self.workers.count);
        outline.lanes = self.lanes();
        outline.is_whole = load == planned && plan.surplus_files + plan.deferred_files == 0;
        (outline.workers > 1).then(|| Division {
            outline,
            shares,
            load,
            forecast: schedule.simulate(load),
        })
    }

    fn seconds(&self, files: &[PlannedFile]) -> f64 {
        files.iter().map(|it| self.speed.seconds(it.load())).sum()
    }

    /// An ordered partition's tiers become one bin, since bins that are sorted apart overlap.
    fn unite(&self, bins: &[Bin]) -> Vec<Bin> {
        let mut united: Vec<Bin> = Vec::new();
        let mut positions: BTreeMap<&Partition, usize> = BTreeMap::new();
        for bin in bins {
            let position = match self.is_ordered && !bin.is_for_overlap {
                true => *positions.entry(&bin.partition).or_insert(united.len()),
                false => united.len(),
            };
            match united.get_mut(position) {
                Some(earlier) => earlier.files.extend_from_slice(&bin.files),
                None => united.push(bin.clone()),
            }
        }
        united
    }

    /// The bins that fit in a round. Only the first is ever cut short.
    fn take(&self, bins: Vec<Bin>) -> Vec<Bin> {
        let fits = |load: Load, room: Load| {
            let passes = if self.is_ordered { 2.0 } else { 1.0 };
            let outputs = load.bytes / self.settings.target_size;
            let is_affordable = passes * self.speed.usd(load, outputs) <= self.workers.most_usd;
            is_affordable && load.files <= room.files && load.bytes <= room.bytes
        };
        let mut taken: Vec<Bin> = Vec::new();
        let mut load = Load::default();
        for mut bin in bins {
            if taken.is_empty() {
                let mut own = Load::default();
                bin.files.retain(|planned| {
                    own = [own, planned.load()].into_iter().sum();
                    fits(own, self.room_for_a_bin())
                });
            }
            let with_it = [load, bin.load()].into_iter().sum();
            if fits(bin.load(), self.room_for_a_bin()) && fits(with_it, self.room()) {
                load = with_it;
                taken.push(bin);
            }
        }
        taken.retain(|bin| !bin.files.is_empty());
        taken
    }

    fn is_trifle(&self, load: Load) -> bool {
        self.cuts_trifles && load.bytes <= TRIFLING_BYTES
    }

    /// As near to `wanted` as can be, if each part is to fill an output.
    fn parts_for(&self, load: Load, wanted: u64) -> usize {
        let Settings {
            target_size,
            max_files,
            ..
        } = *self.settings;
        let by_files = load.files.div_ceil(max_files as u64);
        let mut most = by_files.max(load.bytes / target_size);
        if self.is_trifle(load) {
            most = most.max(load.files / LEAST_FILES_PER_SHARE);
        }
        let least = match self.is_ordered {
            true => by_files.max(load.bytes.div_ceil(group_bytes(target_size))),
            false => 1,
        };
        let is_worth_cutting =
            !self.is_ordered || self.is_trifle(load) || self.most_ranges(load) > 1;
        let parts = if is_worth_cutting {
            wanted.min(most)
        } else {
            1
        };
        parts.max(least).clamp(1, load.files.max(1)) as usize
    }

    fn most_ranges(&self, load: Load) -> usize {
        (load.bytes / TARGETS_PER_RANGE / self.settings.target_size) as usize
    }

    /// `None` if each of the bin's `parts` is rewritten by itself.
    fn ranges_for(&self, load: Load, parts: usize) -> Option<usize> {
        let ranges = self.most_ranges(load).clamp(1, parts.max(1));
        let is_shared = self.is_ordered && parts > 1 && (ranges > 1 || self.is_trifle(load));
        is_shared.then_some(ranges)
    }

    /// At most so many stretches of the bin, of about equal time.
    fn cut(&self, bin: &Bin, parts: usize) -> Vec<Bin> {
        let seconds = |planned: &PlannedFile| self.speed.seconds(planned.load());
        let part_seconds = self.seconds(&bin.files) / parts as f64;
        let with_files = |files| Bin {
            partition: bin.partition.clone(),
            files,
            is_for_overlap: bin.is_for_overlap,
        };
        let stretches = stretches(bin.files.clone(), seconds, part_seconds);
        stretches.into_iter().map(with_files).collect()
    }

    /// Small bins go together.
    fn pack(&self, bins: Vec<Bin>, share_seconds: f64) -> Vec<Vec<Bin>> {
        stretches(bins, |bin| self.seconds(&bin.files), share_seconds)
    }
}

/// Lays `items` end to end, marks every `step`, and gives each to the stretch that its middle lies in.
fn stretches<T>(items: Vec<T>, length_of: impl Fn(&T) -> f64, step: f64) -> Vec<Vec<T>> {
    let mut by_number: BTreeMap<u64, Vec<T>> = BTreeMap::new();
    let mut start = 0.0;
    for item in items {
        let length = length_of(&item);
        let number = ((start + length / 2.0) / step) as u64;
        by_number.entry(number).or_default().push(item);
        start += length;
    }
    by_number.into_values().collect()
}

/// A few files from all over some `parts`.
fn to_sample(parts: &[Bin]) -> Bin {
    let load: Load = parts.iter().map(Bin::load).sum();
    let count = KeySample::files_to_read(load.bytes / load.files.max(1));
    let files = parts.iter().flat_map(|part| &part.files);
    let step = (load.files as usize).div_ceil(count).max(1);
    Bin {
        partition: parts[0].partition.clone(),
        files: files.skip(step / 2).step_by(step).cloned().collect(),
        is_for_overlap: false,
    }
}

/// Makes the shares, stage by stage, and tells `schedule` of each. A sort has its parts and its number of ranges.
fn number(
    sorts: Vec<(Vec<Bin>, usize)>,
    merges: Vec<Vec<Bin>>,
    schedule: &mut Schedule,
) -> (Outline, Vec<(Work, Vec<Bin>)>) {
    let mut outline = Outline::default();
    let mut shares = Vec::new();
    for (parts, _) in &sorts {
        let first = shares.len();
        // They stand for equal numbers of rows, as their samples do.
        let count = parts.len().div_ceil(SPLITTERS_PER_SAMPLER);
        for sampler in 0..count {
            let own = sampler * parts.len() / count..(sampler + 1) * parts.len() / count;
            let bin = to_sample(&parts[own]);
            schedule.add_sampler(bin.load());
            shares.push((Work::Sample { parts: count }, vec![bin]));
        }
        outline.sorts.push(Sort {
            samplers: first..shares.len(),
            ..Sort::default()
        });
    }
    for ((parts, ranges), sort) in sorts.into_iter().zip(&mut outline.sorts) {
        let count = parts.len();
        schedule.add_sort(parts.iter().map(Bin::load).collect(), ranges);
        sort.splitters = shares.len()..shares.len() + count;
        for (position, part) in parts.into_iter().enumerate() {
            let place = (position as f64 + 0.5) / count as f64;
            let work = Work::Split {
                samplers: sort.samplers.clone(),
                split: Split { ranges, place },
            };
            shares.push((work, vec![part]));
        }
    }
    outline.merges = shares.len()..shares.len() + merges.len();
    for bins in merges {
        schedule.add_merge(bins.iter().map(Bin::load).sum());
        shares.push((Work::Rewrite, bins));
    }
    (outline, shares)
}
