//! Reports as lines of text.

mod doctor;
mod history;
mod layout;
mod reports;
mod status;

pub use self::doctor::{automatic_work, checkup};
pub use self::history::{forecast, history, job, progress};
pub use self::layout::{moment, time_span};
pub use self::reports::{compaction, maintenance, undelete, vacuum};
pub use self::status::status;
