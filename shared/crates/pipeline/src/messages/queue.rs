//! Sending messages between the handlers.

use std::time::Duration;

use async_trait::async_trait;
use dredger_base::{Error, Result, limits};
use serde::de::DeserializeOwned;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// The longest delay that a queue need allow.
pub const MAX_DELAY: Duration = Duration::from_secs(900);

/// One of the four handlers, and the queue that feeds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    Count,
    Sweep,
    Compact,
    Vacuum,
}

/// A message on its way to a handler.
#[derive(Clone, Debug)]
pub struct Message {
    pub to: Function,
    pub body: String,
    /// Only for a message without a lane.
    pub delay: Duration,
    /// Jobs have one.
    pub lane: Option<Lane>,
}

impl Message {
    /// For one of a table's lanes. Messages with the same `identity` are repeats of one another.
    pub(crate) fn in_lane(
        to: Function,
        body: String,
        table: &str,
        lane: u64,
        identity: &str,
    ) -> Self {
        let group = format!("{:016x}-{lane}", xxh3_64(table.as_bytes()));
        let repeat_id = format!(
            "{:032x}",
            xxh3_128(format!("{table}\0{identity}").as_bytes())
        );
        Self {
            to,
            body,
            delay: Duration::ZERO,
            lane: Some(Lane { group, repeat_id }),
        }
    }
}

/// A job's place in its queue.
#[derive(Clone, Debug)]
pub struct Lane {
    /// The messages of one group are handled one at a time, in order.
    pub group: String,
    /// A second message with this id within five minutes is dropped.
    pub repeat_id: String,
}

/// The queue of each handler.
#[async_trait]
pub trait Queues: Send + Sync {
    async fn send(&self, message: Message) -> Result<()>;

    /// Offers a failed message again `after` this long, instead of when its visibility timeout ends.
    async fn release(&self, _queue: Function, _receipt: &str, _after: Duration) {}
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::usage(cause).about("the message is malformed")
}

pub fn parse_body(body: &str) -> Result<Value> {
    limits::check("it", body.len() as u64, limits::MESSAGE_BYTES).map_err(malformed)?;
    serde_json::from_str(body.trim_start_matches('\u{feff}')).map_err(malformed)
}

pub fn decode_message<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(malformed)
}
