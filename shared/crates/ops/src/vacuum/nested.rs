//! Finds the tables inside the table's folder, whose files would otherwise look untracked.
//!
//! A folder is such a table if it holds a *marker*: the metadata of a table of any format. The
//! listing usually shows that. But it may not have reached the marker yet, or may have resumed
//! beyond it, and a lite vacuum does not list the table. Then the store is asked.

use std::collections::BTreeSet;

use dredger_base::{REPORT_LIST_ITEMS, Result};
use dredger_table::{TABLE_MARKERS, Table, TableMarker};
use futures::{StreamExt, TryStreamExt, stream};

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

    /// Takes the next key of the listing.
    pub fn note_listed(&mut self, key: &str) {
        self.note_marker(key);
        key.clone_into(&mut self.listed_through);
    }

    /// If `key` is a nested table's metadata, that table is found.
    pub fn note_marker(&mut self, key: &str) {
        let markers = TABLE_MARKERS;
        let outermost = self
            .table
            .folders_of(key)
            .find(|folder| markers.iter().any(|marker| marker.marks(folder, key)));
        self.found.extend(outermost.map(String::from));
    }

    pub fn note_end_of_listing(&mut self) {
        self.listed_through = char::MAX.into();
    }

    pub fn has_listed_everything(&self) -> bool {
        self.listed_after.is_empty() && self.listed_through.starts_with(char::MAX)
    }

    pub fn prefixes(&self) -> impl Iterator<Item = &String> {
        self.found.iter()
    }

    /// Whether `key` is in one of the nested tables found so far.
    pub fn holds(&self, key: &str) -> bool {
        self.table
            .folders_of(key)
            .any(|folder| self.found.contains(folder))
    }

    /// The first of them, relative to the table.
    pub fn examples(&self) -> Vec<String> {
        let first = self.found.iter().take(REPORT_LIST_ITEMS);
        first
            .map(|prefix| self.table.relative(prefix).trim_end_matches('/').to_owned())
            .collect()
    }

    /// Asks the store about those folders of `keys` whose markers the listing would not have shown.
    pub async fn probe(&mut self, keys: &[String]) -> Result<()> {
        let table = self.table;
        let folders = self.unprobed_folders(keys);
        let mut questions = Vec::new();
        for folder in &folders {
            for marker in TABLE_MARKERS {
                if !self.has_listed_all_of(&format!("{folder}{}", marker.folder)) {
                    questions.push((folder.clone(), *marker));
                }
            }
        }
        let answers = stream::iter(questions.clone())
            .map(|(folder, marker): (String, TableMarker)| marker.is_in(table.root.at(folder)))
            .buffered(table.store().capabilities().concurrency);
        let answers: Vec<bool> = answers.try_collect().await?;
        for ((folder, _), is_table) in questions.iter().zip(answers) {
            if is_table {
                self.found.insert(folder.clone());
            }
        }
        let asked_about = questions.into_iter().map(|(folder, _)| folder);
        self.probed.extend(asked_about);
        Ok(())
    }

    fn unprobed_folders(&self, keys: &[String]) -> BTreeSet<String> {
        let folders = keys.iter().flat_map(|key| self.table.folders_of(key));
        let unprobed = folders.filter(|folder| !self.probed.contains(*folder));
        unprobed.map(String::from).collect()
    }

    fn has_listed_all_of(&self, prefix: &str) -> bool {
        let began_before = self.listed_after.as_str() < prefix;
        let has_reached = prefix < self.listed_through.as_str();
        began_before && has_reached && !self.listed_through.starts_with(prefix)
    }
}
