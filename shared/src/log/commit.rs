//! Committing rewritten files: put-if-absent, rebased over whatever others committed first.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::actions::{Action, Add, CommitInfo, Domain, ENGINE, num_records};
use super::listing::{commit_name, commit_version};
use super::{Features, Prepared, Snapshot, Table, refuse_dynamodb_log_store};
use crate::error::{Error, Result};
use crate::host::Deadline;
use crate::settings::{Properties, Settings};
use crate::storage::{Meta, Put, PutMode};

const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
const MAX_RACES: usize = 200;
const MAX_FAILURES: u32 = 4;

/// Files that hold the same rows as others. A swap is committed whole or not at all.
#[derive(Clone, Debug)]
pub struct Swap {
    pub removes: Vec<Add>,
    pub adds: Vec<Add>,
}

/// The `operationParameters` of an OPTIMIZE.
pub type Operation = BTreeMap<&'static str, String>;

/// What became of the swaps. After an error instead, nobody knows, and their files must stay.
#[derive(Debug)]
pub struct Landing {
    pub version: Option<u64>,
    /// For each swap, whether it is in the commit. The others never will be.
    pub landed: Vec<bool>,
}

/// Commits on behalf of one plan, remembering what has happened to the table since it was made.
pub struct Committer {
    table: Table,
    settings: Settings,
    snapshot: Snapshot,
    planned: Features,
    planned_properties: Properties,
    /// Paths that later commits removed or added again.
    touched: HashSet<u128>,
    is_plan_void: bool,
}

impl Committer {
    pub fn new(table: Table, prepared: Prepared) -> Self {
        let Prepared { snapshot, features: planned, settings } = prepared;
        let planned_properties = snapshot.state.metadata.configuration.clone();
        Self { table, settings, snapshot, planned, planned_properties, touched: HashSet::new(), is_plan_void: false }
    }

    /// Whether the schema, the protocol or the properties have changed, so that the work must be planned again.
    pub fn is_plan_void(&self) -> bool {
        self.is_plan_void
    }

    /// Fails unless the store will refuse a commit whose version is taken.
    pub async fn check_store(&self) -> Result<()> {
        // Named like our outputs, which a function may write and delete, and which vacuum collects.
        let scratch_key = self.table.root.key(&format!("dredger-{}.probe.parquet", self.table.host.new_id()));
        self.table.store().prove_exclusive_create(&scratch_key, &self.snapshot.encryption).await
    }

    pub async fn commit(&mut self, swaps: &[&Swap], operation: &Operation, deadline: Deadline) -> Result<Landing> {
        refuse_dynamodb_log_store(&self.table, &self.settings).await?;
        let txn_id = self.table.host.new_id().to_string();
        let (mut landed, mut failures) = (Vec::new(), 0);
        let mut last_error =
            Error::transient("other writers kept committing first; try again when the table is calmer");
        for _ in 0..MAX_RACES {
            // A PUT that failed or lost may have landed all the same. Only the log can say.
            let attempt = match self.catch_up(&txn_id).await {
                Ok(Some(version)) => return Ok(Landing { version: Some(version), landed }),
                Ok(None) => {
                    landed = swaps.iter().map(|swap| self.is_valid(swap)).collect();
                    let valid: Vec<&Swap> =
                        swaps.iter().zip(&landed).filter_map(|(swap, ok)| ok.then_some(*swap)).collect();
                    if valid.is_empty() {
                        return Ok(Landing { version: None, landed });
                    }
                    // If the reply stalls, time must be left to see in the log whether the commit landed.
                    deadline
                        .holding_back(0.4, Duration::from_secs(10))
                        .bound(self.put(&valid, operation, &txn_id))
                        .await
                }
                Err(error) => Err(error),
            };
            match attempt {
                Ok(Put::Written) => return Ok(Landing { version: Some(self.snapshot.version + 1), landed }),
                Ok(Put::Lost) => {}
                Err(error) if error.is_permanent() || failures == MAX_FAILURES => return Err(error),
                Err(error) => {
                    (last_error, failures) = (error, failures + 1);
                    tokio::time::sleep(Duration::from_millis(50) * failures).await;
                }
            }
        }
        Err(last_error)
    }

    /// Reads the new commits, and returns the version of ours if it is among them.
    async fn catch_up(&mut self, txn_id: &str) -> Result<Option<u64>> {
        loop {
            let (mut ours, table, touched) = (None, &self.table, &mut self.touched);
            let observe = |commit: &Meta, action: &Action| match action {
                Action::Add(add) => drop(touched.insert(table.file_alias(&add.path, None))),
                Action::Remove(remove) => drop(touched.insert(table.file_alias(&remove.path, None))),
                Action::CommitInfo(info) if info.text("txnId") == txn_id => ours = commit_version(&commit.key),
                _ => {}
            };
            self.snapshot.update(&self.table, observe).await?;
            // Compared after parsing, so that an identity column's moving watermark is no change.
            let state = &self.snapshot.state;
            self.is_plan_void |= state.metadata.configuration != self.planned_properties
                || !Features::of(state).is_ok_and(|features| features == self.planned);
            if ours.is_some() || !self.snapshot.is_settling(&self.table, &self.settings) {
                return Ok(ours);
            }
            // The wait is long enough for the table to be replaced, so look again after it.
            self.snapshot.settle(&self.table, &self.settings).await?;
        }
    }

