//! The two ways in to a table format: finding tables, and loading one.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::changes::{ChangeQuery, ChangeVisitor, ChangesRead};
use super::handle::Table;
use super::others::{FileVisitor, NeedsQuery};
use super::search::{Search, Visit};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::settings::FormatProperties;
use crate::storage::{Folder, Listing};

/// Knows which tables there are.
pub trait Catalog: Send + Sync {
    /// Finds the tables, one step at a time.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxStream<'a, Visit>;

    /// The table at `prefix`, which is not read until an operation needs it.
    fn open(&self, prefix: &str) -> Table;

    /// The prefix of the table that has changed, if a new object at `key` means that one has.
    fn table_changed_by<'a>(&self, key: &'a str) -> Option<&'a str>;
}

/// Files whose presence shows that a folder is a table.
#[derive(Clone, Copy, Debug)]
pub struct TableMarker {
    /// The sub-folder that holds them, ending in `/`.
    pub folder: &'static str,
    /// How their names may end. If there are none, any file counts.
    pub endings: &'static [&'static str],
}

impl TableMarker {
    /// Whether the file at `key` marks the folder `prefix` as a table.
    pub fn marks(&self, prefix: &str, key: &str) -> bool {
        let is_inside = key
            .strip_prefix(prefix)
            .is_some_and(|relative| relative.starts_with(self.folder));
        let has_ending = self.endings.iter().any(|ending| key.ends_with(*ending));
        is_inside && (has_ending || self.endings.is_empty())
    }

    /// Asks the store whether any file marks `folder` as a table.
    pub async fn is_in(self, folder: Folder) -> Result<bool> {
        let prefix = folder.key(self.folder);
        if self.endings.is_empty() {
            return folder.store.has_objects_under(&prefix).await;
        }
        let mut pages = folder.store.list(Listing::everything(prefix));
        while let Some(page) = pages.try_next().await? {
            if page
                .objects
                .iter()
                .any(|file| self.marks(&folder.prefix, &file.key))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Reads the metadata of one kind of table.
#[async_trait]
pub trait TableFormat: Send + Sync {
    /// The folder, ending in `/`, that holds a table's metadata and marks its parent as a table.
    fn metadata_folder(&self) -> &'static str;

    /// Whether that folder is a log, which the format keeps up itself. If not, vacuum judges its files as it does data.
    /// Only a log has a second reader, and only a commit to a log can be overwritten.
    fn has_log(&self) -> bool;

    /// What marks a folder as a table, of this format or of any other.
    fn table_markers(&self) -> &'static [TableMarker];

    fn properties(&self) -> &'static FormatProperties;

    /// What a user sets to give a column statistics, as words that follow "a column that".
    fn statistics_advice(&self) -> String;

    /// How long a writer may take to commit a file that it has written, whatever the retention.
    fn least_orphan_age(&self) -> Duration;

    /// Shows `visit` every file that a retained version needs, and returns a token for the table's state. It works on a
    /// refused table too. A damaged one is an error, unless the format can tell all that a repair could need.
    async fn name_needed_files(
        &self,
        table: &Table,
        query: &NeedsQuery,
        visit: FileVisitor<'_>,
    ) -> Result<String>;

    /// Those of the deleted `keys` that a vacuum of the table could have deleted, and whose return changes no version.
    async fn restorable(&self, table: &Table, keys: Vec<String>) -> Result<Vec<String>>;

    /// The latest version. An `earlier` snapshot of the same table may save requests.
    async fn load(
        &self,
        table: &Table,
        earlier: Option<Arc<dyn Snapshot>>,
    ) -> Result<Arc<dyn Snapshot>>;

    /// Shows `visit` what each commit after the query's cursor changed, oldest first.
    async fn changes(
        &self,
        table: &Table,
        query: ChangeQuery<'_>,
        visit: ChangeVisitor<'_>,
    ) -> Result<ChangesRead>;
}
