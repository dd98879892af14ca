//! How to recognise a table by its files, even one of a format that Dredger does not work on.

use dredger_base::{Error, Result};
use dredger_store::{Folder, Listing};
use futures::TryStreamExt;

use crate::settings::Properties;

pub const DELTA_MARKER: TableMarker = TableMarker {
    folder: "_delta_log/",
    endings: &[],
};

/// Any folder may be called `metadata`, so the name alone proves nothing.
pub const ICEBERG_MARKER: TableMarker = TableMarker {
    folder: "metadata/",
    endings: &[".metadata.json", ".metadata.json.gz"],
};

pub const HUDI_MARKER: TableMarker = TableMarker {
    folder: ".hoodie/",
    endings: &[],
};

pub const TABLE_MARKERS: &[TableMarker] = &[DELTA_MARKER, HUDI_MARKER, ICEBERG_MARKER];

/// OneLake puts this in the folder of metadata that it has generated from a table of the other format.
pub const CONVERSION_LOG: &str = "latest_conversion_log.txt";
/// Apache XTable, and its first releases, put these on the tables that they generate.
pub const XTABLE_MARKS: [&str; 2] = ["XTABLE_METADATA", "ONETABLE_LAST_INSTANT_SYNCED"];

pub fn xtable_mark_in(properties: &Properties) -> Option<&'static str> {
    XTABLE_MARKS
        .into_iter()
        .find(|mark| properties.get(mark).is_some())
}

/// A *mirror* is metadata that a converter generates from a table of another format, whose files it shares.
pub fn mirror(mark: &str) -> Error {
    Error::refused(format!(
        "it has {mark}, so it only mirrors a table of another format"
    ))
    .with_remedy("maintain the original table")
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
        is_inside && self.is_name_of(key)
    }

    /// Whether the file at `key` is named as its files are, wherever it lies.
    pub fn is_name_of(&self, key: &str) -> bool {
        self.endings.is_empty() || self.endings.iter().any(|ending| key.ends_with(ending))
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
