//! Holds one process to its part of a bucket's rate of requests, where many work under the same prefix.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::{Failure, Result, Time};
use futures::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::contract::{
    Capabilities, Extract, Listing, LockPlace, LockTable, Meta, Object, Page, Protection, Put,
    PutMode, Store, StoreId, Upload,
};
use crate::prices::{READS_PER_SECOND, READS_PER_WRITE};

/// Gives out turns at even intervals.
struct Pacer {
    interval: Duration,
    next_turn: Mutex<Instant>,
}

impl Pacer {
    async fn wait(&self, turns: u32) {
        let start = {
            let mut next_turn = self.next_turn.lock();
            let start = Instant::now().max(*next_turn);
            *next_turn = start + self.interval * turns;
            start
        };
        sleep_until(start).await;
    }
}

/// A store for rewriting. It has none of the operations that only vacuum and undelete use.
pub struct Paced {
    store: Arc<dyn Store>,
    pacer: Arc<Pacer>,
}

impl Paced {
    /// For one of so many `processes`.
    pub fn new(store: Arc<dyn Store>, processes: usize) -> Self {
        let pacer = Arc::new(Pacer {
            interval: Duration::from_secs_f64(processes as f64 / READS_PER_SECOND),
            next_turn: Mutex::new(Instant::now()),
        });
        Self { store, pacer }
    }

    fn paced(&self, upload: Box<dyn Upload>) -> Box<dyn Upload> {
        let pacer = self.pacer.clone();
        Box::new(PacedUpload { upload, pacer })
    }
}

#[async_trait]
impl Store for Paced {
    fn id(&self) -> &StoreId {
        self.store.id()
    }

    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        self.pacer.wait(1).await;
        self.store.get(key, limit).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        self.pacer.wait(1).await;
        self.store.get_range(key, range).await
    }

    async fn write(
        &self,
        key: &str,
        bytes: Bytes,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        self.pacer.wait(READS_PER_WRITE).await;
        self.store.write(key, bytes, mode, protection).await
    }

    async fn start_upload(
        &self,
        key: &str,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        self.pacer.wait(READS_PER_WRITE).await;
        Ok(self.paced(self.store.start_upload(key, mode, protection).await?))
    }

    async fn start_upload_with_copies(
        &self,
        key: &str,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        self.pacer.wait(READS_PER_WRITE).await;
        Ok(self.paced(self.store.start_upload_with_copies(key, protection).await?))
    }

    async fn prove_exclusive_create(&self, key: &str, encryption: &Protection) -> Result<()> {
        self.store.prove_exclusive_create(key, encryption).await
    }

    async fn complete_protection(&self, key: &str, seen: Protection) -> Result<Protection> {
        if seen.is_tagged {
            self.pacer.wait(1).await;
        }
        self.store.complete_protection(key, seen).await
    }

    fn has_answered(&self) -> bool {
        self.store.has_answered()
    }

    fn lock_table(&self, place: &LockPlace) -> Option<Arc<dyn LockTable>> {
        self.store.lock_table(place)
    }

    async fn time(&self, prefix: &str) -> Result<Option<Time>> {
        self.store.time(prefix).await
    }

    async fn look_up(&self, keys: &[String]) -> Result<Vec<Option<Meta>>> {
        self.pacer.wait(1).await;
        self.store.look_up(keys).await
    }

    fn list(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        let in_turn = move |page| async move {
            self.pacer.wait(1).await;
            page
        };
        self.store.list(listing).then(in_turn).boxed()
    }

    async fn delete(&self, keys: &[String]) -> Result<Vec<Failure>> {
        self.pacer.wait(READS_PER_WRITE * keys.len() as u32).await;
        self.store.delete(keys).await
    }
}

struct PacedUpload {
    upload: Box<dyn Upload>,
    pacer: Arc<Pacer>,
}

#[async_trait]
impl Upload for PacedUpload {
    async fn put_part(&self, index: usize, offset: u64, bytes: Bytes) -> Result<()> {
        self.pacer.wait(READS_PER_WRITE).await;
        self.upload.put_part(index, offset, bytes).await
    }

    async fn copy_part(&self, index: usize, extract: &Extract) -> Result<()> {
        self.pacer.wait(READS_PER_WRITE).await;
        self.upload.copy_part(index, extract).await
    }

    async fn finish(&self) -> Result<Put> {
        self.pacer.wait(READS_PER_WRITE).await;
        self.upload.finish().await
    }

    async fn abort(&self) -> Result<()> {
        self.upload.abort().await
    }
}
