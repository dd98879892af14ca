//! A stack whose table has many small files in one partition.

use std::sync::Arc;
use std::time::Duration;

use dredger_base::{DAY, Time};
use dredger_ops::Options;
use dredger_pipeline::{Function, HistoryQuery, JobRecord, Message, Ticket};
use dredger_sim_world::{DAYS, Inner, iceberg_world, writer};
use dredger_table::Since;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::options_with;

pub const URL: &str = "s3://my-lake/tables/events";
/// A few of the writer's files fill an output.
pub const SMALL_TARGET: (&str, &str) = ("target-size", "1500");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Delta,
    Iceberg,
}

pub const FORMATS: [Format; 2] = [Format::Delta, Format::Iceberg];

pub struct Backlog {
    pub cloud: Cloud,
    pub format: Format,
}

/// The number of the share that a message asks a worker for.
pub fn share_in(message: &Message) -> Option<u64> {
    serde_json::from_str::<Value>(&message.body).unwrap()["duty"]["work"].as_u64()
}

impl Backlog {
    /// No automatic job starts unless `properties` lower `min-files`.
    pub async fn new(seed: u64, format: Format, files: usize, properties: Value) -> Self {
        let mut all = json!({
            "dredger.writers": "conditional", "dredger.minFiles": "1000", "dredger.coldAfter": "300d",
            "delta.deletedFileRetentionDuration": "interval 1 day", "delta.enableDeletionVectors": "true",
        });
        let more = properties.as_object().unwrap().clone();
        all.as_object_mut().unwrap().extend(more);
        let cloud = match format {
            Format::Delta => Cloud::new(seed, all),
            Format::Iceberg => Cloud::around(iceberg_world(seed, all)),
        };
        cloud.set_concurrency(16);
        cloud.lock().time_limit = Duration::from_secs(900);
        cloud.lock().has_iceberg_tables = format == Format::Iceberg;
        let backlog = Self { cloud, format };
        // This finds the table in its catalog.
        backlog.cloud.sweep().await;
        (0..files).for_each(|_| backlog.append());
        backlog
    }

    pub fn append(&self) {
        let mut inner = self.cloud.world.lock();
        match self.format {
            Format::Delta => drop(inner.append(DAYS[0])),
            Format::Iceberg => writer::append(&mut inner, writer::DAYS[0]),
        }
    }

    pub fn write_anything(&self) {
        let mut inner = self.cloud.world.lock();
        match self.format {
            Format::Delta => {
                let actions = inner.anything();
                inner.commit(&actions);
            }
            Format::Iceberg => writer::anything(&mut inner),
        }
    }

    pub async fn enqueue(&self, workers: usize, settings: &[(&str, &str)]) -> Ticket {
        let options = options_with(|options: &mut Options| {
            options.workers = Some(workers);
            for (name, value) in settings {
                options.settings.set(name, value).unwrap();
            }
        });
        let console = self.cloud.console();
        let tickets = console.enqueue(&[Function::Compact], URL, &options).await;
        tickets.unwrap().remove(0)
    }

    /// Waits until a request has been made whose description contains `text`.
    pub async fn until(&self, text: &str) {
        for _ in 0..100_000 {
            if self.cloud.world.lock().count(text) > 0 {
                return;
            }
            sleep(Duration::from_millis(10)).await;
        }
        unreachable!("{text} never came");
    }

    /// Oldest first.
    pub async fn jobs(&self) -> Vec<JobRecord> {
        let query = HistoryQuery {
            table: None,
            job: None,
            since: Since::Ago(30 * DAY),
        };
        self.cloud.console().history(&query).await.unwrap().jobs
    }

    /// When the queues have drained.
    pub async fn only_job(&self) -> JobRecord {
        self.cloud.drain().await;
        let [job] = self.jobs().await.try_into().unwrap();
        job
    }

    pub fn our_commits(&self) -> Vec<Time> {
        let inner = self.cloud.world.lock();
        let ours = inner.model.versions.iter().filter(|it| it.is_ours);
        ours.map(|version| version.committed).collect()
    }

    pub fn live_files(&self) -> usize {
        let inner = self.cloud.world.lock();
        let files = inner.model.latest().files.values();
        let is_of_deletes = |entry: &&Arc<Value>| entry["data_file"]["content"].as_u64() > Some(0);
        files.filter(|entry| !is_of_deletes(entry)).count()
    }

    pub fn keys_with(&self, text: &str) -> Vec<String> {
        let inner = self.cloud.world.lock();
        inner
            .objects
            .keys()
            .filter(|key| key.contains(text))
            .cloned()
            .collect()
    }

    /// Before the next request whose description contains `text`.
    pub fn before(&self, text: &'static str, hook: impl FnOnce(&mut Inner) + Send + 'static) {
        self.cloud.world.lock().hooks.push((text, Box::new(hook)));
    }

    /// What the model has found, and what two nights' vacuums leave that nothing needs.
    pub async fn problems(&self) -> Vec<String> {
        for _ in 0..2 {
            sleep(2 * DAY).await;
            let vacuum = self.cloud.invoke(Function::Vacuum, json!({"table": URL}));
            vacuum.await.unwrap();
        }
        self.cloud.shut_down();
        let open_rounds = self.keys_with("round.json");
        let inner = self.cloud.world.lock();
        let mut problems = inner.model.violations.clone();
        let left = inner.model.unneeded(&inner.objects, inner.now(), DAY);
        problems.extend(left.iter().map(|key| format!("{key} was never collected")));
        problems.extend(
            open_rounds
                .iter()
                .map(|key| format!("{key} was never closed")),
        );
        problems
    }

    pub async fn assert_sound(&self) {
        assert_eq!(self.problems().await, [""; 0], "{:?}", self.format);
    }
}
