//! Which partitions get a job now, and when to look again. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use dredger_base::{Memory, Time, age};
use dredger_ops::{Hindrance, is_large};
use dredger_table::{Partition, Settings};

use super::record::{Ledger, PartitionRecord};
use super::turns::{Turn, Turns};
use crate::budget::{load_of, overhead, price_of, total_price};
use crate::messages::{Job, Price, Reason, Task, lane_of};

/// Tiny partitions share a job and a commit, up to what fits easily in a message and an invocation.
const MAX_PARTITIONS_PER_JOB: usize = 500;
const MAX_NAME_BYTES_PER_JOB: usize = 100_000;
const MAX_BYTES_PER_JOB: u64 = 4 << 30;

/// Why a table is being looked at. Only a sweep gives last passes, and repeats jobs that seem lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    Event,
    Sweep,
}

impl Occasion {
    /// The handler's name, for logs and records.
    pub fn task(self) -> &'static str {
        match self {
            Self::Event => "count",
            Self::Sweep => "sweep",
        }
    }
}

/// A job, as it is filled with partitions.
pub struct PlannedJob {
    pub job: Job,
    /// Equal for a repeat of the same job.
    pub identity: String,
    bytes: u64,
}

/// What to do about one table now.
#[derive(Default)]
pub struct Decision {
    /// Those with the worst partitions first.
    pub jobs: Vec<PlannedJob>,
    /// When a partition that is due will have waited long enough.
    pub wake_at: Option<Time>,
    /// Of the work that is ready, if there is any.
    pub price: Option<Price>,
}

/// A partition that gets a job now.
struct Ready<'a> {
    partition: &'a Partition,
    record: &'a mut PartitionRecord,
    reason: Reason,
    commit_by: Option<Time>,
    price: Price,
    /// Whether it has enough work to share.
    is_large: bool,
}

/// What the pipeline can give to a table's jobs.
#[derive(Clone, Copy)]
pub struct Means {
    /// Of the function that runs them.
    pub memory: Memory,
    /// How many compactions can run at once.
    pub concurrency: usize,
    /// If not, the work is only priced.
    pub may_start: bool,
}

/// Decides, and notes the jobs in the ledger.
pub fn decide(
    table: &str,
    ledger: &mut Ledger,
    settings: &Settings,
    now: Time,
    occasion: Occasion,
    means: Means,
) -> Decision {
    let turns = Turns::new(ledger, settings, now);
    let Some(classifier) = ledger
        .classifier
        .as_ref()
        .filter(|it| Hindrance::of(settings, it).is_none())
    else {
        return Decision::default();
    };
    ledger
        .partitions
        .retain(|_, record| !record.tally.is_empty() || turns.must_remember(record));

    let mut wake_at = None;
    let mut ready = Vec::new();
    for (partition, record) in &mut ledger.partitions {
        let is_due = record.tally.is_due(&classifier.policy);
        record.due_since = is_due.then(|| record.due_since.unwrap_or(now));
        let stop = turns
            .stop_of_writer(record)
            .filter(|_| record.tally.needs_last_pass());
        wake_at = earliest(wake_at, stop.filter(|stop| *stop > now));
        // Jobs were few while the writer ran, so the one after it is thorough. A layout would be sorted too early.
        let is_tidying = stop.is_some_and(|stop| stop <= now)
            && classifier.layout_tag.is_none()
            && !settings.is_peak(now);
        let tidying = is_tidying.then_some(Reason::Cold);
        let Some(reason) = tidying.or(reason_for_job(record, settings, now, occasion)) else {
            if !is_due && !record.tally.needs_last_pass() {
                record.held_up_since = None;
            }
            continue;
        };
        let load = load_of(&record.tally, classifier, reason);
        match turns.next_for(record) {
            Turn::Now { commit_by } => ready.push(Ready {
                price: price_of(load, classifier, settings, means.memory),
                is_large: is_large(load, settings) || record.tally.overlap.is_some(),
                partition,
                record,
                reason,
                commit_by,
            }),
            Turn::At(end) if is_due && record.has_changed_since_job => {
                wake_at = earliest(wake_at, Some(end))
            }
            // A later sweep will find it.
            Turn::At(_) => {}
        }
    }
    ready.sort_by_key(|ready| Reverse(ready.record.tally.files()));
    let price = total_price(ready.iter().map(|ready| ready.price), means.memory);
    if !means.may_start {
        ready.clear();
    }
    Decision {
        jobs: pack_into_jobs(table, ready, settings, now, means),
        wake_at,
        price,
    }
}

pub fn reason_for_job(
    record: &PartitionRecord,
    settings: &Settings,
    now: Time,
    occasion: Occasion,
) -> Option<Reason> {
    let is_sweep = occasion == Occasion::Sweep;
    if !is_sweep && !record.has_changed_since_job {
        return None;
    }
    let is_cold =
        is_sweep && age(record.changed, now) >= settings.cold_after && !settings.is_peak(now);
    let reason = if is_cold && record.tally.needs_last_pass() {
        Reason::Cold
    } else if record.due_since.is_some() {
        Reason::Threshold
    } else {
        return None;
    };
    // A last pass can do more than a threshold job, so it may follow one that found nothing.
    (Some(reason) > record.exhausted).then_some(reason)
}

fn pack_into_jobs(
    table: &str,
    ready: Vec<Ready>,
    settings: &Settings,
    now: Time,
    means: Means,
) -> Vec<PlannedJob> {
    let workers = settings.max_concurrent.min(means.concurrency);
    let mut jobs: Vec<PlannedJob> = Vec::new();
    // The position of the latest job for each reason, lane and deadline.
    let mut open_jobs: BTreeMap<(Reason, u64, Option<Time>), usize> = BTreeMap::new();
    for Ready {
        partition,
        record,
        reason,
        commit_by,
        price,
        is_large,
    } in ready
    {
        let name = serde_json::json!(partition).to_string();
        let lane = lane_of(&name, settings.max_concurrent);
        let with_room = open_jobs
            .get(&(reason, lane, commit_by))
            .copied()
            .filter(|position| jobs[*position].has_room());
        let position = with_room.unwrap_or_else(|| {
            let job = Job {
                lane,
                commit_by,
                ..Job::new(table.into(), Task::Compact, reason, now)
            };
            jobs.push(PlannedJob {
                job,
                identity: format!("{reason:?}"),
                bytes: 0,
            });
            jobs.len() - 1
        });
        open_jobs.insert((reason, lane, commit_by), position);

        let planned = &mut jobs[position];
        *planned.job.price.get_or_insert(overhead(means.memory)) += price;
        // Workers could not keep to a gap between MERGEs.
        if is_large && workers > 1 && commit_by.is_none() {
            planned.job.workers = Some(workers);
        }
        let partitions = planned.job.partitions.get_or_insert_default();
        partitions.push(partition.clone());
        planned
            .identity
            .push_str(&format!("{name}{:?}", record.last_job));
        planned.bytes = planned.bytes.saturating_add(record.tally.bytes());
        record.last_job = Some(now);
        record.held_up_since = None;
        record.has_changed_since_job = false;
        record.fruitless_jobs = record.fruitless_jobs.saturating_add(1);
    }
    jobs
}

impl PlannedJob {
    fn has_room(&self) -> bool {
        let partitions = self.job.partitions.as_ref().map_or(0, Vec::len);
        partitions < MAX_PARTITIONS_PER_JOB
            && self.identity.len() < MAX_NAME_BYTES_PER_JOB
            && self.bytes < MAX_BYTES_PER_JOB
    }
}

pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}
