//! Streams the table's files past the planner, and keeps only those that it may take.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::classify::{Classifier, files_merged, is_our_output};
use super::filter::Filter;
use super::{Compaction, Partition, Trigger};
use crate::error::Result;
use crate::host::{age, from_millis};
use crate::log::actions::{Add, PartitionValues};
use crate::log::{Detail, Entry, Prepared, Table, collect_bounded_columns};
use crate::plan::{Candidate, Pass, plan};
use crate::schema::{StatsColumn, StatsKind, stats_fields};

/// A plan gets this much of the memory for each file, and uses less than half of it.
const MEMORY_PER_FILE: u64 = 1_024;

pub struct PlannedFile {
    pub add: Add,
    pub rewrite_alone: bool,
}

/// Files of one partition to merge, in arrival order.
pub struct Bin {
    pub partition: Partition,
    pub files: Vec<PlannedFile>,
}

impl Bin {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.add.size).fold(0, u64::saturating_add)
    }
}

/// The merges of one round, and what is left for later rounds.
#[derive(Default)]
pub struct Plan {
    /// Those with the most files first.
    pub bins: Vec<Bin>,
    pub table_files: u64,
    pub table_bytes: u64,
    pub selected_files: u64,
    /// Columns that the table does not ask statistics for, but on which some of the files have bounds.
    pub also_bounded: Vec<StatsColumn>,
    pub warnings: Vec<String>,
    /// The first partition that there was no memory for. Another round starts there.
    pub next_round: Option<Partition>,
    /// The files that later rounds may take.
    pub deferred_files: u64,
    /// The files that there was no memory for, of a partition too large for a round of its own.
    pub surplus_files: u64,
}

/// What the scan has found of one partition.
#[derive(Default)]
struct Group {
    is_admitted: bool,
    values: Option<PartitionValues>,
    last_foreign_millis: i64,
    files: Vec<(Add, Candidate)>,
    surplus_files: u64,
}

struct Scan<'a> {
    task: &'a Compaction,
    classifier: &'a Classifier,
    filter: Filter<'a>,
    max_files: usize,
    /// Takes every file that any of the task's passes could.
    widest_pass: Pass,
    from: Option<&'a Partition>,
    /// The most files that the memory allows.
    capacity: usize,
    files_held: usize,
    groups: BTreeMap<Partition, Group>,
    /// `None` where the table asks for statistics on every column anyway.
    bounded_columns: Option<BTreeSet<Vec<String>>>,
    plan: Plan,
}

pub async fn make_plan(
    table: &Table,
    prepared: &Prepared,
    classifier: &Classifier,
    task: &Compaction,
    from: Option<&Partition>,
) -> Result<Plan> {
    let mut unindexed = unindexed_columns(prepared)?;
    let mut scan = Scan {
        task,
        classifier,
        filter: Filter::new(&task.selection, prepared)?,
        max_files: prepared.settings.max_files,
        widest_pass: if let Trigger::Pass(pass) = task.trigger { pass } else { Pass::Cold },
        from,
        capacity: (task.memory / MEMORY_PER_FILE) as usize,
        files_held: 0,
        groups: BTreeMap::new(),
        bounded_columns: (!unindexed.is_empty() && !task.dry_run).then(BTreeSet::new),
        plan: Plan::default(),
    };
    let detail = match scan.bounded_columns {
        Some(_) => Detail::Everything(stats_fields(&unindexed)),
        None => prepared.snapshot.row_detail().unwrap_or(Detail::FilesAndTombstones),
    };
    let mut removed = HashSet::new();
    let visit = |entry| {
        match entry {
            Entry::Live(add) => scan.take(add),
            Entry::Removed(remove) => {
                removed.insert(table.file_alias(&remove.path, remove.deletion_vector.as_deref()));
            }
        }
        Ok(())
    };
    prepared.snapshot.scan(table, detail, visit).await?;

    let Scan { mut plan, mut groups, bounded_columns, widest_pass, .. } = scan;
    unindexed.retain(|column| bounded_columns.iter().any(|bounded| bounded.contains(&column.path)));
    plan.also_bounded = unindexed;
    let disputed = "was left alone: the log lists it twice, or removes it under another spelling or in the same commit";
    for group in groups.values_mut() {
        let ambiguous = take_ambiguous(table, &mut group.files, &removed);
        plan.warnings.extend(ambiguous.iter().map(|path| format!("{path} {disputed}")));
        group
            .files
            .sort_unstable_by(|(a, _), (b, _)| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
    }
    let pass_for = |group: &Group| {
        let is_cold = age(from_millis(group.last_foreign_millis), table.host.now()) >= prepared.settings.cold_after;
        if task.trigger == Trigger::Auto && !is_cold { Pass::Threshold } else { widest_pass }
    };
    groups.retain(|_, group| !positions_by_bin(group, classifier, pass_for(group)).is_empty());
    if task.trigger.is_automatic() {
        plan.warnings.extend(leave_other_storage_classes(table, &mut groups).await?);
    }
    for (partition, group) in groups {
        plan.surplus_files += group.surplus_files;
        let pass = pass_for(&group);
        plan.bins.extend(bins_of(partition, group, classifier, pass));
    }
    plan.bins.sort_by_key(|bin| Reverse(bin.files.len()));
    Ok(plan)
}

/// The columns that could have bounds, but for which the table's properties ask for none.
fn unindexed_columns(prepared: &Prepared) -> Result<Vec<StatsColumn>> {
    let features = &prepared.features;
    let indexed = features.stats_columns(&prepared.snapshot.state.metadata.configuration)?;
    let mut columns = features.schema.stats_candidates(&features.partition_columns);
    columns.retain(|column| matches!(column.kind, StatsKind::Bounds(_)) && !indexed.contains(column));
    Ok(columns)
}

impl Scan<'_> {
    fn take(&mut self, mut add: Add) {
        self.plan.table_files += 1;
        self.plan.table_bytes = self.plan.table_bytes.saturating_add(add.size);
        let partition = self.classifier.partition(&add.partition_values);
        if Some(&partition) < self.from {
            return;
        }
        let candidate = self.classifier.added(&add);
        let may_take = self.may_take(&add, &candidate);
        if self.plan.next_round.as_ref().is_some_and(|next| partition >= *next) {
            self.plan.deferred_files += u64::from(may_take && self.filter.admits(&partition));
            return;
        }
        let new_group =
            |partition: &Partition| Group { is_admitted: self.filter.admits(partition), ..Group::default() };
        let group = self.groups.entry(partition).or_insert_with_key(new_group);
        if !group.is_admitted {
            return;
        }
        self.plan.selected_files += 1;
        if !is_our_output(&add.path) {
            group.last_foreign_millis = group.last_foreign_millis.max(add.modification_time);
        }
        if !may_take {
            return;
        }
        if group.files.len() >= self.capacity {
            group.surplus_files += 1;
            return;
        }
        if let (Some(bounded), Some(stats)) = (&mut self.bounded_columns, &add.stats) {
            collect_bounded_columns(stats, bounded);
        }
        add.stats = candidate.rows.map(|rows| format!("{{\"numRecords\":{rows}}}"));
        let shared_values = group.values.get_or_insert_with(|| add.partition_values.clone());
        if *shared_values == add.partition_values {
            add.partition_values = shared_values.clone();
        }
        group.files.push((add, candidate));
        self.files_held += 1;
        self.defer_last_partitions();
    }

    fn may_take(&self, add: &Add, candidate: &Candidate) -> bool {
        let is_finished = match self.widest_pass {
            // Or else a job of several hops would rewrite its own outputs for ever.
            Pass::All => is_our_output(&add.path) && add.modification_time >= self.task.started.timestamp_millis(),
            // Or else a second run would merge more files into one than `max-files` allows.
            Pass::Manual => files_merged(add) >= Some(self.max_files) && !Pass::Manual.rewrites_alone(candidate),
            Pass::Threshold | Pass::Cold => false,
        };
        !is_finished && self.widest_pass.may_take(candidate, &self.classifier.policy)
    }

    fn defer_last_partitions(&mut self) {
        while self.files_held > self.capacity && self.groups.len() > 1 {
            let Some((partition, group)) = self.groups.pop_last() else { break };
            self.files_held -= group.files.len();
            self.plan.deferred_files += group.files.len() as u64 + group.surplus_files;
            self.plan.next_round = Some(partition);
        }
    }
}

