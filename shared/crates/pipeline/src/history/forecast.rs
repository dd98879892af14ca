//! What automatic work would have done, had the mode allowed it. Pure.
//!
//! A dry run changes nothing, so the next one finds the same files and some more. Adding them up
//! would count a backlog many times.

use std::collections::BTreeMap;
use std::time::Duration;

use dredger_base::{DAY, HOUR, Time, age, from_millis};
use dredger_ops::Backlog;
use serde::Serialize;

use super::entry::Entry;
use super::record::JobRecord;
use crate::messages::{Reason, Task};

const MONTH: Duration = DAY.saturating_mul(30);
/// Files that came within less than this say little of a month.
const SHORTEST_SAMPLE: Duration = HOUR;

/// The work that the mode held back, with each file counted once.
#[derive(Debug, Default, Serialize)]
pub struct Forecast {
    pub files_removed: u64,
    pub files_added: u64,
    pub bytes_removed: u64,
    pub files_freed: u64,
    pub bytes_freed: u64,
    /// What the compaction would have cost.
    pub usd: f64,
    /// The same for a month, if files keep coming as fast as these did.
    pub monthly_usd: f64,
    /// The longest time over which any table's files came. The month is reckoned from at least an hour.
    pub observed_seconds: u64,
}

/// What the dry runs found in one table.
#[derive(Default)]
struct Observed {
    /// By partition, oldest first. No two share a file.
    backlogs: BTreeMap<u64, Vec<Backlog>>,
    last_seen: Time,
    files_freed: u64,
    bytes_freed: u64,
}

impl Observed {
    fn take_in(&mut self, backlog: Backlog) {
        let known = self.backlogs.entry(backlog.partition).or_default();
        match known.last_mut() {
            Some(last) if backlog.oldest <= last.newest => {
                if backlog.files > last.files {
                    *last = backlog;
                }
            }
            // If it was seen before, another engine has merged its files since.
            _ => known.push(backlog),
        }
    }
}

impl Forecast {
    /// `entries` are oldest first. `None` if the mode held nothing back.
    pub(crate) fn of(entries: &[Entry], jobs: &[JobRecord]) -> Option<Self> {
        let mut tables: BTreeMap<&str, Observed> = BTreeMap::new();
        for entry in entries.iter().filter(|entry| !entry.backlogs.is_empty()) {
            let table = tables.entry(&entry.table).or_default();
            table.last_seen = entry.ended;
            for backlog in &entry.backlogs {
                table.take_in(*backlog);
            }
        }
        let is_held_vacuum = |job: &&JobRecord| {
            job.task == Task::Vacuum && job.held_by_mode && job.reason != Reason::Manual
        };
        for job in jobs.iter().filter(is_held_vacuum) {
            let table = tables.entry(&job.table).or_default();
            table.files_freed = table.files_freed.max(job.figures.files_freed);
            table.bytes_freed = table.bytes_freed.max(job.figures.bytes_freed);
        }
        let mut forecast = Self::default();
        for table in tables.values() {
            forecast.add(table);
        }
        (!tables.is_empty()).then_some(forecast)
    }

    fn add(&mut self, table: &Observed) {
        self.files_freed = self.files_freed.saturating_add(table.files_freed);
        self.bytes_freed = self.bytes_freed.saturating_add(table.bytes_freed);
        let mut usd = 0.0;
        let mut oldest = table.last_seen;
        for backlog in table.backlogs.values().flatten() {
            self.files_removed = self.files_removed.saturating_add(backlog.files);
            self.files_added = self.files_added.saturating_add(backlog.outputs);
            self.bytes_removed = self.bytes_removed.saturating_add(backlog.bytes);
            usd += backlog.usd;
            oldest = oldest.min(from_millis(backlog.oldest));
        }
        let observed = age(oldest, table.last_seen);
        let sample = observed.max(SHORTEST_SAMPLE);
        self.observed_seconds = self.observed_seconds.max(observed.as_secs());
        self.usd += usd;
        self.monthly_usd += usd * MONTH.div_duration_f64(sample);
    }
}
