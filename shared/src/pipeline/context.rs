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
use crate::error::{Error, Result};
use crate::host::{Deadline, Host, Time};

use super::confirmation::Confirmation;
use super::rules_file::RulesFile;
use crate::estate::{Estate, Survey};
use crate::settings::{Layers, Readings, Rules};
use crate::storage::{Folder, StoreId, normalize};
use crate::table::{Snapshot, Table, TableId};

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
    /// Its roots, of which there is at least one, its catalog and its settings. Nothing outside the roots is touched.
    /// The rules are not in it, since they are read afresh for each piece of work.
    pub(crate) estate: Estate,
    pub(super) catalog_address: Option<String>,
    pub(super) confirmation: Confirmation,
    pub(crate) state: State,
    pub(crate) rules_file: RulesFile,
    pub(crate) queues: Arc<dyn Queues>,
    pub(crate) metrics: Option<Box<dyn Metrics>>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) mode: Mode,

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
            rules_file: RulesFile::in_state(&state),
            state: State::new(state, data.store.id().clone()),
            estate: Estate::confined_to(data, host.clone()),
            catalog_address: None,
            confirmation: Confirmation::default(),
            queues,
            metrics: None,
            host,
            mode,

            memory: None,
            barren_for: UNTIL_AFTER_THE_NEXT_NIGHT,
            warm_snapshots: Mutex::default(),
        }
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Folder> {
        self.estate.roots.iter()
    }

    pub(crate) fn first_root(&self) -> &Folder {
        &self.estate.roots[0]
    }

    pub(super) async fn rules(&self) -> Result<Rules> {
        self.rules_file.load_to_obey(true).await
    }

    /// How the rules see a table.
    pub(super) fn readings<'a>(&self, table: &'a Table) -> Readings<'a> {
        self.estate.readings(&table.root, &table.root)
    }

    pub(super) fn layers_for(&self, table: &Table, rules: &Rules) -> Layers {
        Layers {
            rule: rules.settings_for(&self.readings(table)),
            ..self.estate.layers.clone()
        }
    }

    pub(super) fn includes(&self, table: &Table, rules: &Rules) -> bool {
        rules.includes(&self.readings(table))
    }

    /// The survey of the estate for work that was asked for at `since`.
    pub(super) fn survey(&self, rules: &Rules, since: Time, deadline: Deadline) -> Survey {
        let estate = self.estate.clone().with_rules(rules.clone());
        let state = self.state.clone();
        Survey::kept_in(&self.state.folder, estate, since, deadline)
            .cached_in(move |table| state.cache(table))
    }

    /// The table at `key` of `store`, which must lie in one of the roots.
    pub(super) fn table_at(&self, store: &StoreId, key: &str) -> Result<Table> {
        let is_plain = normalize(key) == key.trim_matches('/');
        for root in self.roots().filter(|root| root.store.id() == store) {
            let folder = Folder::new(root.store.clone(), key);
            if is_plain && root.holds(&folder) {
                return Ok(self.estate.tables_under(root).open(&folder.prefix));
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
