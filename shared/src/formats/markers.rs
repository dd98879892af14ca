//! How to recognise a table by its files, even one of a format that Dredger does not work on.

use super::delta::LOG_FOLDER;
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

/// Delta, Hudi and Iceberg.
pub const TABLE_MARKERS: &[TableMarker] = &[
    DELTA_MARKER,
    TableMarker {
        folder: ".hoodie/",
        endings: &[],
    },
    ICEBERG_MARKER,
];
