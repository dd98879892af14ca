//! Time, randomness and threads: all that a simulation must control besides storage and queues.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use uuid::Uuid;

use crate::budget::Reserve;
use crate::error::{Error, ErrorKind, Result};

/// A moment, in UTC.
pub type Time = DateTime<Utc>;

pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// The clock and the source of random names.
pub trait Host: Send + Sync {
    fn now(&self) -> Time;
    fn new_id(&self) -> Uuid;

    /// Whether a library may run threads of its own, which a simulation could not control.
    fn allows_other_threads(&self) -> bool {
        true
    }
}

/// The real clock and real randomness.
pub struct SystemHost;

#[expect(
    clippy::disallowed_methods,
    reason = "the one place that reads the real clock and real randomness"
)]
impl Host for SystemHost {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    fn new_id(&self) -> Uuid {
        Uuid::new_v4()
    }
}

pub fn from_millis(millis: i64) -> Time {
    Time::from_timestamp_millis(millis).unwrap_or_default()
}

/// How long before `now` something happened; zero if it lies ahead.
pub fn age(then: Time, now: Time) -> Duration {
    (now - then).to_std().unwrap_or_default()
}

/// The moment by which work must have stopped, if there is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self(limit.and_then(|limit| Instant::now().checked_add(limit)))
    }

    pub fn remaining(self) -> Option<Duration> {
        self.0
            .map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// An earlier deadline, which leaves `reserve` before this one.
    pub fn leaving(self, reserve: Reserve) -> Self {
        let shorten = |left: Duration| left - left.mul_f64(reserve.share).min(reserve.most);
        Self::after(self.remaining().map(shorten))
    }

    /// Completes when the deadline passes, and never if there is none.
    pub async fn passing(self) {
        match self.0 {
            Some(end) => tokio::time::sleep_until(end).await,
            None => std::future::pending().await,
        }
    }

    /// Abandons `work` when the deadline passes.
    pub async fn bound<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let work = Box::pin(work);
        match self.0 {
            Some(end) => tokio::time::timeout_at(end, work)
                .await
                .unwrap_or_else(|_| Err(Error::out_of_time())),
            None => work.await,
        }
    }
}

/// A spawned task that stops when its owner is abandoned.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }

    pub async fn join(&mut self) -> Result<T> {
        (&mut self.0)
            .await
            .map_err(Error::wrap(ErrorKind::Transient))?
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Runs CPU or disk work off the async threads. A single-threaded runtime runs it in place, which keeps a
/// simulation's order of events fixed.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if MAY_BLOCK.get() || Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work)
        .await
        .map_err(Error::wrap(ErrorKind::Transient))
}

/// Runs `work`, which waits for nothing but [`blocking`] calls, without changing thread for each of them.
pub async fn on_one_thread<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let run = || {
        let before = MAY_BLOCK.replace(true);
        let output = futures::executor::block_on(work);
        MAY_BLOCK.set(before);
        output
    };
    blocking(run).await
}
