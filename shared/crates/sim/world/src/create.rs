//! A new world, whose table is Delta's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dredger_store::Folder;
use tokio::time::Instant;

use crate::delta::{DELTA_RS, DeltaModel};
use crate::model::{Model, Objects};
use crate::store::MemoryStore;
use crate::world::{Inner, World};

impl World {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Inner {
            started: Instant::now(),
            random: fastrand::Rng::with_seed(seed),
            objects: Objects::new(),
            uploads: Vec::new(),
            model: Model::new(&DeltaModel),
            engine: DELTA_RS,
            fault_rate: 0.0,
            requests: Vec::new(),
            hooks: Vec::new(),
            undeletable: None,
            refuses_copies: false,
            is_unruly: false,
            claims: BTreeMap::new(),
            clock_lead: Duration::ZERO,
            last_truncated: String::new(),
        })))
    }

    pub fn folder(&self, prefix: &str) -> Folder {
        Folder::new(Arc::new(MemoryStore::new(self.clone())), prefix)
    }
}
