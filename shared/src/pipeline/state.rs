//! The state bucket: ledgers, the latest success and refusal of each table, and the journal of deleted keys.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::job::Reason;
use super::ledger::{self, Ledger};
use crate::compact::Partition;
use crate::error::{Error, Result};
use crate::host::Time;
use crate::limits;
use crate::log::Table;
use crate::storage::{Folder, Listing, Put, PutMode};

const STATUS_FORMAT_VERSION: u32 = 1;
pub const MAX_SAVE_ATTEMPTS: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing)]
    version: u32,
    pub at: Time,
    pub task: String,
    pub detail: String,
}

#[derive(Clone)]
pub struct State(pub Folder);

impl State {
    fn ledger_key(&self, prefix: &str) -> String {
        self.0.key(&format!("ledgers/{prefix}ledger.json"))
    }

    pub fn record_key(&self, prefix: &str, name: &str) -> String {
        self.0.key(&format!("status/{prefix}{name}.json"))
    }

    pub fn journal(&self, table: &Table) -> Folder {
        Folder { prefix: self.0.key(&format!("deleted/{}", table.root.prefix)), ..self.0.clone() }
    }

    pub fn digests(&self, table: &Table) -> Folder {
        Folder { prefix: self.0.key(&format!("log-cache/{}", table.root.prefix)), ..self.0.clone() }
    }

    pub async fn save(&self, key: &str, value: &(impl Serialize + Sync), mode: PutMode) -> Result<Put> {
        self.0.store.put(key, serde_json::to_vec(value)?.into(), mode).await
    }

    /// What is stored, unless it is absent or unreadable, and how to replace it.
    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<(Option<T>, PutMode)> {
        match self.0.store.get(key, limits::LEDGER_BYTES).await {
            Ok(Some(object)) => Ok((serde_json::from_slice(&object.bytes).ok(), PutMode::Replace(object.etag))),
            Ok(None) => Ok((None, PutMode::Create)),
            Err(error) if error.is_permanent() => Ok((None, PutMode::Overwrite)),
            Err(error) => Err(error),
        }
    }

    pub async fn ledger_at(&self, prefix: &str) -> Result<(Option<Ledger>, PutMode)> {
        let (ledger, mode) = self.load::<Ledger>(&self.ledger_key(prefix)).await?;
        Ok((ledger.filter(|ledger| ledger.version == ledger::FORMAT_VERSION && ledger.commit <= i64::MAX as u64), mode))
    }

    pub async fn load_ledger(&self, table: &Table) -> Result<(Option<Ledger>, PutMode)> {
        self.ledger_at(&table.root.prefix).await
    }

    pub async fn save_ledger(&self, table: &Table, ledger: &Ledger, mode: PutMode) -> Result<Put> {
        let bytes = serde_json::to_vec(ledger)?;
        limits::check("its ledger", bytes.len() as u64, limits::LEDGER_BYTES)
            .map_err(|error| error.with_remedy("run dredger compact on it, or give it fewer partitions"))?;
        self.0.store.put(&self.ledger_key(&table.root.prefix), bytes.into(), mode).await
    }

    /// Stops further jobs for partitions in which one, planned at `version`, found nothing that it could do.
    pub async fn mark_exhausted(
        &self,
        table: &Table,
        partitions: &[Partition],
        reason: Reason,
        version: Option<u64>,
    ) -> Result<()> {
        let mark = |ledger: &mut Ledger| {
            for partition in partitions {
                let record = ledger.partitions.get_mut(partition);
                if let Some(record) = record.filter(|record| version.is_none_or(|version| record.changed_in <= version))
                {
                    record.exhausted = record.exhausted.max(Some(reason));
                }
            }
        };
        self.amend_ledger(table, mark).await
    }

    /// Changes the table's ledger, if it has one.
    pub async fn amend_ledger(&self, table: &Table, change: impl Fn(&mut Ledger) + Send) -> Result<()> {
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let (Some(mut ledger), mode) = self.load_ledger(table).await? else { break };
            change(&mut ledger);
            if self.save_ledger(table, &ledger, mode).await? == Put::Written {
                break;
            }
        }
        Ok(())
    }

    /// A record is a convenience, so failing to write one fails nothing.
    async fn record(&self, table: &Table, name: &str, task: &str, detail: String) {
        let at = table.host.now();
        let body = serde_json::json!({"version": STATUS_FORMAT_VERSION, "at": at, "task": task, "detail": detail});
        let key = self.record_key(&table.root.prefix, name);
        if let Err(error) = self.0.store.put(&key, body.to_string().into(), PutMode::Overwrite).await {
            tracing::warn!(%error, "status not recorded");
        }
    }

    pub async fn record_success(&self, table: &Table, task: &str, detail: String) {
        self.record(table, "success", task, detail).await;
    }

    pub async fn record_refusal(&self, table: &Table, task: &str, error: &Error) {
        self.record(table, "refusal", task, error.to_string()).await;
    }

    pub async fn last_record(&self, prefix: &str, name: &str) -> Result<Option<Record>> {
        let (record, _) = self.load::<Record>(&self.record_key(prefix, name)).await?;
        Ok(record.filter(|record| record.version == STATUS_FORMAT_VERSION))
    }

    /// The prefix of every table that has a ledger or a record.
    pub async fn tables(&self) -> Result<Vec<String>> {
        let mut prefixes = Vec::new();
        for folder in ["ledgers/", "status/"].map(|folder| self.0.key(folder)) {
            let files = self.0.store.list_all(Listing::everything(&folder)).await?.objects;
            let table_of = |key: &str| key[folder.len()..].trim_end_matches(|c| c != '/').to_owned();
            prefixes.extend(files.iter().map(|file| table_of(&file.key)));
        }
        prefixes.sort_unstable();
        prefixes.dedup();
        Ok(prefixes)
    }
}
