//! What every job did. Each invocation of a job leaves an *entry*, and a job's entries make its *record*.

mod entry;
mod forecast;
mod pages;
mod record;

pub use self::entry::{Entry, Figures, HELD};
pub use self::forecast::Forecast;
pub use self::record::{History, JobRecord};
