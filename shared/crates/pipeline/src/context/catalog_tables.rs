//! Which folders are tables of the pipeline's catalog. The sweep asks the catalog, and saves the answer for the others.

use std::sync::Arc;

use dredger_base::{Error, Result, Topic};
use dredger_estate::{CatalogListing, Directory, KnownTables, table_announced_by};
use dredger_store::{Document, Versioned};
use dredger_table::OpenTable;
use serde::{Deserialize, Serialize};

use super::pipeline::Pipeline;
use crate::messages::Notice;

pub const LIST_KEY: &str = "catalog/tables.json";

#[derive(Serialize, Deserialize)]
struct SavedList {
    tables: KnownTables,
}

impl Versioned for SavedList {
    const VERSION: u32 = 1;
}

/// A job cannot name a catalog, as a command can, so its table must be in the pipeline's list. `None` for other errors.
pub fn explain_if_unlisted(error: &Error, table: &OpenTable) -> Option<Error> {
    if error.topic() != Some(Topic::NeedsCatalog) {
        return None;
    }
    let cause = "it is a table that needs a catalog, and the pipeline has not found it in one";
    let remedy = "name that catalog in the stack's Catalog parameter or with watch --catalog, \
                  then wait for the table's next commit or the next sweep";
    let unlisted = Error::not_a_table(cause).with_remedy(remedy);
    Some(unlisted.about(table.url()))
}

impl Pipeline {
    /// Call it once the roots are known.
    pub fn use_catalog(&mut self, address: &str) -> Result<()> {
        self.estate.directory = Some(Arc::new(Directory::for_a_pipeline(address, self.roots())?));
        self.catalog_address = Some(address.trim().trim_end_matches('/').into());
        Ok(())
    }

    /// A list that is unreadable, or of a later version, counts as empty until the catalog is asked again.
    pub(crate) async fn recall_catalog_tables(&self) -> Result<()> {
        let Some(directory) = &self.estate.directory else {
            return Ok(());
        };
        let document = Document::<SavedList>::at(&self.state.folder, LIST_KEY);
        let saved = document.load().await?.found();
        *directory.known() = saved.map(|list| list.tables).unwrap_or_default();
        Ok(())
    }

    /// Asks the catalog where each of its tables is.
    pub(crate) async fn list_catalog_tables(&self) -> Result<()> {
        self.update_catalog_tables(&KnownTables::new()).await
    }

    /// Asks the catalog for new tables, if one of `notices` announces a commit to a folder that is not known as one.
    pub async fn learn_of_tables_in<'a>(
        &self,
        notices: impl Iterator<Item = &'a Notice>,
    ) -> Result<()> {
        let Some(directory) = &self.estate.directory else {
            return Ok(());
        };
        let announced = |notice: &Notice| match notice {
            Notice::Object { store, key, .. } => {
                Some(store.url(table_announced_by(key)?.trim_end_matches('/')))
            }
            Notice::Wake { .. } => None,
        };
        let urls: Vec<String> = notices.filter_map(announced).collect();
        self.recall_catalog_tables().await?;
        let known = directory.known().clone();
        if urls.iter().all(|url| known.contains_key(url)) {
            return Ok(());
        }
        // The other tables of the batch can be counted all the same, and the sweep will ask again.
        if let Err(error) = self.update_catalog_tables(&known).await {
            self.log_problem("count", None, &error);
        }
        Ok(())
    }

    async fn update_catalog_tables(&self, trusted: &KnownTables) -> Result<()> {
        let Some(directory) = &self.estate.directory else {
            return Ok(());
        };
        // Without a record of that, a saved list would pass for a confirmation of the catalog.
        self.confirmed().await?;
        let CatalogListing { tables, problems } = directory
            .list(&self.estate.roots, trusted)
            .await
            .map_err(|error| error.about("listing the catalog"))?;
        for problem in &problems {
            self.log_problem("sweep", None, problem);
        }
        if tables == *directory.known() {
            return Ok(());
        }
        let list = SavedList { tables };
        let document = Document::at(&self.state.folder, LIST_KEY);
        document.overwrite(&list).await?;
        *directory.known() = list.tables;
        Ok(())
    }
}
