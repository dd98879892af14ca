//! What makes `count` look at a table.

use dredger_base::Result;
use dredger_store::StoreId;
use serde_json::Value;

use super::job::check_version;
use super::queue::decode_message;

/// A reason to look at a table. What has changed is then read from the table itself.
#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
    /// An object was written.
    Object {
        store: StoreId,
        key: String,
        is_copy: bool,
    },
    /// From `count` to itself, when a cooldown or a settling time ends.
    Wake { table: String },
}

impl Notice {
    /// `None` if the message is no wake-up.
    pub fn from_wake(message: &Value) -> Result<Option<Self>> {
        let Some(table) = message["wake"].as_str() else {
            return Ok(None);
        };
        check_version(decode_message(message["version"].clone())?)?;
        Ok(Some(Self::Wake {
            table: table.into(),
        }))
    }
}