/// Takes out the files that are live twice, or also removed. Rewriting those would double rows, or bring deleted ones
/// back, for some readers.
fn take_ambiguous(table: &Table, files: &mut Vec<(Add, Candidate)>, removed: &HashSet<u128>) -> Vec<String> {
    let mut seen = HashSet::new();
    let repeated: HashSet<u128> =
        files.iter().map(|(add, _)| table.file_alias(&add.path, None)).filter(|alias| !seen.insert(*alias)).collect();
    let is_ambiguous = |(add, _): &mut (Add, Candidate)| {
        (!repeated.is_empty() && repeated.contains(&table.file_alias(&add.path, None)))
            || (!removed.is_empty() && removed.contains(&table.file_alias(&add.path, add.deletion_vector.as_deref())))
    };
    files.extract_if(.., is_ambiguous).map(|(add, _)| add.path).collect()
}

/// Takes out the files that are not in the standard storage class, and returns a warning if there were any. Reading
/// them costs retrieval fees, replacing them early costs more, and their rows would return to the dearest class.
async fn leave_other_storage_classes(table: &Table, groups: &mut BTreeMap<Partition, Group>) -> Result<Option<String>> {
    let files = groups.values().flat_map(|group| &group.files);
    let mut keys: Vec<String> = files.filter_map(|(add, _)| table.key_to_read(&add.path).ok()).collect();
    keys.sort_unstable();
    let found = table.store().look_up(&keys).await?.into_iter().flatten();
    let classes: BTreeMap<String, String> = found.filter_map(|file| Some((file.key, file.storage_class?))).collect();
    let Some((example, class)) = classes.first_key_value() else { return Ok(None) };
    for group in groups.values_mut() {
        group.files.retain(|(add, _)| !table.key_to_read(&add.path).is_ok_and(|key| classes.contains_key(&key)));
    }
    Ok(Some(format!(
        "automatic work leaves alone the files in another storage class than the standard one: {} in all, such as \
         {example} ({class}); a manual run merges them",
        classes.len()
    )))
}

fn positions_by_bin(group: &Group, classifier: &Classifier, pass: Pass) -> Vec<Vec<usize>> {
    let candidates: Vec<Candidate> = group.files.iter().map(|(_, candidate)| *candidate).collect();
    plan(&candidates, &classifier.policy, pass)
}

fn bins_of(partition: Partition, mut group: Group, classifier: &Classifier, pass: Pass) -> Vec<Bin> {
    let bins = positions_by_bin(&group, classifier, pass);
    let mut take = |position: usize| {
        let (add, candidate) = &mut group.files[position];
        PlannedFile { add: std::mem::take(add), rewrite_alone: pass.rewrites_alone(candidate) }
    };
    bins.into_iter()
        .map(|bin| Bin { partition: partition.clone(), files: bin.into_iter().map(&mut take).collect() })
        .collect()
}
