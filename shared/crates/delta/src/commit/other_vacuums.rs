//! Precautions against another engine's vacuum, to which our uncommitted outputs look like orphans.

use dredger_store::Meta;
use dredger_table::NewFile;

use crate::log::CommitInfo;

/// Our clock and the vacuum's may each be 15 minutes from the store's.
const CLOCK_MARGIN_MILLIS: i64 = 30 * 60 * 1_000;

/// The vacuums that have announced themselves in the log, with a `VACUUM START` commit.
#[derive(Default)]
pub struct AnnouncedVacuums {
    /// They may delete any untracked file that was begun up to this time.
    latest_cutoff_millis: Option<i64>,
}

impl AnnouncedVacuums {
    /// Takes in a commit, which may be of any operation.
    pub fn note(&mut self, commit: &Meta, info: &CommitInfo) {
        if !info.text("operation").eq_ignore_ascii_case("VACUUM START") {
            return;
        }
        // A vacuum that does not state its retention may have none.
        let retention_millis = stated_retention_millis(info).unwrap_or(0);
        let started_millis = commit.modified.timestamp_millis() + CLOCK_MARGIN_MILLIS;
        let cutoff_millis = started_millis.saturating_sub(retention_millis);
        self.latest_cutoff_millis = self.latest_cutoff_millis.max(Some(cutoff_millis));
    }

    /// The answer depends only on the commits noted, and never on the time now.
    pub fn may_delete(&self, output: &NewFile) -> bool {
        let begun_millis = output.contents.started.timestamp_millis();
        self.latest_cutoff_millis
            .is_some_and(|cutoff_millis| begun_millis <= cutoff_millis)
    }
}

fn stated_retention_millis(info: &CommitInfo) -> Option<i64> {
    let parameters = &info.0["operationParameters"];
    let specified = &parameters["specifiedRetentionMillis"];
    let retention = if specified.is_null() {
        &parameters["defaultRetentionMillis"]
    } else {
        specified
    };
    // Some engines write a string, and others a number.
    match retention.as_str() {
        Some(text) => text.parse().ok(),
        None => retention.as_i64(),
    }
}
