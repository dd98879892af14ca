//! Finds the tables inside the table's folder, whose files would otherwise look untracked.
//!
//! A folder is such a table if it holds a metadata folder of the same format. The listing usually
//! shows that. But it may not have reached the metadata yet, or may have resumed beyond it, and a
//! lite vacuum lists nothing. Then the store is asked.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::limits::REPORT_LIST_ITEMS;
use crate::table::{ExpiredFile, Table};

/// What is known of the tables under one table's folder. It relies on listings being in byte order.
pub struct NestedTables<'a> {
    table: &'a Table,
    /// The prefixes of the nested tables.
    found: BTreeSet<String>,
    /// The folders that the store has been asked about.
    probed: BTreeSet<String>,
    /// The listing has shown every key after this one,
    listed_after: String,
    /// up to this one.
    listed_through: String,
}

impl<'a> NestedTables<'a> {
    /// For a listing that starts after the key `cursor`.
    pub fn new(table: &'a Table, cursor: Option<&str>) -> Self {
        let listed_after = cursor.unwrap_or_default().into();
        Self {
            table,
            found: BTreeSet::new(),
            probed: BTreeSet::new(),
            listed_after,
            listed_through: String::new(),
        }
    }

    /// The folders on the way to `key`, below the table's own.
    fn folders_of<'k>(&self, key: &'k str) -> impl Iterator<Item = &'k str> + use<'k> {
        let root_length = self.table.root.prefix.len();
        let slashes = key.match_indices('/').map(|(slash, _)| slash);
        slashes
            .filter(move |slash| *slash >= root_length)
            .map(|slash| &key[..=slash])
    }

    /// Takes the next key of the listing. If it is a nested table's metadata, that table is found.
    pub fn note_listed(&mut self, key: &str) {
        let marker = self.table.format.metadata_folder();
        let outermost = self
            .folders_of(key)
            .find(|folder| key[folder.len()..].starts_with(marker));
        self.found.extend(outermost.map(String::from));
        key.clone_into(&mut self.listed_through);
    }

    pub fn note_end_of_listing(&mut self) {
        self.listed_through = char::MAX.into();
    }

    /// Whether `key` is in one of the nested tables found so far.
    pub fn holds(&self, key: &str) -> bool {
        self.folders_of(key)
            .any(|folder| self.found.contains(folder))
    }

    /// The first of them, relative to the table.
    pub fn examples(&self) -> Vec<String> {
        let first = self.found.iter().take(REPORT_LIST_ITEMS);
        first
            .map(|prefix| self.table.relative(prefix).trim_end_matches('/').to_owned())
            .collect()
    }

    /// Asks the store about those folders of `files` whose metadata the listing would not have
    /// shown.
    pub async fn probe(&mut self, files: &[ExpiredFile]) -> Result<()> {
        let store = self.table.store();
        let marker = self.table.format.metadata_folder();
        let is_known = |folder: &str| {
            let metadata = format!("{folder}{marker}");
            self.probed.contains(folder)
                || (self.listed_after < metadata && metadata < self.listed_through)
        };
        let folders: BTreeSet<&str> = files
            .iter()
            .flat_map(|file| self.folders_of(&file.key))
            .collect();
        let unknown: Vec<String> = folders
            .into_iter()
            .filter(|folder| !is_known(folder))
            .map(String::from)
            .collect();
        let ask = |folder: String| async move {
            store.has_objects_under(&format!("{folder}{marker}")).await
        };
        let answers = stream::iter(unknown.clone())
            .map(ask)
            .buffered(store.capabilities().concurrency);
        let answers: Vec<bool> = answers.try_collect().await?;
        for (folder, is_table) in unknown.into_iter().zip(answers) {
            if is_table {
                self.found.insert(folder.clone());
            }
            self.probed.insert(folder);
        }
        Ok(())
    }
}
