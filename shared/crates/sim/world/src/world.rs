//! What a test controls: the objects, the clock, and the chance that something goes wrong.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use chrono::SubsecRound;
use dredger_base::{Host, Time, from_millis};
use dredger_store::{Claim, Meta, Put, PutMode, UnfinishedUpload};
use tokio::time::Instant;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Model, Objects};

/// Runs once, just before the first request whose description contains the text.
pub type Hook = (&'static str, Box<dyn FnOnce(&mut Inner) + Send>);

pub struct Inner {
    pub(crate) started: Instant,
    pub random: fastrand::Rng,
    /// Both buckets: data lies under `tables/` and state under `state/`.
    pub objects: Objects,
    pub uploads: Vec<UnfinishedUpload>,
    pub model: Model,
    /// The name under which the other writer commits.
    pub engine: &'static str,
    /// The chance that a request or a message goes wrong.
    pub fault_rate: f64,
    pub requests: Vec<String>,
    pub hooks: Vec<Hook>,
    pub undeletable: Option<String>,
    pub refuses_copies: bool,
    /// Whether it lists in any order, shows directories, and refuses most batches of deletes.
    pub is_unruly: bool,
    /// The lock table, by URL and file name.
    pub claims: BTreeMap<(String, String), Claim>,
    /// How far the clock of the machine that runs Dredger is ahead of the store's.
    pub clock_lead: Duration,
    /// The keys whose reads were already cut short. Each is cut only once.
    pub last_truncated: String,
}

impl Inner {
    pub fn now(&self) -> Time {
        from_millis(1_800_000_000_000) + self.started.elapsed()
    }

    pub fn goes_wrong(&mut self, weight: f64) -> bool {
        self.fault_rate > 0.0 && self.random.f64() < self.fault_rate * weight
    }

    pub fn write(&mut self, key: &str, bytes: impl Into<Bytes>) {
        self.plant(key, bytes);
        let now = self.now();
        self.model.check_write(key, &self.objects, now);
    }

    pub fn put(&mut self, key: &str, bytes: Bytes, mode: &PutMode) -> Put {
        let is_allowed = match mode {
            PutMode::Overwrite => true,
            PutMode::Create => !self.objects.contains_key(key),
            PutMode::Replace(etag) => self
                .objects
                .get(key)
                .is_some_and(|(_, meta)| meta.etag == *etag),
        };
        is_allowed
            .then(|| self.write(key, bytes))
            .map_or(Put::Lost, |()| Put::Written)
    }

    /// Writes without telling the model, which is quicker and takes any bytes.
    pub fn plant(&mut self, key: &str, bytes: impl Into<Bytes>) {
        let (bytes, modified) = (bytes.into(), self.now().trunc_subsecs(0));
        let etag = format!("{:x}", xxh3_64(&bytes));
        let meta = Meta {
            key: key.into(),
            size: bytes.len() as u64,
            modified,
            etag,
            storage_class: None,
        };
        self.objects.insert(key.into(), (bytes, meta));
    }

    /// Runs the hooks that wait for a request, and records it.
    pub fn receive(&mut self, description: String) {
        let hooks: Vec<Hook> = self
            .hooks
            .extract_if(.., |(text, _)| description.contains(*text))
            .collect();
        for (_, hook) in hooks {
            hook(self);
        }
        self.requests.push(description);
    }

    pub fn count(&self, text: &str) -> usize {
        self.requests
            .iter()
            .filter(|request| request.contains(text))
            .count()
    }
}

#[derive(Clone)]
pub struct World(pub(crate) Arc<Mutex<Inner>>);

impl World {
    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap()
    }

    pub fn pick(&self, range: Range<u64>) -> u64 {
        self.lock().random.u64(range)
    }
}

impl Host for World {
    fn now(&self) -> Time {
        let inner = self.lock();
        inner.now() + inner.clock_lead
    }

    fn new_id(&self) -> Uuid {
        Uuid::from_u128(self.lock().random.u128(..))
    }

    fn allows_other_threads(&self) -> bool {
        false
    }
}
