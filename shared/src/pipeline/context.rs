//! What the handlers share: where the tables are, what may be done to them, and where state and messages go.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::barren::UNTIL_AFTER_THE_NEXT_NIGHT;
use super::job::Task;
use super::queue::Queues;
use super::state::State;
use super::telemetry::Metrics;
use crate::budget::Memory;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::{Directory, catalog};
use crate::host::Host;
use crate::limits;
use crate::settings::{Layers, Place, Rules};
use crate::storage::{Folder, Store, StoreId, normalize};
use crate::table::{Catalog, Snapshot, Table, TableId};

pub const RULES_NAME: &str = "rules.toml";

/// How much the pipeline may do. What it may not do, it reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Observe,
    Compact,
    CompactAndVacuum,
}

impl Mode {
    pub(super) fn allows(self, task: Task) -> bool {
        match task {
            Task::Compact => self != Self::Observe,
            Task::Vacuum => self == Self::CompactAndVacuum,
        }
    }
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "observe" => Ok(Self::Observe),
            "compact" => Ok(Self::Compact),
            "compact-and-vacuum" => Ok(Self::CompactAndVacuum),
            _ => Err(Error::usage(format!("\"{text}\" is not a mode"))
                .with_remedy("expected observe, compact or compact-and-vacuum")),
        }
    }
}

/// A snapshot that a warm function keeps, so that its next job on the table reads only new commits.
pub struct WarmSnapshot {
    pub table: TableId,
    pub snapshot: Arc<dyn Snapshot>,
}

/// The handlers, with all that they need.
pub struct Pipeline {
    /// The first *root*: a folder whose tables are maintained. Nothing outside the roots is touched.
    pub(crate) data: Folder,
    pub(crate) more_roots: Vec<Folder>,
    /// The catalog whose tables are maintained too, if there is one.
    pub(crate) directory: Option<Arc<Directory>>,
    pub(crate) state: State,
    /// The store and the key of the rules file, which may be absent.
    pub(crate) rules_store: Arc<dyn Store>,
    pub(crate) rules_key: String,
    pub(crate) queues: Arc<dyn Queues>,
    pub(crate) metrics: Option<Box<dyn Metrics>>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) mode: Mode,
    pub(crate) layers: Layers,
    pub(crate) memory: Option<Memory>,
    /// How long the sweep passes over a large folder that held no table.
    pub(crate) barren_for: Duration,
    /// The most recently used first.
    pub(super) warm_snapshots: Mutex<Vec<WarmSnapshot>>,
}

impl Pipeline {
    pub(crate) fn new(
        data: Folder,
        state: Folder,
        queues: Arc<dyn Queues>,
        host: Arc<dyn Host>,
        mode: Mode,
    ) -> Self {
        Self {
            more_roots: Vec::new(),
            directory: None,
            rules_store: state.store.clone(),
            rules_key: state.key(RULES_NAME),
            state: State::new(state, data.store.id().clone()),
            data,
            queues,
            metrics: None,
            host,
            mode,
            layers: Layers::default(),
            memory: None,
            barren_for: UNTIL_AFTER_THE_NEXT_NIGHT,
            warm_snapshots: Mutex::default(),
        }
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Folder> {
        std::iter::once(&self.data).chain(&self.more_roots)
    }

    pub(super) fn catalog_of(&self, root: &Folder) -> Arc<dyn Catalog> {
        match &self.directory {
            Some(directory) => {
                directory.tables_under(root.clone(), root.prefix.clone(), self.host.clone())
            }
            None => catalog(root.clone(), root.prefix.clone(), self.host.clone()),
        }
    }

    pub(super) async fn rules(&self) -> Result<Rules> {
        let Some(file) = self
            .rules_store
            .get(&self.rules_key, limits::RULES_BYTES)
            .await?
        else {
            return Ok(Rules::default());
        };
        Rules::parse(&file.bytes).map_err(|error| {
            let error = error
                .with_kind(ErrorKind::Refused)
                .about(self.rules_store.url(&self.rules_key));
            error.with_remedy("no work is done until it is corrected")
        })
    }

    pub(super) fn layers_for(&self, table: &Table, rules: &Rules) -> Layers {
        Layers {
            rule: rules.settings_for(&Place::of(&table.root, &self.data)),
            ..self.layers.clone()
        }
    }

    pub(super) fn includes(&self, table: &Table, rules: &Rules) -> bool {
        rules.includes(&Place::of(&table.root, &self.data))
    }

    /// The table at `key` of `store`, which must lie in one of the roots.
    pub(super) fn table_at(&self, store: &StoreId, key: &str) -> Result<Table> {
        let is_plain = normalize(key) == key.trim_matches('/');
        for root in self.roots().filter(|root| root.store.id() == store) {
            let folder = Folder::new(root.store.clone(), key);
            if is_plain && root.holds(&folder) {
                return Ok(self.catalog_of(root).open(&folder.prefix));
            }
        }
        let named = if *store == StoreId::Local {
            key.into()
        } else {
            store.url(key)
        };
        let given: Vec<String> = self.roots().map(Folder::url).collect();
        let given = given.join(" and ");
        Err(Error::usage(format!(
            "{named} is refused: it is outside {given}, which is all that Dredger was given"
        )))
    }

    pub(super) fn table_named(&self, location: &str) -> Result<Table> {
        let (store, key) = StoreId::split_location(location);
        self.table_at(&store, key)
    }
}
