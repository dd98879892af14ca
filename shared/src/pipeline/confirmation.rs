//! A root or a catalog that is added to a running stack is only observed until its operator confirms it.
//!
//! The mode was chosen for the tables that the stack had then. Without this, naming a catalog would expire the history
//! of all its tables that same night.

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::catalog_tables::LIST_KEY;
use super::context::{Mode, Pipeline};
use crate::error::Result;
use crate::storage::{Folder, Put, PutMode};
use crate::table::Table;

const RECORD_NAME: &str = "estate.json";
const FORMAT_VERSION: u32 = 1;

/// What the operator has accepted the mode for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confirmed {
    version: u32,
    /// By URL.
    roots: Vec<String>,
    catalog: Option<String>,
}

/// A pipeline's need for confirmation.
#[derive(Default)]
pub struct Confirmation {
    /// A watch needs none, since its roots and its mode are given in one command.
    pub is_needed: bool,
    /// Set once the record covers all that this process was given.
    complete: OnceCell<Confirmed>,
}

impl Confirmed {
    fn covers(&self, folder: &Folder) -> bool {
        let url = format!("{}/", folder.url().trim_end_matches('/'));
        self.roots
            .iter()
            .any(|root| url.starts_with(&format!("{}/", root.trim_end_matches('/'))))
    }
}

impl Pipeline {
    /// The mode as it applies to one table.
    pub(super) async fn mode_for(&self, table: &Table) -> Result<Mode> {
        Ok(self.mode_under(&self.confirmed().await?, table))
    }

    pub(super) fn mode_under(&self, confirmed: &Confirmed, table: &Table) -> Mode {
        let has_its_catalog = table.format.has_log() || confirmed.catalog == self.catalog_address;
        if confirmed.covers(&table.root) && has_its_catalog {
            self.mode
        } else {
            Mode::Observe
        }
    }

    /// The first function to ask makes the record.
    pub(super) async fn confirmed(&self) -> Result<Confirmed> {
        if let Some(confirmed) = self.confirmation.complete.get() {
            return Ok(confirmed.clone());
        }
        let (mut confirmed, is_recorded) = self.read_confirmed().await?;
        if !is_recorded
            && self
                .state
                .save(&self.confirmation_key(), &confirmed, PutMode::Create)
                .await?
                == Put::Lost
        {
            confirmed = self.read_confirmed().await?.0;
        }
        if self.unconfirmed(&confirmed).is_empty() {
            let _ = self.confirmation.complete.set(confirmed.clone());
        }
        Ok(confirmed)
    }

    /// Also says whether that is on record. A record that cannot be read confirms nothing.
    pub(super) async fn read_confirmed(&self) -> Result<(Confirmed, bool)> {
        if !self.confirmation.is_needed {
            return Ok((self.everything(), true));
        }
        let stored = self
            .state
            .load::<Confirmed>(&self.confirmation_key())
            .await?;
        if stored.is_absent() {
            return Ok((self.already_at_work_on().await?, false));
        }
        Ok((
            stored
                .value
                .filter(|it| it.version == FORMAT_VERSION)
                .unwrap_or_default(),
            true,
        ))
    }

    /// A new stack has confirmed all that it was given, and an upgraded one what it has state for.
    async fn already_at_work_on(&self) -> Result<Confirmed> {
        let state = &self.state.folder;
        if !state
            .store
            .has_objects_under(&state.key("ledgers/"))
            .await?
        {
            return Ok(self.everything());
        }
        let mut confirmed = Confirmed {
            roots: Vec::new(),
            ..self.everything()
        };
        for root in self.roots() {
            if self.state.has_ledgers_under(root).await? {
                confirmed.roots.push(root.url());
            }
        }
        if state
            .store
            .get_range(&state.key(LIST_KEY), 0..1)
            .await?
            .is_none()
        {
            confirmed.catalog = None;
        }
        Ok(confirmed)
    }

    /// What the operator is told of each thing that is not confirmed.
    pub(super) fn confirmation_warnings(&self, confirmed: &Confirmed) -> Vec<String> {
        let warning = |added| {
            format!(
                "{added} was added to the running stack, so its tables are only observed until dredger confirm"
            )
        };
        self.unconfirmed(confirmed)
            .into_iter()
            .map(warning)
            .collect()
    }

    /// In words.
    fn unconfirmed(&self, confirmed: &Confirmed) -> Vec<String> {
        let roots = self
            .roots()
            .filter(|root| !confirmed.covers(root))
            .map(Folder::url);
        let catalog = self
            .catalog_address
            .iter()
            .filter(|_| confirmed.catalog != self.catalog_address);
        roots
            .chain(catalog.map(|address| format!("the catalog {address}")))
            .collect()
    }

    /// Returns what had not been confirmed before.
    pub(super) async fn confirm(&self) -> Result<Vec<String>> {
        let unconfirmed = self.unconfirmed(&self.read_confirmed().await?.0);
        if !unconfirmed.is_empty() {
            let (key, everything) = (self.confirmation_key(), self.everything());
            let saving = self.state.save(&key, &everything, PutMode::Overwrite);
            saving
                .await
                .map_err(|error| error.about("recording the confirmation"))?;
        }
        Ok(unconfirmed)
    }

    fn everything(&self) -> Confirmed {
        Confirmed {
            version: FORMAT_VERSION,
            roots: self.roots().map(Folder::url).collect(),
            catalog: self.catalog_address.clone(),
        }
    }

    fn confirmation_key(&self) -> String {
        self.state.folder.key(RECORD_NAME)
    }
}
