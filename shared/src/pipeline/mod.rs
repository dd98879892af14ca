//! The four handlers, and the ledgers, jobs and queues between them. A deployed stack, `dredger watch` and the
//! simulation all run these.

mod aws;
mod barren;
mod compact_job;
mod context;
mod count;
mod counting;
mod job;
mod ledger;
mod overwrites;
mod queue;
mod refresh;
mod rhythm;
mod schedule;
mod state;
mod sweep;
mod telemetry;
mod turns;
mod vacuum_job;
mod watch;
mod work;

#[cfg(test)]
pub use self::{ledger::Ledger, queue::Message, queue::Queues};

pub use self::aws::{Stack, TableStatus};
pub use self::context::{Mode, Pipeline};
pub use self::queue::Function;
pub use self::watch::{WatchOptions, Watcher};
