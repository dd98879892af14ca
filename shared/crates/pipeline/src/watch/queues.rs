//! A watch's queues, which are in its memory.

use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use dredger_base::{Result, label};
use dredger_store::Folder;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::inbox::Inbox;
use crate::messages::{Function, Message, Queues, Reason, Task, parse_body};

/// A message that waits to be delivered.
pub struct Letter {
    due: Instant,
    pub to: Function,
    pub body: String,
    /// The key of its copy in the state.
    copy: Option<String>,
}

pub struct LocalQueues {
    waiting: Mutex<Vec<Letter>>,
    pub jobs_sent: AtomicU64,
    /// Copies of the next hops of manual jobs. A sweep finds any other work again after a restart.
    copies: Inbox,
}

impl LocalQueues {
    pub fn new(state: &Folder) -> Self {
        Self {
            waiting: Mutex::default(),
            jobs_sent: AtomicU64::new(0),
            copies: Inbox(state.at(state.key("jobs/"))),
        }
    }

    pub async fn next_due(&self) -> Option<Instant> {
        self.waiting.lock().await.iter().map(|it| it.due).min()
    }

    /// The oldest that was due by `time`.
    pub async fn take(&self, time: Instant) -> Option<Letter> {
        let mut waiting = self.waiting.lock().await;
        waiting.extract_if(.., |it| it.due <= time).next()
    }

    pub async fn note_delivered(&self, letter: Letter) -> Result<()> {
        match letter.copy {
            Some(key) => self.copies.remove(key).await,
            None => Ok(()),
        }
    }

    pub async fn clear(&self) {
        self.waiting.lock().await.clear();
    }

    /// Takes up the hops that an earlier watch had not finished.
    pub async fn recover(&self) -> Result<()> {
        for key in self.copies.keys().await? {
            let body = self.copies.read(&key).await?;
            let letter = Letter {
                due: Instant::now(),
                to: function_for(&body),
                body,
                copy: Some(key),
            };
            self.waiting.lock().await.push(letter);
        }
        Ok(())
    }
}

/// The handler of a job.
pub fn function_for(body: &str) -> Function {
    match parse_body(body) {
        Ok(job) if job["task"] == label(Task::Vacuum) => Function::Vacuum,
        _ => Function::Compact,
    }
}

#[async_trait]
impl Queues for LocalQueues {
    async fn send(&self, message: Message) -> Result<()> {
        self.jobs_sent
            .fetch_add(message.lane.is_some().into(), Ordering::Relaxed);
        let is_manual = parse_body(&message.body)?["reason"] == label(Reason::Manual);
        let copy = match is_manual {
            true => Some(self.copies.put(message.clone()).await?),
            false => None,
        };
        self.waiting.lock().await.push(Letter {
            due: Instant::now() + message.delay,
            to: message.to,
            body: message.body,
            copy,
        });
        Ok(())
    }
}
