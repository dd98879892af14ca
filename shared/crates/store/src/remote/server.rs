//! What the requests so far have shown of a server: whether a commit is safe there, and what its clock says.

use std::sync::Arc;

use chrono::DateTime;
use dredger_base::{Error, Result, Time};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::contract::{Protection, Put, PutMode, Store};

/// A create can be told to try again, and so fail to make the object.
const PROBE_ATTEMPTS: usize = 3;

/// Watches every request of a client. Clones share what they have seen.
#[derive(Clone, Debug)]
pub struct Server {
    /// Whether a host is one of the cloud's own service.
    is_own_host: fn(&str) -> bool,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Debug, Default)]
struct Seen {
    is_the_clouds_own: bool,
    has_passed_the_probe: bool,
    has_answered: bool,
    /// The `Date` of the latest reply, and when that reply came.
    date: Option<(Time, Instant)>,
}

impl Server {
    pub fn new(is_own_host: fn(&str) -> bool) -> Self {
        Self {
            is_own_host,
            seen: Arc::default(),
        }
    }

    /// Variables and profiles can each move the endpoint, so only a real request shows where it is.
    pub fn note_request(&self, url: &str) {
        let authority = url.split('/').nth(2).unwrap_or_default();
        let host = authority.split(':').next().unwrap_or_default();
        self.seen.lock().is_the_clouds_own |= (self.is_own_host)(host);
    }

    pub fn note_reply(&self, status: u16, date_header: Option<&str>) {
        self.seen.lock().has_answered |= !matches!(status, 429 | 500..);
        if let Some(date) = date_header.and_then(|it| DateTime::parse_from_rfc2822(it).ok()) {
            self.seen.lock().date = Some((date.to_utc(), Instant::now()));
        }
    }

    pub fn has_answered(&self) -> bool {
        self.seen.lock().has_answered
    }

    pub fn is_the_clouds_own(&self) -> bool {
        self.seen.lock().is_the_clouds_own
    }

    pub fn time(&self) -> Option<Time> {
        let (date, received) = self.seen.lock().date?;
        Some(date + received.elapsed())
    }

    /// Some servers accept a condition and ignore it. A commit there could overwrite another writer's.
    pub async fn prove_exclusive_create(
        &self,
        store: &dyn Store,
        key: &str,
        protection: &Protection,
    ) -> Result<()> {
        let has_passed = self.seen.lock().has_passed_the_probe;
        if has_passed || self.is_the_clouds_own() {
            return Ok(());
        }
        let second = create_twice(store, key, protection).await;
        // Vacuum collects the object if this fails.
        let _ = store.delete(&[key.to_owned()]).await;
        if second? == Put::Written {
            let cause =
                "the server ignores If-None-Match, so a commit could overwrite another writer's";
            return Err(Error::refused(cause)
                .with_remedy("use a server, or a version of it, with conditional PUT"));
        }
        self.seen.lock().has_passed_the_probe = true;
        Ok(())
    }
}

/// What the server answers to creating an object that it has just created.
async fn create_twice(store: &dyn Store, key: &str, protection: &Protection) -> Result<Put> {
    let create = |text: &'static str| store.write(key, text.into(), PutMode::Create, protection);
    for attempt in 0..PROBE_ATTEMPTS {
        let first = create("first").await?;
        // After a lost reply, the object is there although its creation seemed to fail.
        if first == Put::Written || (attempt > 0 && store.get_range(key, 0..1).await?.is_some()) {
            return create("second").await;
        }
    }
    Err(Error::transient("the server refused to create a new object").with_remedy("try again"))
}
