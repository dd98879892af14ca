//! From entries to jobs. Pure.

use std::collections::BTreeMap;

use dredger_base::{Time, label};
use dredger_ops::CompactOutcome;
use serde::Serialize;

use super::entry::{Entry, FAILED, Figures, HELD, QUEUED, REFUSED, RETRYING};
use crate::messages::{Reason, Task};

/// One job, over all of its invocations.
#[derive(Clone, Debug, Serialize)]
pub struct JobRecord {
    pub id: String,
    pub table: String,
    pub task: Task,
    pub reason: Reason,
    pub started: Time,
    /// When it was last heard from.
    pub updated: Time,
    pub finished: bool,
    pub outcome: String,
    pub detail: Option<String>,
    pub dry_run: bool,
    /// Whether it was the mode that made it a dry run.
    pub held_by_mode: bool,
    pub invocations: usize,
    #[serde(flatten)]
    pub figures: Figures,
}

impl JobRecord {
    /// Oldest first.
    pub(crate) fn all_in(entries: &[Entry]) -> Vec<Self> {
        let mut by_job: BTreeMap<(Time, &str), Vec<&Entry>> = BTreeMap::new();
        for entry in entries {
            by_job
                .entry((entry.started, &entry.id))
                .or_default()
                .push(entry);
        }
        by_job.into_values().filter_map(Self::of).collect()
    }

    fn of(mut entries: Vec<&Entry>) -> Option<Self> {
        // The command line dates the first entry, and its clock may be ahead of the functions'.
        entries.sort_by_key(|entry| (entry.outcome != QUEUED, entry.ended));
        let last = *entries.last()?;
        let mut figures = Figures::default();
        for entry in &entries {
            figures += entry.figures;
        }
        // What one invocation could not handle, the next may not meet again.
        let telling = entries
            .iter()
            .find(|it| it.outcome == FAILED)
            .unwrap_or(&last);
        let finished = entries.iter().any(|entry| entry.is_last);
        let mut record = Self {
            id: last.id.clone(),
            table: last.table.clone(),
            task: last.task,
            reason: last.reason,
            started: last.started,
            updated: last.ended,
            finished,
            outcome: telling.outcome.clone(),
            detail: telling.detail.clone(),
            dry_run: last.dry_run,
            held_by_mode: last.held_by_mode,
            invocations: entries.iter().filter(|it| it.outcome != QUEUED).count(),
            figures,
        };
        if !finished && ![QUEUED, RETRYING].contains(&last.outcome.as_str()) {
            record.outcome = "running".into();
        } else if record.outcome == label(CompactOutcome::NothingToDo) && figures.files_removed > 0
        {
            record.outcome = label(CompactOutcome::Committed);
            record.detail = None;
        }
        Some(record)
    }

    /// A manual job that ends out of time, or is held, has work left that nothing will take up.
    pub fn has_failed(&self) -> bool {
        let is_out_of_time = self.outcome == label(CompactOutcome::OutOfTime);
        let is_abandoned =
            (is_out_of_time || self.outcome == HELD) && self.reason == Reason::Manual;
        is_abandoned || [FAILED, REFUSED].contains(&self.outcome.as_str())
    }

    /// Its figures, without what a dry run only planned.
    pub fn done(&self) -> Figures {
        if !self.dry_run {
            return self.figures;
        }
        Figures {
            seconds: self.figures.seconds,
            usd: self.figures.usd,
            ..Figures::default()
        }
    }
}
