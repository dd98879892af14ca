//! The start of every operation: a settled snapshot of a table that Dredger takes, with its settings.

use super::{Features, Snapshot, Table};
use crate::error::Result;
use crate::host::Deadline;
use crate::settings::{Layers, Settings};

const RETRY_WITHIN: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Clone)]
pub struct Prepared {
    pub snapshot: Snapshot,
    pub features: Features,
    pub settings: Settings,
}

impl Prepared {
    /// Starts from an `earlier` snapshot of the same table where that saves requests.
    pub async fn load(table: &Table, layers: &Layers, earlier: Option<Snapshot>) -> Result<Self> {
        let first_try = Deadline::after(Some(RETRY_WITHIN));
        let snapshot = match Snapshot::refresh(table, earlier).await {
            // A request that failed slowly has been retried already.
            Err(error) if !error.is_permanent() && !first_try.has_passed() => Snapshot::load(table).await?,
            other => other?,
        };
        match Self::from_snapshot(table, layers, snapshot).await {
            // A commit of ours may have been overwritten while it settled.
            Err(error) if !error.is_permanent() => {
                Self::from_snapshot(table, layers, Snapshot::load(table).await?).await
            }
            other => other,
        }
    }

    pub async fn from_snapshot(table: &Table, layers: &Layers, mut snapshot: Snapshot) -> Result<Self> {
        let features = Features::of(&snapshot.state)?;
        let settings = Settings::resolve(layers, &snapshot.state.metadata.configuration)?;
        snapshot.settle(table, &settings).await?;
        Ok(Self { snapshot, features, settings })
    }
}
