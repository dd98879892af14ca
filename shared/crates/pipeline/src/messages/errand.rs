//! Errands: the messages between the committer and the workers of a round. All that they need is in the state.

use dredger_base::Result;
use serde::{Deserialize, Serialize};

use super::job::MESSAGE_FORMAT_VERSION;
use super::queue::{Function, Message};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Errand {
    pub version: Option<u32>,
    pub table: String,
    pub round: String,
    pub duty: Duty,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duty {
    /// To be the worker of the share with this number.
    Work(usize),
    /// To be the committer.
    Collect,
    /// The same, and to send the workers' errands again, since those are known to be lost.
    Resume,
}

impl Errand {
    /// Two with the same duty and `occasion` are repeats of one another.
    pub fn message(
        table: &str,
        round: &str,
        duty: Duty,
        lane: u64,
        occasion: &str,
    ) -> Result<Message> {
        let body = serde_json::to_string(&Self {
            version: Some(MESSAGE_FORMAT_VERSION),
            table: table.into(),
            round: round.into(),
            duty,
        })?;
        let identity = format!("{body}{occasion}");
        Ok(Message::in_lane(
            Function::Compact,
            body,
            table,
            lane,
            &identity,
        ))
    }
}
