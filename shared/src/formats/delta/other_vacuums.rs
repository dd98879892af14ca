//! Precautions against another engine's vacuum, to which our uncommitted outputs look like orphans.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::actions::CommitInfo;
use crate::error::Result;
use crate::storage::Meta;
use crate::table::{FileReplacement, NewFile, Table};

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

/// The keys of the outputs that are no longer in the store.
///
/// It reads one byte of each. Outputs are scattered among the table's files, so a listing would
/// take a dearer request, and up to a thousand other keys, for each of them.
pub async fn missing_outputs(
    table: &Table,
    replacements: &[&FileReplacement],
) -> Result<HashSet<String>> {
    let mut keys = Vec::new();
    for replacement in replacements {
        for output in &replacement.outputs {
            keys.push(output.key.clone());
        }
    }
    let answers = stream::iter(keys)
        .map(|key: String| key_if_missing(table, key))
        .buffer_unordered(table.store().capabilities().concurrency);
    let answers: Vec<Option<String>> = answers.try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn key_if_missing(table: &Table, key: String) -> Result<Option<String>> {
    let first_byte = table.store().get_range(&key, 0..1).await?;
    Ok(first_byte.is_none().then_some(key))
}
