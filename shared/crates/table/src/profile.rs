//! The fixed facts about a table format. An operation asks for the one that it needs, and never for the format.

use std::time::Duration;

use crate::settings::FormatProperties;

/// What sets one format apart from another, as far as the operations must care.
pub struct Profile {
    /// The folder, ending in `/`, that holds a table's metadata and marks its parent as a table.
    pub metadata_folder: &'static str,
    /// A folder that the format cleans up itself, so that vacuum passes over it.
    pub self_cleaned_folder: Option<&'static str>,
    /// Whether only a catalog knows what is committed.
    pub needs_catalog: bool,
    /// Whether a commit must settle, in a store where another writer could overwrite it.
    pub commits_settle: bool,
    /// Whether there is a second reader to confirm what is deleted.
    pub has_second_reader: bool,
    /// How long a writer may take to commit a file that it has written, whatever the retention.
    pub least_orphan_age: Duration,
    /// What a user sets to give a column statistics, as words that follow "a column that".
    pub statistics_advice: fn() -> String,
    pub properties: &'static FormatProperties,
}
