//! What a commit's own account says of a MERGE, UPDATE or DELETE.

use dredger_store::Meta;
use dredger_table::RowChange;
use serde_json::Value;

use super::actions::CommitInfo;
use super::listing::commit_version;

/// As Spark and delta-rs spell it.
const DURATION_METRICS: [&str; 2] = ["executionTimeMs", "execution_time_ms"];
const PREDICATE_PARAMETERS: [&str; 2] = ["predicate", "mergePredicate"];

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
    let parameters = &info.0["operationParameters"];
    let predicate = PREDICATE_PARAMETERS
        .iter()
        .find_map(|name| parameters[name].as_str());
    let is_narrowed = |text: &str| partition_columns.iter().any(|it| is_filtered_on(it, text));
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

/// Whether the predicate seems to name single values of `column`. A range would also be read where nothing changes.
fn is_filtered_on(column: &str, predicate: &str) -> bool {
    let is_separator = |character: char| character.is_whitespace() || "()[]\",".contains(character);
    let words: Vec<&str> = predicate
        .split(is_separator)
        .filter(|word| !word.is_empty())
        .collect();
    // Spark numbers its columns, as in `day#12`, and delta-rs names their table, as in `t.day`.
    let is_column = |word: &str| {
        let unnumbered = word.split('#').next().unwrap_or(word);
        let name = unnumbered.rsplit('.').next().unwrap_or(unnumbered);
        name.eq_ignore_ascii_case(column)
    };
    let is_filter = |phrase: &[&str]| {
        is_column(phrase[0]) && ["=", "IN"].contains(&phrase[1]) && !is_column(phrase[2])
    };
    !words.contains(&"OR") && words.windows(3).any(is_filter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_single_values_narrow_an_operation() {
        for narrow in [
            "[\"((day#1 = 2026-01-01) AND (id#2L = id#3L))\"]",
            "[\"day#1 IN (1,2)\"]",
            "t.day = s.day AND t.day = '2026-01-01'",
        ] {
            assert!(is_filtered_on("day", narrow), "{narrow}");
        }
        for wide in [
            "[\"(day#1 = day#4)\"]",
            "t.day >= '2026-01-01'",
            "day = 1 OR id = 5",
            "holiday = 1",
            "",
        ] {
            assert!(!is_filtered_on("day", wide), "{wide}");
        }
    }
}
