//! Finds a version again, in another process.

use dredger_base::Result;
use dredger_table::Table;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::load::DeltaSnapshot;
use crate::log::LogListing;

#[derive(Serialize, Deserialize)]
struct Pin {
    version: u64,
    /// Tells the version from that of a table that has replaced this one.
    etag: String,
    checkpoint: Option<u64>,
}

impl DeltaSnapshot {
    pub fn to_pin(&self) -> Result<String> {
        Ok(serde_json::to_string(&Pin {
            version: self.version,
            etag: self.head.etag.clone(),
            checkpoint: self.checkpoint_version,
        })?)
    }

    /// `None` if the log no longer has that version.
    pub async fn from_pin(table: &Table, pin: &str) -> Result<Option<Self>> {
        let pin: Pin = serde_json::from_str(pin)?;
        let started = Instant::now();
        let listing = LogListing::from_version(table, pin.checkpoint.unwrap_or(0)).await?;
        if !listing.holds(pin.version, &pin.etag) {
            return Ok(None);
        }
        let listed_at = table.store_time_at(started).await?;
        match Self::at(table, &listing, pin.version, listed_at).await {
            // Log cleanup has taken what it was read from.
            Err(error) if error.is_permanent() => Ok(None),
            other => other.map(Some),
        }
    }
}
