//! Checks for a store in which one file can have several keys, as links allow on a local disk.

use std::collections::{BTreeSet, HashSet};

use dredger_base::Result;
use dredger_store::{Listing, Meta};
use dredger_table::{ExpiredFile, ReferencedFiles, Table, checksummed_key};
use futures::TryStreamExt;

/// Tells the table's real folders from links, which may lead out of it. A listing never enters a
/// link, but a key from the metadata can.
#[derive(Default)]
pub struct RealFolders {
    /// The folders whose sub-folders are known.
    listed: HashSet<String>,
    real: HashSet<String>,
}

impl RealFolders {
    /// Whether a listing of the table would enter every folder on the way to `key`.
    pub async fn lead_to(&mut self, table: &Table, key: &str) -> Result<bool> {
        if !table.store().capabilities().has_aliases {
            return Ok(true);
        }
        let folders: Vec<String> = table.folders_of(key).map(String::from).collect();
        let mut parent = table.root.prefix.clone();
        for folder in folders {
            self.list_once(table, &parent).await?;
            if !self.real.contains(&folder) {
                return Ok(false);
            }
            parent = folder;
        }
        Ok(true)
    }

    async fn list_once(&mut self, table: &Table, folder: &str) -> Result<()> {
        if self.listed.contains(folder) {
            return Ok(());
        }
        let mut pages = table.store().list(Listing::children(folder));
        while let Some(page) = pages.try_next().await? {
            self.real.extend(page.folders);
        }
        self.listed.insert(folder.into());
        Ok(())
    }
}

/// Takes out of `files` those that are needed files under another key, and their checksums.
///
/// Writers often use one name in many partitions, so a needed name only makes a file a suspect.
/// The ETags decide, since one file has the same under all of its keys.
pub async fn spare_aliases(
    table: &Table,
    referenced: &ReferencedFiles,
    files: &mut Vec<ExpiredFile>,
) -> Result<()> {
    let mut suspects: BTreeSet<String> = files.iter().map(deciding_key).collect();
    suspects.retain(|key| referenced.has_needed_name(key));
    if suspects.is_empty() {
        return Ok(());
    }
    let namesakes = referenced.needed_namesakes(&suspects);
    let mut needed_etags = HashSet::new();
    for namesake in existing(table, namesakes).await? {
        needed_etags.insert(namesake.etag);
    }
    let mut aliases = HashSet::new();
    for suspect in existing(table, suspects).await? {
        if needed_etags.contains(&suspect.etag) {
            aliases.insert(suspect.key);
        }
    }
    files.retain(|file| !aliases.contains(&deciding_key(file)));
    Ok(())
}

/// A checksum shares the fate of its file.
fn deciding_key(file: &ExpiredFile) -> String {
    checksummed_key(&file.key).unwrap_or_else(|| file.key.clone())
}

async fn existing(table: &Table, keys: BTreeSet<String>) -> Result<Vec<Meta>> {
    let keys: Vec<String> = keys.into_iter().collect();
    let found = table.store().look_up(&keys).await?;
    Ok(found.into_iter().flatten().collect())
}
