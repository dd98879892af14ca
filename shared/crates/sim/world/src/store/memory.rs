//! An S3 in memory that can go wrong in every way that the real one can.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::{Error, Failure, Result, Time};
use dredger_store::{
    Capabilities, Extract, Listing, LockPlace, LockTable, MIN_EXTRACT_BYTES, Meta, Object, Page,
    Protection, Put, PutMode, Store, StoreId, UnfinishedUpload, Upload, batch_delete, lookup,
    unordered,
};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::time::sleep;

use crate::delta::LOG;
use crate::model::Objects;
use crate::world::{Inner, World};

#[derive(Clone)]
pub struct MemoryStore {
    id: StoreId,
    pub world: World,
    /// Which incarnation of the table this client last saw in a listing of the log.
    generation_seen: Arc<AtomicU64>,
}

impl MemoryStore {
    pub fn new(world: World) -> Self {
        Self {
            id: StoreId::S3 {
                bucket: "my-lake".into(),
            },
            world,
            generation_seen: Arc::default(),
        }
    }

    /// Latency, throttling, stalls and crashes.
    async fn hazard(&self) -> Result<()> {
        let (latency, crashes, stalls, fails) = {
            let mut inner = self.world.lock();
            (
                inner.random.u64(1..40),
                inner.goes_wrong(0.1),
                inner.goes_wrong(0.3),
                inner.goes_wrong(0.5),
            )
        };
        sleep(Duration::from_millis(if stalls {
            latency * 700
        } else {
            latency
        }))
        .await;
        if crashes {
            std::future::pending::<()>().await;
        }
        if fails {
            Err(Error::transient("SlowDown"))
        } else {
            Ok(())
        }
    }

    /// A request can go wrong before it takes effect, and after.
    pub async fn request<T>(
        &self,
        description: String,
        effect: impl FnOnce(&mut Inner) -> Result<T>,
    ) -> Result<T> {
        self.hazard().await?;
        let result = {
            let mut inner = self.world.lock();
            inner.receive(description);
            effect(&mut inner)
        };
        self.hazard().await.and(result)
    }

    /// No storage can stop a table being replaced between a client's last look at the log and its next request.
    /// That race is documented, and left out here.
    pub fn refuse_blind_change(&self, inner: &Inner, key: &str) -> Result<()> {
        let is_blind = inner.model.format.is_metadata(key)
            && self.generation_seen.load(Ordering::Relaxed) != inner.model.generation;
        if is_blind {
            Err(Error::transient("the table was just replaced"))
        } else {
            Ok(())
        }
    }

    pub fn note_listing(&self, inner: &Inner, prefix: &str) {
        if prefix == LOG {
            self.generation_seen
                .store(inner.model.generation, Ordering::Relaxed);
        }
    }

    pub async fn delete_at_once(&self, keys: &[String]) -> Result<Vec<Failure>> {
        assert!(keys.len() <= 1_000);
        let effect = |inner: &mut Inner| {
            let mut failures = Vec::new();
            for key in keys {
                self.refuse_blind_change(inner, key)?;
                if inner.goes_wrong(3.0) || inner.undeletable.as_ref() == Some(key) {
                    failures.push(Failure::new(key, "AccessDenied"));
                } else if inner.objects.remove(key).is_some() {
                    let now = inner.now();
                    inner.model.check_delete(key, &inner.objects, now);
                }
            }
            Ok(failures)
        };
        self.request(format!("DELETE {}", keys[0]), effect).await
    }

    fn is_unruly(&self) -> bool {
        self.world.lock().is_unruly
    }

    async fn read(&self, key: &str, range: Range<u64>, limit: u64) -> Result<Option<Object>> {
        let effect = |inner: &mut Inner| {
            let Some((bytes, meta)) = inner.objects.get(key).cloned() else {
                return Ok(None);
            };
            dredger_base::check("the file", meta.size, limit)?;
            let mut bytes =
                bytes.slice(range.start.min(meta.size) as usize..range.end.min(meta.size) as usize);
            if inner.goes_wrong(0.5) && !inner.last_truncated.contains(key) {
                // At the end of a line if there is one, where it is hardest to notice.
                bytes.truncate(
                    bytes
                        .iter()
                        .position(|byte| *byte == b'\n')
                        .map_or(bytes.len() / 2, |end| end + 1),
                );
                inner.last_truncated.push_str(key);
            }
            Ok(Some(Object {
                bytes,
                etag: meta.etag,
                protection: Protection::default(),
                labels: Vec::new(),
            }))
        };
        self.request(format!("GET {key}"), effect).await
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn id(&self) -> &StoreId {
        &self.id
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_remote: true,
            concurrency: 8,
            has_exclusive_commits: false,
            has_aliases: false,
            copies_parts: true,
        }
    }

