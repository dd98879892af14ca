//! What a commit's own account says of a MERGE, UPDATE or DELETE.

use serde_json::Value;

use super::actions::CommitInfo;
use super::listing::commit_version;
use crate::storage::Meta;
use crate::table::RowChange;

/// As Spark and delta-rs spell it.
const DURATION_METRICS: [&str; 2] = ["executionTimeMs", "execution_time_ms"];

/// `None` for any other operation.
pub fn row_change(
    commit: &Meta,
    info: &CommitInfo,
    partition_columns: &[String],
) -> Option<RowChange> {
    if !info.changes_existing_rows() {
        return None;
    }
    let metrics = &info.0["operationMetrics"];
    let predicate = info.0["operationParameters"]["predicate"].as_str();
    let is_narrowed = |text: &str| {
        partition_columns
            .iter()
            .any(|column| is_filtered_on(column, text))
    };
    Some(RowChange {
        version: commit_version(&commit.key)?,
        time: commit.modified,
        duration_millis: DURATION_METRICS
            .iter()
            .find_map(|name| millis(&metrics[name])),
        reads_every_partition: predicate.is_some_and(|text| !is_narrowed(text)),
    })
}

/// Spark writes its metrics as strings.
fn millis(metric: &Value) -> Option<u32> {
    match metric {
        Value::String(text) => text.parse().ok(),
        other => other.as_u64()?.try_into().ok(),
    }
}

/// A guess. A column that is only joined on, as in `t.day = s.day`, is named in pairs, and that skips no partition.
fn is_filtered_on(column: &str, predicate: &str) -> bool {
    let words = predicate.split(|character: char| !character.is_alphanumeric() && character != '_');
    words
        .filter(|word| word.eq_ignore_ascii_case(column))
        .count()
        % 2
        == 1
}
