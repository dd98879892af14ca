//! Deletes in rounds, looking at the log again before each.

use std::collections::HashSet;

use futures::future::join_all;
use serde_json::json;

use super::census::first_missing_file;
use super::evidence::Evidence;
use super::nested::NestedTables;
use super::verdict::checksummed_key;
use super::{Doomed, Vacuum, VacuumReport};
use crate::error::{Error, Failure, Result};
use crate::log::{Features, Prepared, Table};
use crate::storage::{KEYS_PER_REQUEST, PutMode};

const JOURNAL_FORMAT_VERSION: u32 = 1;

pub struct Deleter<'a> {
    pub table: &'a Table,
    pub task: &'a Vacuum,
    pub prepared: Prepared,
    pub evidence: Evidence,
    pub nested: NestedTables,
    /// `None` until the first untracked file calls for the check.
    pub are_live_files_present: Option<bool>,
    pub report: &'a mut VacuumReport,
}

impl Deleter<'_> {
    /// Deletes `files`, and moves the cursor to `through`.
    pub async fn round(&mut self, mut files: Vec<Doomed>, through: &str) -> Result<()> {
        self.nested.probe(self.table, &files).await?;
        files.retain(|file| !self.nested.holds(self.table, &file.key));
        if files.iter().any(|file| !file.is_tracked) && !self.may_delete_untracked().await? {
            files.retain(|file| file.is_tracked);
        }
        if !self.task.dry_run && !files.is_empty() {
            // The journal comes first, so that nothing is ever deleted unrecorded, and the look at the log comes last.
            self.write_journal(&files).await?;
            self.catch_up().await?;
            let is_needed = |key: &str| self.evidence.is_needed(key);
            files
                .retain(|file| !is_needed(&file.key) && !checksummed_key(&file.key).is_some_and(|key| is_needed(&key)));
            let failures = self.delete(&files).await?;
            let failed: HashSet<&str> = failures.iter().map(|failure| failure.file.as_str()).collect();
            files.retain(|file| !failed.contains(file.key.as_str()));
            failures.into_iter().for_each(|failure| self.report.fail(failure));
        }
        files.iter().for_each(|file| self.report.count(file));
        self.report.cursor = Some(through.strip_prefix(&self.table.root.prefix).unwrap_or_default().into());
        Ok(())
    }

    async fn may_delete_untracked(&mut self) -> Result<bool> {
        if let Some(known) = self.are_live_files_present {
            return Ok(known);
        }
        let missing = first_missing_file(self.table, &self.prepared.snapshot).await?;
        if let Some(key) = &missing {
            let path = key.strip_prefix(&self.table.root.prefix).unwrap_or(key);
            self.report.warnings.push(format!(
                "untracked files were kept, because the live file {path} is missing and one of them may be its only \
                 copy; restore or rename it"
            ));
        }
        Ok(*self.are_live_files_present.insert(missing.is_none()))
    }

    /// A RESTORE can bring expired files back, and a table can be replaced or given a longer retention.
    async fn catch_up(&mut self) -> Result<()> {
        let snapshot = &mut self.prepared.snapshot;
        let before = snapshot.state.metadata.configuration.clone();
        let mut noted = Ok(());
        // New commits only ever add to what is kept, so they need not settle first.
        snapshot.update(self.table, |_, action| noted = noted.clone().and(self.evidence.note_recent(action))).await?;
        Features::of(&snapshot.state)?;
        if snapshot.state.metadata.configuration != before {
            return Err(Error::transient("its properties changed during the vacuum; run it again"));
        }
        noted
    }

    async fn write_journal(&self, files: &[Doomed]) -> Result<()> {
        let Some(journal) = &self.task.journal else { return Ok(()) };
        let mut lines = Vec::new();
        for file in files {
            let entry =
                json!({"version": JOURNAL_FORMAT_VERSION, "key": file.key, "size": file.size, "kind": file.kind});
            serde_json::to_writer(&mut lines, &entry)?;
            lines.push(b'\n');
        }
        let name = format!("{}-{}.jsonl", self.table.host.now().format("%Y%m%dT%H%M%SZ"), self.table.host.new_id());
        journal.store.put(&journal.key(&name), lines.into(), PutMode::Overwrite).await.map(drop)
    }

    async fn delete(&self, files: &[Doomed]) -> Result<Vec<Failure>> {
        let keys: Vec<String> = files.iter().map(|file| file.key.clone()).collect();
        let results = join_all(keys.chunks(KEYS_PER_REQUEST).map(|batch| self.table.store().delete(batch))).await;
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}