    async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        self.read(key, 0..u64::MAX, limit).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        self.read(key, range, u64::MAX).await
    }

    async fn time(&self, _prefix: &str) -> Result<Option<Time>> {
        Ok(Some(self.world.lock().now()))
    }

    async fn write(&self, key: &str, bytes: Bytes, mode: PutMode, _: &Protection) -> Result<Put> {
        let effect = |inner: &mut Inner| {
            self.refuse_blind_change(inner, key)?;
            match (mode == PutMode::Create && inner.goes_wrong(6.0)).then(|| inner.random.u8(..4)) {
                None => Ok(inner.put(key, bytes, &mode)),
                // A 409, a retry that loses to its own first attempt, a lost reply, and a request that lands late.
                Some(0) => Ok(Put::Lost),
                Some(1) => Ok((inner.put(key, bytes, &mode), Put::Lost).1),
                Some(2) => Err((
                    inner.put(key, bytes, &mode),
                    Error::transient("connection reset"),
                )
                    .1),
                Some(_) => {
                    let (world, key, generation, delay) = (
                        self.world.clone(),
                        key.to_owned(),
                        inner.model.generation,
                        inner.random.u64(..3_000),
                    );
                    tokio::spawn(async move {
                        sleep(Duration::from_millis(delay)).await;
                        let mut inner = world.lock();
                        (inner.model.generation == generation)
                            .then(|| inner.put(&key, bytes, &mode))
                    });
                    Err(Error::transient("timed out"))
                }
            }
        };
        self.request(format!("PUT {key}"), effect).await
    }

    async fn start_upload(
        &self,
        key: &str,
        mode: PutMode,
        _: &Protection,
    ) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MemoryUpload {
            world: self.world.clone(),
            key: key.into(),
            mode,
            parts: Mutex::default(),
        }))
    }

    fn lock_table(&self, _: &LockPlace) -> Option<Arc<dyn LockTable>> {
        Some(Arc::new(self.clone()))
    }

    async fn look_up(&self, keys: &[String]) -> Result<Vec<Option<Meta>>> {
        if self.is_unruly() {
            return unordered::look_up(self, keys).await;
        }
        lookup::by_listing(self, keys).await
    }

    fn list(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        if self.is_unruly() {
            return unordered::list(self, listing);
        }
        let next_page = move |listing: Option<Listing>| async move {
            let Some(listing) = listing else {
                return Ok(None);
            };
            let effect = |inner: &mut Inner| {
                self.note_listing(inner, &listing.prefix);
                Ok(page_of(&inner.objects, &listing))
            };
            let (page, last) = self
                .request(format!("LIST {}", listing.prefix), effect)
                .await?;
            Ok(Some((page, last.map(|last| listing.after(Some(last))))))
        };
        stream::try_unfold(Some(listing), next_page).boxed()
    }

    async fn delete(&self, keys: &[String]) -> Result<Vec<Failure>> {
        if self.is_unruly() {
            return Ok(batch_delete::delete(self, keys).await);
        }
        self.delete_at_once(keys).await
    }

    async fn unfinished_uploads(&self, prefix: &str) -> Result<Vec<UnfinishedUpload>> {
        Ok(self
            .world
            .lock()
            .uploads
            .iter()
            .filter(|upload| upload.key.starts_with(prefix))
            .cloned()
            .collect())
    }

    async fn abort_upload(&self, upload: &UnfinishedUpload) -> Result<()> {
        self.world
            .lock()
            .uploads
            .retain(|other| other.id != upload.id);
        Ok(())
    }
}

/// A page, and the key to go on from if there are more.
pub fn page_of(objects: &Objects, listing: &Listing) -> (Page, Option<String>) {
    let (mut page, mut last) = (Page::default(), None);
    let under = objects
        .range(listing.prefix.clone()..)
        .take_while(|(key, _)| key.starts_with(&listing.prefix));
    for (key, (_, meta)) in under.filter(|(key, _)| Some(*key) > listing.after.as_ref()) {
        let folder = key[listing.prefix.len()..]
            .find('/')
            .filter(|_| !listing.recursive);
        let folder = folder.map(|slash| key[..=listing.prefix.len() + slash].to_owned());
        if folder.is_none() || folder.as_ref() != page.folders.last() {
            if page.objects.len() + page.folders.len() == listing.page_size {
                return (page, last);
            }
            folder.map_or_else(
                || page.objects.push(meta.clone()),
                |folder| page.folders.push(folder),
            );
        }
        last = Some(key.clone());
    }
    (page, None)
}

struct MemoryUpload {
    world: World,
    key: String,
    mode: PutMode,
    parts: Mutex<BTreeMap<usize, Bytes>>,
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn put_part(&self, index: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        self.parts.lock().unwrap().insert(index, bytes);
        Ok(())
    }

    async fn copy_part(&self, index: usize, extract: &Extract) -> Result<()> {
        sleep(Duration::from_secs(1)).await;
        let mut inner = self.world.lock();
        inner.receive(format!("COPY {}", extract.key));
        if inner.refuses_copies {
            return Err(Error::transient("NotImplemented"));
        }
        let source = inner.objects.get(&extract.key);
        let Some((bytes, _)) = source.filter(|(_, meta)| meta.etag == extract.etag) else {
            return Err(Error::transient("PreconditionFailed"));
        };
        let part = bytes.slice(extract.range.start as usize..extract.range.end as usize);
        self.parts.lock().unwrap().insert(index, part);
        Ok(())
    }

    async fn finish(&self) -> Result<Put> {
        let parts: Vec<Bytes> = self.parts.lock().unwrap().values().cloned().collect();
        for part in parts.iter().rev().skip(1) {
            assert!(part.len() as u64 >= MIN_EXTRACT_BYTES);
        }
        Ok(self
            .world
            .lock()
            .put(&self.key, parts.concat().into(), &self.mode))
    }

    async fn abort(&self) -> Result<()> {
        self.world.lock().receive(format!("ABORT {}", self.key));
        Ok(())
    }
}
