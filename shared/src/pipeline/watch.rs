//! The whole pipeline in one process, over queues in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::queue::{Message, Queues};
use super::{Function, Mode, Pipeline};
use crate::error::{Error, Result};
use crate::host::{DAY, HOUR, SystemHost};
use crate::settings::Layers;
use crate::storage::{Folder, LocalStore};

/// As long as Lambda allows, so that a long job gives the other tables a turn.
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
        self.jobs_sent.fetch_add(message.group_and_id.is_some().into(), Ordering::Relaxed);
        self.waiting.lock().await.push((Instant::now() + message.delay, message));
        Ok(())
    }
}

pub struct WatchOptions {
    pub state: PathBuf,
    pub rules: Option<PathBuf>,
    pub mode: Mode,
    pub layers: Layers,
    pub memory: Option<u64>,
}

pub struct Watcher {
    pipeline: Pipeline,
    queues: Arc<LocalQueues>,
}

fn local_folder(path: &Path) -> Result<Folder> {
    let path = std::path::absolute(path).map_err(|error| Error::usage(error).about(path.display()))?;
    Ok(Folder::new(Arc::new(LocalStore), &path.to_string_lossy()))
}

impl Watcher {
    pub async fn new(root: &str, options: WatchOptions) -> Result<Self> {
        let queues = Arc::new(LocalQueues::default());
        let (data, state) = (Folder::open(root).await?, local_folder(&options.state)?);
        let mut pipeline = Pipeline::new(data, state, queues.clone(), Arc::new(SystemHost), options.mode);
        pipeline.layers = options.layers;
        // No event announces a new table here, and listing a local folder is free.
        pipeline.barren_for = if pipeline.data.store.bucket().is_some() { HOUR } else { Duration::ZERO };
        pipeline.memory = options.memory.unwrap_or(pipeline.memory);
        if let Some(path) = &options.rules {
            if !path.is_file() {
                return Err(Error::refused("there is no such rules file; check the path").about(path.display()));
            }
            let file = local_folder(path)?.prefix;
            pipeline.rules_file = (Folder::new(Arc::new(LocalStore), ""), file.trim_end_matches('/').into());
        }
        // Fails now, rather than in every round, if the bucket cannot be reached.
        pipeline.data.store.has_objects_under(&pipeline.data.prefix).await?;
        Ok(Self { pipeline, queues })
    }

    pub fn jobs_enqueued(&self) -> u64 {
        self.queues.jobs_sent.load(Ordering::Relaxed)
    }

    /// Announces a new object under the root as S3 would, and does the work that follows from it.
    pub async fn notify(&self, relative_key: &str) -> Result<()> {
        let (data, pipeline) = (&self.pipeline.data, &self.pipeline);
        let bucket = data.store.bucket().unwrap_or_default();
        let object = json!({"bucket": {"name": bucket}, "object": {"key": data.key(relative_key)}});
        pipeline.handle(Function::Count, json!({"detail": object}), TIME_LIMIT).await?;
        while self.deliver_one(Instant::now()).await {}
        Ok(())
    }

    /// Sweeps every `interval` and vacuums every day, until `stop` completes.
    pub async fn run(&self, interval: Duration, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let (mut next_sweep, mut next_vacuum) = (Instant::now(), Instant::now());
        // Sweeps and jobs take turns, so that neither can starve the other however long it takes.
        let mut last_sweep = Instant::now();
        loop {
            let step = async {
                let now = Instant::now();
                if self.deliver_one(if next_sweep <= now { last_sweep } else { now }).await {
                    return true;
                }
                if next_sweep > now {
                    return false;
                }
                self.invoke(Function::Sweep, json!({"task": "compact"})).await;
                if next_vacuum <= now && self.pipeline.mode == Mode::CompactAndVacuum {
                    self.invoke(Function::Sweep, json!({"task": "vacuum"})).await;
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
        let message = self.queues.waiting.lock().await.extract_if(.., |(due, _)| *due <= time).next();
        let Some((_, message)) = message else { return false };
        self.invoke(message.to, json!({"Records": [{"eventSource": "aws:sqs", "body": message.body}]})).await;
        true
    }

    /// A failure has been logged by its handler, and the next sweep finds the work again.
    async fn invoke(&self, function: Function, event: Value) {
        let _ = self.pipeline.handle(function, event, TIME_LIMIT).await;
    }
}
