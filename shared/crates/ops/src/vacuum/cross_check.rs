//! The second opinion on the files that a vacuum is about to delete.

use std::collections::HashSet;

use dredger_base::{Result, Warns};
use dredger_store::normalize;
use dredger_table::{
    ExpiredFile, Reading, Retention, SecondReader, SeenFile, Table, View, disagreement,
};

use super::report::VacuumReport;

/// What another reader says is live, as far as we do not.
pub struct CrossCheck<'a> {
    reader: &'a dyn SecondReader,
    has_read_the_latest: bool,
    has_read_from_further_back: bool,
    /// Where the two agree it is empty, so it takes no memory.
    disputed: HashSet<String>,
}

impl<'a> CrossCheck<'a> {
    pub fn new(reader: &'a dyn SecondReader) -> Self {
        Self {
            reader,
            has_read_the_latest: false,
            has_read_from_further_back: false,
            disputed: HashSet::new(),
        }
    }

    /// Has the table read as far as `files` call for it, once in a run, and says in `report` how that went.
    pub async fn prepare_for(
        &mut self,
        files: &[ExpiredFile],
        table: &Table,
        retention: &dyn Retention,
        report: &mut VacuumReport,
    ) -> Result<()> {
        if !files.is_empty() && !self.has_read_the_latest {
            self.has_read_the_latest = true;
            let reading = self.read(table, retention, View::default()).await?;
            report.cross_checked = matches!(reading, Reading::Whole);
            report.warn_of_all(reading.warning(self.reader.name()));
        }
        // A file that a summary of the metadata has lost looks untracked to both readers.
        let has_untracked = files.iter().any(|file| !file.is_tracked);
        if has_untracked && report.cross_checked && !self.has_read_from_further_back {
            self.has_read_from_further_back = true;
            if let Some(view) = retention.view_from_further_back() {
                self.read(table, retention, view).await?;
            }
        }
        Ok(())
    }

    async fn read(
        &mut self,
        table: &Table,
        retention: &dyn Retention,
        view: View,
    ) -> Result<Reading> {
        let mut note = |file: SeenFile| {
            let unneeded = file
                .keys
                .iter()
                .filter(|key| !retention.files().is_needed(key));
            self.disputed.extend(unneeded.map(|key| normalize(key)));
        };
        self.reader.read(table, view, &mut note).await
    }

    pub fn has_disputes(&self) -> bool {
        !self.disputed.is_empty()
    }

    /// Fails if the other reader takes any of `files` to be live.
    pub fn approve(&self, table: &Table, files: &[ExpiredFile]) -> Result<()> {
        let is_disputed = |file: &&ExpiredFile| self.disputed.contains(&normalize(&file.key));
        match files.iter().find(is_disputed) {
            None => Ok(()),
            Some(file) => Err(disagreement(&format!(
                "Dredger would delete {}, but {} reads it as live",
                table.relative(&file.key),
                self.reader.name()
            ))),
        }
    }
}