    fn is_valid(&self, swap: &Swap) -> bool {
        !self.is_plan_void
            && swap.removes.iter().all(|input| !self.touched.contains(&self.table.file_alias(&input.path, None)))
    }

    async fn put(&self, swaps: &[&Swap], operation: &Operation, txn_id: &str) -> Result<Put> {
        let version = self.snapshot.version + 1;
        let now = self.table.host.now().timestamp_millis();
        let mut adds: Vec<Add> = swaps.iter().flat_map(|swap| swap.adds.clone()).collect();
        let watermark = self.assign_row_ids(&mut adds, version)?;
        let actions = [Action::CommitInfo(self.commit_info(swaps, operation, txn_id, now))]
            .into_iter()
            .chain(watermark.map(Action::DomainMetadata))
            .chain(swaps.iter().flat_map(|swap| &swap.removes).map(|input| Action::Remove(input.removal(now))))
            .chain(adds.into_iter().map(Action::Add));
        let mut body = Vec::new();
        for action in actions {
            serde_json::to_writer(&mut body, &action)?;
            body.push(b'\n');
        }
        let key = self.table.log_key(&commit_name(version));
        self.table.store().write(&key, body.into(), PutMode::Create, &self.snapshot.encryption).await
    }

    fn assign_row_ids(&self, adds: &mut [Add], version: u64) -> Result<Option<Domain>> {
        if !self.planned.assigns_row_ids {
            return Ok(None);
        }
        let unreadable = || Error::damaged("the row id watermark in its log is invalid; repair or restore the log");
        let mut watermark = match self.snapshot.state.domains.get(ROW_TRACKING_DOMAIN) {
            Some(domain) => {
                serde_json::from_str::<Value>(domain)?["rowIdHighWaterMark"].as_i64().ok_or_else(unreadable)?
            }
            None => -1,
        };
        for add in adds {
            let next = num_records(add.stats.as_deref()).and_then(|rows| watermark.checked_add_unsigned(rows));
            (add.base_row_id, add.default_row_commit_version) = (watermark.checked_add(1), Some(version as i64));
            watermark = next.ok_or_else(unreadable)?;
        }
        let configuration = json!({"rowIdHighWaterMark": watermark}).to_string();
        Ok(Some(Domain { domain: ROW_TRACKING_DOMAIN.into(), configuration, removed: false }))
    }

    fn commit_info(&self, swaps: &[&Swap], operation: &Operation, txn_id: &str, now: i64) -> CommitInfo {
        let mut info = json!({
            "timestamp": now,
            "operation": "OPTIMIZE",
            "operationParameters": operation,
            "operationMetrics": metrics(swaps),
            "readVersion": self.snapshot.version,
            "isolationLevel": "SnapshotIsolation",
            "isBlindAppend": false,
            "engineInfo": ENGINE,
            "txnId": txn_id,
        });
        if self.planned.has_commit_timestamps {
            let previous = self.snapshot.head_info.in_commit_timestamp();
            let previous = previous.unwrap_or(self.snapshot.head.modified.timestamp_millis());
            info["inCommitTimestamp"] = now.max(previous.saturating_add(1)).into();
        }
        if self.planned.row_tracking_columns.is_some() {
            info["tags"] = json!({"delta.rowTracking.preserved": "true"});
        }
        CommitInfo(info)
    }
}

/// Spark's DESCRIBE HISTORY wants every value as a string.
fn metrics(swaps: &[&Swap]) -> BTreeMap<&'static str, String> {
    let removed = || swaps.iter().flat_map(|swap| &swap.removes);
    let mut sizes: Vec<u64> = swaps.iter().flat_map(|swap| &swap.adds).map(|add| add.size).collect();
    sizes.sort_unstable();
    let quartile = |quarters: usize| sizes.get(sizes.len().saturating_sub(1) * quarters / 4).copied().unwrap_or(0);
    let metrics = [
        ("numAddedFiles", sizes.len() as u64),
        ("numAddedBytes", sizes.iter().sum()),
        ("numRemovedFiles", removed().count() as u64),
        ("numRemovedBytes", removed().map(|file| file.size).sum()),
        ("numDeletionVectorsRemoved", removed().filter(|file| file.deletion_vector.is_some()).count() as u64),
        ("minFileSize", quartile(0)),
        ("p25FileSize", quartile(1)),
        ("p50FileSize", quartile(2)),
        ("p75FileSize", quartile(3)),
        ("maxFileSize", quartile(4)),
    ];
    metrics.into_iter().map(|(name, value)| (name, value.to_string())).collect()
}
