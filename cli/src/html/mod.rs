//! Self-contained pages: no script, and nothing fetched.

mod charts;
mod doctor;
mod history;
mod page;

pub use self::doctor::checkup;
pub use self::history::history;
