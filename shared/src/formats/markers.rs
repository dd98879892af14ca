//! How to recognise a table by its files, even one of a format that Dredger does not work on.

use super::delta::LOG_FOLDER;
use crate::error::Error;
use crate::settings::Properties;
use crate::table::TableMarker;

pub const DELTA_MARKER: TableMarker = TableMarker {
    folder: LOG_FOLDER,
    endings: &[],
};

/// Any folder may be called `metadata`, so the name alone proves nothing.
pub const ICEBERG_MARKER: TableMarker = TableMarker {
    folder: "metadata/",
    endings: &[".metadata.json", ".metadata.json.gz"],
};

pub const HUDI_MARKER: TableMarker = TableMarker {
    folder: ".hoodie/",
    endings: &[],
};

pub const TABLE_MARKERS: &[TableMarker] = &[DELTA_MARKER, HUDI_MARKER, ICEBERG_MARKER];

/// OneLake puts this in the folder of metadata that it has generated from a table of the other format.
pub const CONVERSION_LOG: &str = "latest_conversion_log.txt";
/// Apache XTable, and its first releases, put these on the tables that they generate.
pub const XTABLE_MARKS: [&str; 2] = ["XTABLE_METADATA", "ONETABLE_LAST_INSTANT_SYNCED"];

pub fn xtable_mark_in(properties: &Properties) -> Option<&'static str> {
    XTABLE_MARKS
        .into_iter()
        .find(|mark| properties.get(mark).is_some())
}

/// A *mirror* is metadata that a converter generates from a table of another format, whose files it shares.
pub fn mirror(mark: &str) -> Error {
    Error::refused(format!(
        "it has {mark}, so it only mirrors a table of another format"
    ))
    .with_remedy("maintain the original table")
}
