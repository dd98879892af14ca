//! The four handlers, and the ledgers, jobs and queues between them. Lambda, `dredger watch` and the simulation
//! all run these.

mod barren;
mod count;
mod events;
mod job;
mod ledger;
mod observe;
mod overwrites;
mod queue;
mod review;
mod schedule;
mod stack;
mod state;
mod sweep;
mod watch;
mod work;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Mutex;

#[cfg(not(test))]
use self::queue::Queues;
pub use self::stack::{Stack, TableStatus};
use self::state::State;
pub use self::watch::{WatchOptions, Watcher};
#[cfg(test)]
pub use self::{ledger::Ledger, queue::Message, queue::Queues};
use crate::error::{Error, Result};
use crate::host::{Deadline, Host};
use crate::limits;
use crate::log::{Snapshot, Table, normalize};
use crate::settings::{Layers, Overrides, Place, Rules};
use crate::storage::{Folder, split_s3_url};

/// One of the four handlers, and the queue that feeds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Count,
    Sweep,
    Compact,
    Vacuum,
}

/// How much the pipeline may do. What it may not do, it reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Observe,
    Compact,
    CompactAndVacuum,
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "observe" => Ok(Self::Observe),
            "compact" => Ok(Self::Compact),
            "compact-and-vacuum" => Ok(Self::CompactAndVacuum),
            _ => {
                Err(Error::usage(format!("\"{text}\" is not a mode; expected observe, compact or compact-and-vacuum")))
            }
        }
    }
}

pub struct Pipeline {
    /// Nothing outside this folder is touched.
    pub(crate) data: Folder,
    pub(crate) state: State,
    /// The folder and name of the rules file, which may be absent.
    pub(crate) rules_file: (Folder, String),
    pub(crate) queues: Arc<dyn Queues>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) mode: Mode,
    pub(crate) layers: Layers,
    pub(crate) memory: u64,
    /// How long the sweep passes over a large folder that held no table.
    pub(crate) barren_for: Duration,
    /// The stack's name, where CloudWatch reads the metrics.
    pub(crate) metrics: Option<String>,
    /// The latest tables compacted, by prefix, so that a warm function reads only new commits.
    snapshots: Mutex<Vec<(String, Snapshot)>>,
}

impl Pipeline {
    pub(crate) fn new(data: Folder, state: Folder, queues: Arc<dyn Queues>, host: Arc<dyn Host>, mode: Mode) -> Self {
        Self {
            data,
            rules_file: (state.clone(), "rules.toml".into()),
            state: State(state),
            queues,
            host,
            mode,
            layers: Layers::default(),
            memory: crate::compact::DEFAULT_MEMORY,
            metrics: None,
            barren_for: barren::UNTIL_AFTER_THE_NEXT_NIGHT,
            snapshots: Mutex::default(),
        }
    }

    /// Handles one invocation, and returns its reply within `time_limit`.
    pub async fn handle(&self, function: Function, event: Value, time_limit: Duration) -> Result<Value> {
        let deadline = Deadline::after(Some(time_limit)).holding_back(0.1, Duration::from_secs(5));
        match function {
            Function::Count => self.count(event, deadline).await,
            _ => self.work(function, event, deadline).await,
        }
    }

    async fn rules(&self) -> Result<Rules> {
        let (folder, name) = &self.rules_file;
        let object = folder.store.get(&folder.key(name), limits::RULES_BYTES).await?;
        let rules = object.map_or(Ok(Rules::default()), |object| Rules::parse(&object.bytes));
        rules.map_err(|error| {
            Error::refused(error)
                .about(folder.store.url(&folder.key(name)))
                .with_remedy("no work is done until it is corrected")
        })
    }

    fn layers_for(&self, table: &Table, rules: &Rules) -> Layers {
        Layers { rule: rules.settings_for(&Place::of(&table.root, &self.data)), ..self.layers.clone() }
    }

    fn includes(&self, table: &Table, rules: &Rules) -> bool {
        rules.includes(&Place::of(&table.root, &self.data))
    }

    /// The table at `key` of `bucket`, which must lie in the pipeline's own folder.
    fn table_at(&self, bucket: Option<&str>, key: &str) -> Result<Table> {
        let root = Folder::new(self.data.store.clone(), key);
        let is_plain = normalize(key) == key.trim_matches('/');
        if bucket != self.data.store.bucket() || !is_plain || !root.prefix.starts_with(&self.data.prefix) {
            let named = bucket.map_or_else(|| key.into(), |bucket| format!("s3://{bucket}/{key}"));
            return Err(Error::usage(format!(
                "{named} is refused: it is outside {}, which is all that Dredger was given",
                self.data.url()
            )));
        }
        Ok(Table { root, scope: self.data.prefix.clone(), host: self.host.clone(), digests: None })
    }

    fn table_named(&self, url: &str) -> Result<Table> {
        let (bucket, key) = split_s3_url(url).map_or((None, url), |(bucket, key)| (Some(bucket), key));
        self.table_at(bucket, key)
    }
}

/// Settings that a job carries win over all others.
fn with_flags(layers: Layers, flags: &Overrides) -> Layers {
    if *flags == Overrides::default() { layers } else { Layers { flags: flags.clone(), ..layers } }
}
