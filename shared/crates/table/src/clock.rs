//! Guards against a wrong local clock, by which vacuum would delete retained files and commits would bear false dates.

use std::time::Duration;

use dredger_base::{Error, Result, Time, age};
use tokio::time::Instant;

use crate::table::Table;

const MAX_DISAGREEMENT: Duration = Duration::from_secs(15 * 60);
/// A store tells the time in whole seconds, and a moment late.
const STORE_LAG: Duration = Duration::from_secs(2);

impl Table {
    /// What the store's clock said at `moment`, for telling whether a commit has settled. That takes seconds, so a
    /// local clock that [`Self::checked_time`] accepts is not good enough. Call it after reading from the store,
    /// whose replies carry the time.
    pub async fn store_time_at(&self, moment: Instant) -> Result<Time> {
        let store_time = if self.store().capabilities().has_exclusive_commits {
            // Nothing settles here, so it is not worth asking.
            None
        } else {
            self.store_time().await?
        };
        let now = store_time.unwrap_or_else(|| self.host.now());
        Ok(now - moment.elapsed())
    }

    async fn store_time(&self) -> Result<Option<Time>> {
        let metadata_folder = self.root.key(self.profile.metadata_folder);
        self.store().time(&metadata_folder).await
    }

    /// The time now, but no later than the store's clock allows. Call it after reading from the store.
    pub async fn checked_time(&self) -> Result<Time> {
        let store_time = self.store_time().await?;
        let local_time = self.host.now();
        let Some(store_time) = store_time else {
            return Ok(local_time);
        };
        if age(store_time, local_time).max(age(local_time, store_time)) > MAX_DISAGREEMENT {
            let [local, store] = [local_time, store_time].map(|time| time.format("%F %T UTC"));
            let cause =
                format!("this machine's clock says {local}, but the storage's says {store}");
            return Err(Error::transient(cause).with_remedy("correct the clock that is wrong"));
        }
        Ok(local_time.min(store_time + STORE_LAG))
    }
}
