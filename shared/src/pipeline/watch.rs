//! The whole pipeline in one process, over queues in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::context::{Mode, Pipeline};
use super::count::Notice;
use super::queue::{Function, Message, Queues, parse_body};
use super::work::Origin;
use crate::budget::Memory;
use crate::error::{Error, Result};
use crate::host::{DAY, Deadline, HOUR, SystemHost};
use crate::settings::Layers;
use crate::storage::{Folder, LocalStore};

/// As long as a deployed function has, so that a long job gives the other tables a turn.
const TIME_LIMIT: Duration = Duration::from_secs(900);
/// How long the job in hand may take to finish after a signal. Abandoning it is safe, but wastes its work.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct LocalQueues {
    waiting: Mutex<Vec<(Instant, Message)>>,
    jobs_sent: AtomicU64,
}

#[async_trait]
impl Queues for LocalQueues {
    async fn send(&self, message: Message) -> Result<()> {
        self.jobs_sent
            .fetch_add(message.lane.is_some().into(), Ordering::Relaxed);
        self.waiting
            .lock()
            .await
            .push((Instant::now() + message.delay, message));
        Ok(())
    }
}

/// The flags of `dredger watch`.
pub struct WatchOptions {
    pub state: PathBuf,
    pub rules: Option<PathBuf>,
    pub mode: Mode,
    pub layers: Layers,
    pub memory: Option<u64>,
}

/// A pipeline that polls for commits, and delivers its own messages.
pub struct Watcher {
    pipeline: Pipeline,
    queues: Arc<LocalQueues>,
}

fn local_folder(path: &Path) -> Result<Folder> {
    let path =
        std::path::absolute(path).map_err(|error| Error::usage(error).about(path.display()))?;
    Ok(Folder::new(Arc::new(LocalStore), &path.to_string_lossy()))
}

impl Watcher {
    pub async fn new(root: &str, options: WatchOptions) -> Result<Self> {
        let queues = Arc::new(LocalQueues::default());
        let data = Folder::open(root).await?;
        let state = local_folder(&options.state)?;
        let mut pipeline = Pipeline::new(
            data,
            state,
            queues.clone(),
            Arc::new(SystemHost),
            options.mode,
        );
        pipeline.layers = options.layers;
        // No event announces a new table here, and listing a local folder is free.
        pipeline.barren_for = if pipeline.data.store.capabilities().is_remote {
            HOUR
        } else {
            Duration::ZERO
        };
        pipeline.memory = options.memory.map(Memory);
        if let Some(path) = &options.rules {
            if !path.is_file() {
                return Err(Error::refused("there is no such rules file")
                    .with_remedy("check the path")
                    .about(path.display()));
            }
            let file = local_folder(path)?.prefix;
            pipeline.rules_store = Arc::new(LocalStore);
            pipeline.rules_key = file.trim_end_matches('/').into();
        }
        // Fails now, rather than in every round, if the bucket cannot be reached.
        pipeline
            .data
            .store
            .has_objects_under(&pipeline.data.prefix)
            .await?;
        Ok(Self { pipeline, queues })
    }

    pub fn jobs_enqueued(&self) -> u64 {
        self.queues.jobs_sent.load(Ordering::Relaxed)
    }

    /// Announces a new object under the root as a bucket's event would, and does the work that follows from it.
    pub async fn notify(&self, relative_key: &str) -> Result<()> {
        let data = &self.pipeline.data;
        let notice = Notice::Object {
            store: data.store.id().clone(),
            key: data.key(relative_key),
        };
        self.pipeline
            .count(vec![notice], Deadline::after(Some(TIME_LIMIT)))
            .await?;
        while self.deliver_one(Instant::now()).await {}
        Ok(())
    }

    /// Sweeps every `interval` and vacuums every day, until `stop` completes.
    pub async fn run(&self, interval: Duration, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let mut next_sweep = Instant::now();
        let mut next_vacuum = Instant::now();
        // Sweeps and jobs take turns, so that neither can starve the other however long it takes.
        let mut last_sweep = Instant::now();
        loop {
            let step = async {
                let now = Instant::now();
                if self
                    .deliver_one(if next_sweep <= now { last_sweep } else { now })
                    .await
                {
                    return true;
                }
                if next_sweep > now {
                    return false;
                }
                self.invoke(Function::Sweep, json!({"task": "compact"}))
                    .await;
                if next_vacuum <= now && self.pipeline.mode == Mode::CompactAndVacuum {
                    self.invoke(Function::Sweep, json!({"task": "vacuum"}))
                        .await;
                    next_vacuum += DAY;
                }
                last_sweep = Instant::now();
                next_sweep = last_sweep + interval;
                true
            };
            let was_busy = {
                let mut step = Box::pin(step);
                tokio::select! {
                    biased;
                    () = &mut stop => return drop(tokio::time::timeout(GRACE, step).await),
                    was_busy = &mut step => was_busy,
                }
            };
            if !was_busy && tokio::time::timeout_at(next_sweep, &mut stop).await.is_ok() {
                return;
            }
        }
    }

    /// Delivers the oldest message that was due by `time`, and returns whether there was one.
    async fn deliver_one(&self, time: Instant) -> bool {
        let message = self
            .queues
            .waiting
            .lock()
            .await
            .extract_if(.., |(due, _)| *due <= time)
            .next();
        let Some((_, message)) = message else {
            return false;
        };
        if let Ok(body) = parse_body(&message.body) {
            self.invoke(message.to, body).await;
        }
        true
    }

    /// A failure has been logged by its handler, and the next sweep finds the work again.
    async fn invoke(&self, function: Function, body: Value) {
        let pipeline = &self.pipeline;
        let deadline = Deadline::after(Some(TIME_LIMIT));
        let _ = match function {
            Function::Count => self.wake(&body, deadline).await,
            Function::Sweep => pipeline.sweep(body, deadline).await.map(drop),
            Function::Compact => pipeline
                .compact_job(body, Origin::Queue, deadline)
                .await
                .map(drop),
            Function::Vacuum => pipeline.vacuum_job(body, deadline).await.map(drop),
        };
    }

    async fn wake(&self, body: &Value, deadline: Deadline) -> Result<()> {
        let notices = Vec::from_iter(Notice::from_wake(body)?);
        self.pipeline.count(notices, deadline).await.map(drop)
    }
}
