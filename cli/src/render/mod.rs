//! Reports as lines of text.

mod doctor;
mod history;
mod layout;
mod reports;
mod status;

pub use self::doctor::{automatic_work, checkup};
pub use self::history::{forecast, history, job};
pub use self::layout::moment;
pub use self::reports::{compaction, maintenance, undelete, vacuum};
pub use self::status::status;
