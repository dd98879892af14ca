//! Reads a file's bounds from its statistics. They only guide planning, so one that is not understood is left out.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use dredger_parquet::ColumnPath;
use dredger_table::{Key, KeyRange};
use serde_json::Value;

pub fn key_ranges(stats: Option<&str>, paths: &[ColumnPath]) -> Vec<Option<KeyRange>> {
    let stats: Value = stats
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    paths.iter().map(|path| key_range(&stats, path)).collect()
}

fn key_range(stats: &Value, path: &[String]) -> Option<KeyRange> {
    let leaf = |group: &str| {
        path.iter()
            .fold(&stats[group], |parent, name| &parent[name])
    };
    let rows = &stats["numRecords"];
    if rows.is_number() && leaf("nullCount") == rows {
        return Some(KeyRange {
            min: Key::Null,
            max: Key::Null,
        });
    }
    Some(KeyRange {
        min: key(leaf("minValues"))?,
        max: key(leaf("maxValues"))?,
    })
}

fn key(bound: &Value) -> Option<Key> {
    match bound {
        Value::Bool(value) => Some(Key::Number(f64::from(u8::from(*value)))),
        Value::Number(number) => number.as_f64().map(Key::Number),
        Value::String(text) if ["Infinity", "-Infinity", "NaN"].contains(&text.as_str()) => None,
        Value::String(text) => {
            Some(moment(text).map_or_else(|| Key::Text(text.as_str().into()), Key::Number))
        }
        _ => None,
    }
}

/// A time in milliseconds, or a date in days.
fn moment(text: &str) -> Option<f64> {
    const SECONDS_PER_DAY: i64 = 86_400;
    if let Ok(date) = text.parse::<NaiveDate>() {
        let seconds = date.and_time(NaiveTime::MIN).and_utc().timestamp();
        return Some((seconds / SECONDS_PER_DAY) as f64);
    }
    let zoned = DateTime::parse_from_rfc3339(text).map(|time| time.naive_utc());
    let time = zoned.or_else(|_| text.parse::<NaiveDateTime>()).ok()?;
    Some(time.and_utc().timestamp_millis() as f64)
}
