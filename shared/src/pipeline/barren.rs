//! Barren folders: large ones that held no table. Searching them every hour would cost more than all the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::context::Pipeline;
use super::state::{MAX_SAVE_ATTEMPTS, Stored};
use crate::error::Result;
use crate::host::{Time, age};
use crate::settings::Rules;
use crate::storage::{Folder, Put, PutMode};
use crate::table::{Found, TableId, Visit};

const FORMAT_VERSION: u32 = 1;

/// The nightly sweep searches everything, and marks the barren folders anew.
pub const UNTIL_AFTER_THE_NEXT_NIGHT: Duration = Duration::from_secs(25 * 3_600);

/// The barren folders, as the state bucket keeps them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BarrenFolders {
    version: u32,
    /// A hash of the exclusions in force, since an excluded table does not keep its folder from being barren.
    exclusions: u64,
    /// When each was searched, by prefix.
    folders: BTreeMap<String, Time>,
}

impl BarrenFolders {
    pub fn contains(&self, prefix: &str) -> bool {
        self.folders.contains_key(prefix)
    }

    fn note_table(&mut self, table: &str) {
        self.folders.remove("");
        for (slash, _) in table.match_indices('/') {
            self.folders.remove(&table[..=slash]);
        }
    }

    fn note_barren(&mut self, prefix: &str, now: Time) {
        let from_here = self
            .folders
            .range(prefix.to_owned()..)
            .map(|(folder, _)| folder);
        let inside: Vec<String> = from_here
            .take_while(|folder| folder.starts_with(prefix))
            .cloned()
            .collect();
        for folder in inside {
            self.folders.remove(&folder);
        }
        self.folders.insert(prefix.into(), now);
    }
}

impl Pipeline {
    fn barren_key(&self, root: &Folder) -> String {
        let whole_store = TableId {
            store: root.store.id().clone(),
            prefix: String::new(),
        };
        self.state
            .folder_of("sweep", &whole_store)
            .key("barren.json")
    }

    async fn load_barren(&self, root: &Folder, rules: &Rules) -> Result<(BarrenFolders, PutMode)> {
        let none = BarrenFolders {
            version: FORMAT_VERSION,
            exclusions: rules.exclusions_hash(),
            folders: BTreeMap::new(),
        };
        let Stored {
            value: stored,
            replacing: mode,
        } = self
            .state
            .load::<BarrenFolders>(&self.barren_key(root))
            .await?;
        let is_valid = |stored: &BarrenFolders| {
            stored.version == none.version && stored.exclusions == none.exclusions
        };
        let mut barren = stored.filter(is_valid).unwrap_or(none);
        let now = self.host.now();
        barren
            .folders
            .retain(|_, searched| age(*searched, now) < self.barren_for);
        Ok((barren, mode))
    }

    /// The folders that this sweep may pass over.
    pub(super) async fn barren_folders(
        &self,
        root: &Folder,
        rules: &Rules,
    ) -> Result<BarrenFolders> {
        let (mut barren, _) = self.load_barren(root, rules).await?;
        if !barren.folders.is_empty() {
            // An event may have announced a table in one of them since.
            for table in self.state.tables_in(root.store.id()).await? {
                barren.note_table(&table);
            }
        }
        Ok(barren)
    }

    /// Stores what a search has shown.
    pub(super) async fn update_barren(
        &self,
        root: &Folder,
        rules: &Rules,
        visits: &[Visit],
    ) -> Result<()> {
        if self.barren_for.is_zero() {
            return Ok(());
        }
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let (stored, mode) = self.load_barren(root, rules).await?;
            let mut barren = stored.clone();
            for visit in visits {
                match &visit.found {
                    Found::Table(prefix) | Found::Uncatalogued(prefix) => barren.note_table(prefix),
                    Found::Barren(prefix) => barren.note_barren(prefix, self.host.now()),
                    Found::Nothing | Found::Problem(..) | Found::Traces { .. } => {}
                }
            }
            if barren == stored
                || self
                    .state
                    .save(&self.barren_key(root), &barren, mode)
                    .await?
                    == Put::Written
            {
                break;
            }
        }
        Ok(())
    }
}
