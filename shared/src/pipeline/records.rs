//! Each table's latest success and latest refusal, which `dredger status` shows.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::{Job, Reason};
use super::state::State;
use super::telemetry::label;
use crate::error::{Error, Result};
use crate::host::Time;
use crate::storage::PutMode;
use crate::table::{Table, TableId, partition_hash};

const FORMAT_VERSION: u32 = 1;
pub const SUCCESS: &str = "success";
pub const REFUSAL: &str = "refusal";

/// A table's latest success, or its latest refusal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(default, skip_serializing)]
    version: u32,
    pub at: Time,
    pub task: String,
    pub detail: String,
    /// Records of the first release lack it.
    #[serde(default, skip_serializing)]
    pub scope: Scope,
}

/// What a refusal is about, which decides what shows that it no longer holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// Something that happened once, or the flags of a manual job.
    #[default]
    Incident,
    /// Its task cannot be done on the table at all.
    Table,
    /// Its writers, beside which a commit is held.
    Writers,
    /// Something in these partitions, by their hashes.
    Partitions(Vec<u64>),
}

impl Scope {
    /// For an error that stopped the whole of `job`.
    pub fn of_refused(job: &Job) -> Self {
        if job.reason == Reason::Manual {
            Self::Incident
        } else {
            Self::Table
        }
    }

    /// For a failure of some part of `job`.
    pub fn of_part(job: &Job) -> Self {
        job.partitions
            .as_ref()
            .map_or(Self::Incident, |partitions| {
                Self::Partitions(partitions.iter().map(partition_hash).collect())
            })
    }

    /// Whether `job`, by ending without a failure, shows that the refusal no longer holds.
    fn is_disproved_by(&self, job: &Job) -> bool {
        match (self, &job.partitions) {
            (Self::Incident, _) => true,
            // A manual job may have got past it with settings of its own.
            (Self::Table | Self::Writers, _) => job.settings == Default::default(),
            (Self::Partitions(_), None) => job.conditions.is_empty(),
            (Self::Partitions(failed), Some(done)) => {
                done.iter().any(|it| failed.contains(&partition_hash(it)))
            }
        }
    }
}

impl State {
    /// A record is a convenience, so failing to write one fails nothing.
    async fn write_record(&self, key: &str, body: Value, mode: PutMode) {
        if let Err(error) = self.save(key, &body, mode).await {
            tracing::warn!(%error, "status not recorded");
        }
    }

    pub async fn record_success(&self, table: &Table, task: &str, detail: String) {
        let body = json!({"version": FORMAT_VERSION, "at": table.host.now(), "task": task, "detail": detail});
        let key = self.record_key(&table.id(), SUCCESS);
        self.write_record(&key, body, PutMode::Overwrite).await;
    }

    pub async fn record_refusal(&self, table: &Table, task: &str, error: &Error, scope: Scope) {
        let body = json!({
            "version": FORMAT_VERSION,
            "at": table.host.now(),
            "task": task,
            "detail": error.to_string(),
            "scope": scope,
        });
        let key = self.record_key(&table.id(), REFUSAL);
        self.write_record(&key, body, PutMode::Overwrite).await;
    }

    /// Clears the refusal if `job`, which has ended without a failure, shows that it no longer holds.
    pub async fn clear_refusal_after(&self, table: &Table, job: &Job, dry_run: bool) {
        let has_ended = |record: &Record| {
            // A dry run opens no file, so it cannot show that one has been mended.
            let is_proof = !dry_run || matches!(record.scope, Scope::Table | Scope::Writers);
            // A later hop does not meet the files that an earlier one failed on.
            let is_older = Some(record.at) < job.started;
            is_proof
                && is_older
                && record.task == label(job.task)
                && record.scope.is_disproved_by(job)
        };
        self.clear_refusal_if(table, has_ended).await;
    }

    /// The functions may not delete, so a refusal is cleared by a record that holds none.
    pub async fn clear_refusal_if(&self, table: &Table, has_ended: impl Fn(&Record) -> bool) {
        let key = self.record_key(&table.id(), REFUSAL);
        let Ok(stored) = self.load::<Record>(&key).await else {
            return;
        };
        if stored.value.as_ref().is_some_and(has_ended) {
            let body = json!({"version": FORMAT_VERSION, "cleared": table.host.now()});
            self.write_record(&key, body, stored.replacing).await;
        }
    }

    pub async fn last_record(&self, table: &TableId, name: &str) -> Result<Option<Record>> {
        let stored = self.load::<Record>(&self.record_key(table, name)).await?;
        Ok(stored
            .value
            .filter(|record| record.version == FORMAT_VERSION))
    }
}
