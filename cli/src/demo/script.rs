//! What the demo needs of each format.

use std::path::Path;
use std::time::SystemTime;

use crate::reply::Outcome;

pub const ROWS_PER_FILE: i64 = 200;

/// A data file of one region.
pub struct DataFile {
    /// Under the table.
    pub(crate) path: String,
    pub(crate) region: String,
    pub(crate) size: u64,
}

/// How the demo goes in one format.
pub struct Script {
    pub(crate) commits: i64,
    pub(crate) catalog: Option<&'static str>,
    pub(crate) reader: &'static str,
    pub(crate) create: fn(&Path) -> Outcome<()>,
    /// Returns the key, under the table, of the file that announces the commit.
    pub(crate) append: fn(&Path, &[DataFile]) -> Outcome<String>,
}

#[expect(
    clippy::disallowed_methods,
    reason = "this stands in for a real writer"
)]
pub fn now_millis() -> Outcome<u128> {
    Ok(SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)?
        .as_millis())
}
