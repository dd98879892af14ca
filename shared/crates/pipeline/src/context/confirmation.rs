//! A root or a catalog that is added to a running stack is only observed until its operator confirms it.
//!
//! The mode was chosen for the tables that the stack had then. Without this, naming a catalog would expire the history
//! of all its tables that same night.

use dredger_base::{Result, Warning, WarningCode};
use dredger_store::{Document, Folder, Put, Stored};
use dredger_table::Table;

use super::catalog_tables::LIST_KEY;
use super::pipeline::Pipeline;
use crate::mode::Mode;
use crate::state::Confirmed;

const RECORD_NAME: &str = "estate.json";

impl Pipeline {
    /// The mode as it applies to one table.
    pub(crate) async fn mode_for(&self, table: &Table) -> Result<Mode> {
        Ok(self.mode_under(&self.confirmed().await?, table))
    }

    pub(crate) fn mode_under(&self, confirmed: &Confirmed, table: &Table) -> Mode {
        let has_its_catalog =
            !table.profile.needs_catalog || confirmed.catalog == self.catalog_address;
        if confirmed.covers(&table.root) && has_its_catalog {
            self.mode
        } else {
            Mode::Observe
        }
    }

    /// The first function to ask makes the record.
    pub(crate) async fn confirmed(&self) -> Result<Confirmed> {
        if let Some(confirmed) = self.confirmation.complete.get() {
            return Ok(confirmed.clone());
        }
        let (mut confirmed, is_recorded) = self.read_confirmed().await?;
        if !is_recorded && self.confirmation_record().create(&confirmed).await? == Put::Lost {
            confirmed = self.read_confirmed().await?.0;
        }
        if self.unconfirmed(&confirmed).is_empty() {
            let _ = self.confirmation.complete.set(confirmed.clone());
        }
        Ok(confirmed)
    }

    /// Also says whether that is on record. A record that cannot be read confirms nothing.
    pub(crate) async fn read_confirmed(&self) -> Result<(Confirmed, bool)> {
        if !self.confirmation.is_needed {
            return Ok((self.everything(), true));
        }
        Ok(match self.confirmation_record().load().await? {
            Stored::Absent => (self.already_at_work_on().await?, false),
            stored => (stored.found().unwrap_or_default(), true),
        })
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
        if !state.store.has_object(&state.key(LIST_KEY)).await? {
            confirmed.catalog = None;
        }
        Ok(confirmed)
    }

    /// What the operator is told of each thing that is not confirmed.
    pub(crate) fn confirmation_warnings(&self, confirmed: &Confirmed) -> Vec<Warning> {
        let warning = |added| {
            let message = format!(
                "{added} was added to the running stack, so its tables are only observed until dredger confirm"
            );
            Warning::new(WarningCode::OnlyObserved, message)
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
    pub(crate) async fn confirm(&self) -> Result<Vec<String>> {
        let unconfirmed = self.unconfirmed(&self.read_confirmed().await?.0);
        if !unconfirmed.is_empty() {
            let saved = self
                .confirmation_record()
                .overwrite(&self.everything())
                .await;
            saved.map_err(|error| error.about("recording the confirmation"))?;
        }
        Ok(unconfirmed)
    }

    fn everything(&self) -> Confirmed {
        Confirmed {
            roots: self.roots().map(Folder::url).collect(),
            catalog: self.catalog_address.clone(),
        }
    }

    fn confirmation_record(&self) -> Document<Confirmed> {
        Document::at(&self.state.folder, RECORD_NAME)
    }
}
