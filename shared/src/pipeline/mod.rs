//! The four handlers, and the ledgers, jobs and queues between them. A deployed stack, `dredger watch` and the
//! simulation all run these.

mod aws;
mod barren;
mod catalog_tables;
mod compact_job;
mod confirmation;
mod console;
mod context;
mod copies;
mod count;
mod counting;
mod history;
mod job;
mod ledger;
mod overwrites;
mod queue;
mod records;
mod refresh;
mod rhythm;
mod rules_file;
mod schedule;
mod state;
mod sweep;
mod telemetry;
mod turns;
mod vacuum_job;
mod watch;
mod watch_state;
mod work;

#[cfg(test)]
pub use self::{ledger::Ledger, queue::Message, queue::Queues};

pub use self::aws::StackDescription;
pub use self::console::{Console, HistoryQuery, Status, TableStatus, Ticket};
pub use self::context::{Mode, Pipeline};
pub use self::history::{Figures, Forecast, History, JobRecord};
pub use self::queue::Function;
pub use self::rules_file::RulesFile;
pub use self::telemetry::label;
pub use self::watch::{WatchOptions, Watcher};
