//! The `count` handler: from events to the tables that they concern, each counted once per batch.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::events::{Doorbell, batch_response, doorbells, parse_body, sqs_messages};
use super::{Function, Pipeline};
use crate::error::{ErrorKind, Result};
use crate::host::Deadline;
use crate::log::{Table, table_of_commit};

const TABLES_AT_ONCE: usize = 8;

impl Pipeline {
    pub(super) async fn count(&self, event: Value, deadline: Deadline) -> Result<Value> {
        let Some(messages) = sqs_messages(&event)? else {
            let tables = self.tables_of(&event)?;
            let results = self.count_tables(tables, deadline).await?;
            return results.values().cloned().collect::<Result<()>>().map(|()| json!({"tables": results.len()}));
        };
        let of_message = |body: &Option<String>| self.tables_of(&parse_body(body.as_deref().unwrap_or_default())?);
        let named: Vec<Result<Vec<Table>>> = messages.iter().map(|message| of_message(&message.body)).collect();
        let results = match self.count_tables(named.iter().flatten().flatten().cloned().collect(), deadline).await {
            // Events are only doorbells. Once the rules are mended, the sweep finds whatever they announced.
            Err(error) if error.is_permanent() => {
                self.log_problem("count", None, &error);
                BTreeMap::new()
            }
            Err(error) => {
                self.retry_soon(Function::Count, &messages.iter().collect::<Vec<_>>()).await;
                return Err(error);
            }
            Ok(results) => results,
        };
        let (mut failed, mut malformed) = (Vec::new(), Vec::new());
        for (message, tables) in messages.iter().zip(named) {
            let needs_retry =
                |table: &Table| matches!(results.get(&table.root.prefix), Some(Err(error)) if !error.is_permanent());
            match tables {
                Ok(tables) => failed.extend(tables.iter().any(needs_retry).then_some(message)),
                Err(error) => {
                    self.reject(Function::Count, message, &error).await;
                    malformed.push(message);
                }
            }
        }
        self.retry_soon(Function::Count, &failed).await;
        batch_response(failed.into_iter().chain(malformed))
    }

    fn tables_of(&self, event: &Value) -> Result<Vec<Table>> {
        let table = |doorbell| {
            let table = match &doorbell {
                Doorbell::Wake { table } => self.table_named(table),
                Doorbell::Object { bucket, key } => {
                    self.table_at(Some(bucket.as_str()).filter(|name| !name.is_empty()), table_of_commit(key)?)
                }
            };
            table.inspect_err(|error| tracing::warn!(%error, "event dropped")).ok()
        };
        Ok(doorbells(event)?.into_iter().filter_map(table).collect())
    }

    async fn count_tables(&self, tables: Vec<Table>, deadline: Deadline) -> Result<BTreeMap<String, Result<()>>> {
        if tables.is_empty() {
            return Ok(BTreeMap::new());
        }
        let rules = &deadline.bound(self.rules()).await?;
        let tables: BTreeMap<String, Table> =
            tables.into_iter().map(|table| (table.root.prefix.clone(), table)).collect();
        let review = |(prefix, table): (String, Table)| async move {
            match self.review(&table, rules, false, deadline).await {
                Err(error) if error.kind() != ErrorKind::NotATable => (prefix, Err(error)),
                _ => (prefix, Ok(())),
            }
        };
        Ok(stream::iter(tables).map(review).buffered(TABLES_AT_ONCE).collect().await)
    }
}
