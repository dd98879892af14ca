//! `dredger watch`: the whole pipeline in one process.

mod claim;
mod inbox;
mod presence;
mod queues;
mod rules;
mod watcher;

pub use self::inbox::Inbox;
pub use self::watcher::{WatchOptions, Watcher};
