//! Guards against a wrong local clock, by which vacuum would delete retained files and commits would bear false dates.

use std::time::Duration;

use super::handle::Table;
use crate::error::{Error, Result};
use crate::host::{Time, age};

const MAX_DISAGREEMENT: Duration = Duration::from_secs(15 * 60);
/// A store tells the time in whole seconds, and a moment late.
const STORE_LAG: Duration = Duration::from_secs(2);

impl Table {
    /// The time now, but no later than the store's clock allows. Call it after reading from the store.
    pub(crate) async fn checked_time(&self) -> Result<Time> {
        let store_time = self
            .store()
            .time(&self.root.key(self.format.metadata_folder()))
            .await?;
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
