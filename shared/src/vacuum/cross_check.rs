//! The second opinion on the files that a vacuum is about to delete.

use std::collections::HashSet;

use super::report::VacuumReport;
use crate::error::Result;
use crate::storage::normalize;
use crate::table::{
    ExpiredFile, Reading, ReferencedFiles, SecondReader, SeenFile, Table, View, disagreement,
};

/// What another reader says is live, as far as we do not.
pub struct CrossCheck<'a> {
    reader: &'a dyn SecondReader,
    /// `None` until the reader has been asked. Where the two agree it is empty, so it takes no memory.
    disputed: Option<HashSet<String>>,
}

impl<'a> CrossCheck<'a> {
    pub fn new(reader: &'a dyn SecondReader) -> Self {
        Self {
            reader,
            disputed: None,
        }
    }

    /// Has the table read, the first time that it is called, and says in `report` how that went.
    pub async fn ask_once(
        &mut self,
        table: &Table,
        ours: &ReferencedFiles,
        report: &mut VacuumReport,
    ) -> Result<()> {
        if self.disputed.is_some() {
            return Ok(());
        }
        let disputed = self.disputed.insert(HashSet::new());
        let mut note = |file: SeenFile| {
            let unneeded = file.keys.iter().filter(|key| !ours.is_needed(key));
            disputed.extend(unneeded.map(|key| normalize(key)));
        };
        let reading = self.reader.read(table, View::default(), &mut note).await?;
        report.cross_checked = matches!(reading, Reading::Whole);
        report.warnings.extend(reading.warning(self.reader.name()));
        Ok(())
    }

    pub fn has_disputes(&self) -> bool {
        self.disputed.as_ref().is_some_and(|keys| !keys.is_empty())
    }

    /// Fails if the other reader takes any of `files` to be live.
    pub fn approve(&self, table: &Table, files: &[ExpiredFile]) -> Result<()> {
        let Some(disputed) = &self.disputed else {
            return Ok(());
        };
        let is_disputed = |file: &&ExpiredFile| disputed.contains(&normalize(&file.key));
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
