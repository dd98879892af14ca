//! The one commit loop. A format supplies the steps of an attempt, and this decides whether there is another.

use std::time::Duration;

use async_trait::async_trait;
use dredger_base::{Error, Result};

/// How many attempts may end in an error and still be retried.
const MAX_FAILURES: u32 = 4;
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(50);

/// How one attempt ended.
pub enum Attempt<T> {
    /// The commit is in the table, or never will be.
    Ended(T),
    /// Its place was taken, perhaps by an earlier attempt. Only the table can say.
    Outraced,
}

/// One commit, through all of its attempts.
#[async_trait]
pub trait PendingCommit: Send {
    type Outcome: Send;

    /// Attempts in all, however they end.
    const MAX_ATTEMPTS: u32;

    /// Loads the table, checks for conflicts, and writes. An earlier attempt that failed may have landed, or may land
    /// later, so it must look for that first.
    async fn attempt(&mut self) -> Result<Attempt<Self::Outcome>>;

    /// After an error, whether the commit landed is unknown.
    async fn see_through(&mut self) -> Result<Self::Outcome> {
        let mut failures = 0;
        for _ in 0..Self::MAX_ATTEMPTS {
            match self.attempt().await {
                Ok(Attempt::Ended(outcome)) => return Ok(outcome),
                Ok(Attempt::Outraced) => {}
                Err(error) if error.is_permanent() || failures == MAX_FAILURES => {
                    return Err(error);
                }
                Err(_) => {
                    failures += 1;
                    tokio::time::sleep(PAUSE_PER_FAILURE * failures).await;
                }
            }
        }
        Err(Error::transient("other writers kept committing first")
            .with_remedy("try again when the table is calmer"))
    }
}
