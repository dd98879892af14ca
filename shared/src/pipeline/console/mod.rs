//! A pipeline as its operator reaches it from the command line: a deployed stack, or the state of a `watch`.

mod jobs;

mod status;
mod verdict;

use std::path::Path;
use std::sync::Arc;

pub use self::jobs::{HistoryQuery, Ticket};

pub use self::status::{Status, TableStatus};
use super::context::{Mode, Pipeline};
use super::watch_state::{Inbox, WatchRecord, local_folder};
use crate::error::{Error, ErrorKind, Result};
use crate::host::SystemHost;

use super::rules_file::RulesFile;
use crate::estate::Estate;
use crate::storage::{Folder, split_typed_url};
use crate::table::Table;

/// Reads a pipeline's state, and hands it jobs.
pub struct Console {
    pub(super) pipeline: Pipeline,
    /// `None` if the stack does not say.
    pub(super) mode: Option<Mode>,
    /// A stack of the first release keeps none.
    pub(super) keeps_history: bool,
    /// Why nothing is being counted or compacted, if the `watch` is not running.
    pub(super) why_stopped: Option<String>,
}

impl Console {
    /// For the `watch` that was given `--state` with this folder.
    pub async fn of_watch(folder: &Path) -> Result<Self> {
        let state = local_folder(folder)?;
        let Some(watch) = WatchRecord::load(&state).await? else {
            return Err(
                Error::refused("no watch of this release has kept its state here")
                    .with_remedy("check the path, or run dredger watch with this --state")
                    .about(folder.display()),
            );
        };
        let data = Folder::open(&watch.root).await?;
        let inbox = Arc::new(Inbox(state.clone()));
        let mut pipeline = Pipeline::new(data, state, inbox, Arc::new(SystemHost), watch.mode);
        pipeline.estate.layers = watch.layers.clone();
        if let Some(path) = &watch.rules {
            pipeline.read_rules_from(path)?;
        }
        if let Some(address) = &watch.catalog {
            pipeline.use_catalog(address)?;
        }
        Ok(Self {
            mode: Some(watch.mode),
            keeps_history: true,
            why_stopped: watch.why_stopped(pipeline.host.now()),
            pipeline,
        })
    }

    /// Its roots, its catalog and the settings that it was started with.
    pub fn estate(&self) -> Estate {
        self.pipeline.estate.clone()
    }

    pub fn rules_file(&self) -> RulesFile {
        self.pipeline.rules_file.clone()
    }

    /// Lets the mode apply to the roots and the catalog that were added to the stack, and names them.
    pub async fn confirm(&self) -> Result<Vec<String>> {
        self.pipeline.confirm().await
    }

    /// The table that a user means by `location`, which must be one of the pipeline's. It need not exist.
    async fn table_at(&self, location: &str) -> Result<Table> {
        let url = if let Some((store, key)) = split_typed_url(location)? {
            store.url(&key)
        } else {
            let folder = Folder::open(location).await;
            folder.or_else(|_| local_folder(Path::new(location)))?.url()
        };
        self.pipeline.recall_catalog_tables().await?;
        let table = self.pipeline.table_named(&url);
        table.map_err(|error| error.with_kind(ErrorKind::Refused))
    }
}
