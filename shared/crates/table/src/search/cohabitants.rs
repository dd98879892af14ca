//! Finds the tables that lie inside a table's folder, or share it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use dredger_base::{Error, Result};
use dredger_store::{Listing, Meta};
use futures::TryStreamExt;

use crate::markers::{DELTA_MARKER, HUDI_MARKER, ICEBERG_MARKER};
use crate::open_table::OpenTable;
use crate::table::Table;
use crate::vacuum::{FileVisitor, NeedsQuery};

/// A look into a table's folder is repeated often, so it must not take long.
pub const FOLDERS_TO_LOOK_IN: usize = 100;

/// So many folders with names of one length, as dates and random prefixes have, are taken to be all of a kind.
const LOOKALIKE_FOLDERS: usize = 8;

/// The other tables in the likely places of `table`'s folder, by prefix. Each comes with whether the prefix only holds
/// *loose metadata*: metadata files that say for themselves where their table lies.
pub async fn tables_inside(table: &Table) -> Result<Vec<(String, bool)>> {
    let mut found = Vec::new();
    let mut folders = VecDeque::from([table.root.prefix.clone()]);
    for _ in 0..FOLDERS_TO_LOOK_IN {
        let Some(folder) = folders.pop_front() else {
            break;
        };
        let (mut inner, files) = Cohabitants::likely_places(table, &folder).await?;
        let is_own = folder == table.root.prefix;
        if inner.remove(&format!("{folder}{}", DELTA_MARKER.folder)) && !is_own {
            found.push((folder, false));
        } else if !is_own
            && files
                .iter()
                .any(|file| ICEBERG_MARKER.is_name_of(&file.key))
        {
            found.push((folder, true));
        }
        folders.extend(inner);
    }
    Ok(found)
}

/// Leaves out each run of lookalike folders, unless its first or its last is a table, as dated backups are.
async fn without_runs_of_data(
    table: &Table,
    folders: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let markers = [DELTA_MARKER, ICEBERG_MARKER];
    let is_a_marker = |folder: &String| markers.iter().any(|it| folder.ends_with(it.folder));
    let (mut kept, others): (BTreeSet<String>, BTreeSet<String>) =
        folders.into_iter().partition(is_a_marker);
    let mut by_length: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for folder in others {
        by_length.entry(folder.len()).or_default().push(folder);
    }
    for run in by_length.into_values() {
        let mut may_hold_tables = run.len() < LOOKALIKE_FOLDERS;
        for folder in [&run[0], &run[run.len() - 1]] {
            for marker in markers {
                may_hold_tables = may_hold_tables || marker.is_in(table.root.at(folder)).await?;
            }
        }
        if may_hold_tables {
            kept.extend(run);
        }
    }
    Ok(kept)
}

/// The signs of other tables in one table's own folder.
#[derive(Default)]
pub struct Cohabitants {
    /// Iceberg's, wherever they lie. They are taken out as they are read.
    metadata_files: Vec<Meta>,
    has_unread_log: bool,
    has_hudi: bool,
}

impl Cohabitants {
    /// Takes a file in the table's folder that is not known to be its own.
    pub fn note(&mut self, table: &Table, file: &Meta) {
        let root = &table.root.prefix;
        if ICEBERG_MARKER.is_name_of(&file.key) {
            self.metadata_files.push(file.clone());
        }
        self.has_hudi |= HUDI_MARKER.marks(root, &file.key);
        self.has_unread_log |= table.profile.metadata_folder != DELTA_MARKER.folder
            && DELTA_MARKER.marks(root, &file.key);
    }

    /// The folders in `folder` that may hold another table's metadata, and the files beside them. It lists no further than
    /// the first page, unless that has such metadata.
    pub async fn likely_places(
        table: &Table,
        folder: &str,
    ) -> Result<(BTreeSet<String>, Vec<Meta>)> {
        let listing = Listing::children(folder);
        let page_size = listing.page_size;
        let mut pages = table.store().list(listing);
        let page = pages.try_next().await?.unwrap_or_default();
        let has_more = page.objects.len() + page.folders.len() >= page_size;
        let (mut folders, mut files) = (BTreeSet::from_iter(page.folders), page.objects);
        if has_more
            && files
                .iter()
                .any(|file| ICEBERG_MARKER.is_name_of(&file.key) || file.key.ends_with(".avro"))
        {
            while let Some(page) = pages.try_next().await? {
                let listed = page.objects.into_iter();
                files.extend(listed.filter(|file| ICEBERG_MARKER.is_name_of(&file.key)));
            }
        } else if has_more {
            // Most writers name their data files so, and folders may follow them.
            if files
                .last()
                .is_some_and(|file| file.key[folder.len()..].starts_with("part-"))
            {
                let rest = Listing::children(folder).after(Some(format!("{folder}part-~")));
                folders.extend(table.store().first_page(rest).await?.folders);
            }
            folders.insert(format!("{folder}{}", ICEBERG_MARKER.folder));
        }
        let holds_data =
            |name: &str| name.contains('=') || ["data/", "_change_data/"].contains(&name);
        folders.retain(|inner| {
            !holds_data(&inner[folder.len()..])
                && table.relative(inner) != table.profile.metadata_folder
        });
        let mut folders = without_runs_of_data(table, folders).await?;
        folders.extend(page.linked_folders);
        Ok((folders, files))
    }

    /// Shows `visit` the files that the tables seen since the last call need.
    pub async fn name_needed_files(
        &mut self,
        table: &OpenTable,
        visit: FileVisitor<'_>,
    ) -> Result<()> {
        if self.has_hudi {
            let cause = "its folder also holds .hoodie/, and Dredger cannot tell which files that Hudi table needs";
            return Err(
                Error::refused(cause).with_remedy("if nothing reads it as Hudi, delete .hoodie/")
            );
        }
        if std::mem::take(&mut self.has_unread_log) {
            let log = table.all_formats.table_beside(table, &table.root.prefix);
            table
                .all_formats
                .name_needed_files(&log, &NeedsQuery::default(), visit)
                .await?;
        }
        let metadata_files = std::mem::take(&mut self.metadata_files);
        table
            .all_formats
            .name_files_of_strangers(table, metadata_files, visit)
            .await
    }
}
