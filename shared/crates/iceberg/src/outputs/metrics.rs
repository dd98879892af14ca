//! The counts and bounds by which readers skip a file, in the modes that the table asks for.

use dredger_base::Result;
use dredger_parquet::{ColumnStatistics, Output, PARQUET_BOUND_BYTES, StatsColumn, StatsKind};
use dredger_table::Parsed;

use crate::manifests::Metrics;
use crate::metadata::{Literal, Metadata, Primitive, leaves, to_bytes};

pub const MODE_PROPERTY: &str = "write.metadata.metrics";
const DEFAULT_MODE: Mode = Mode::Truncate(16);
const DEFAULT_COLUMNS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    None,
    Counts,
    Truncate(usize),
    Full,
}

fn parse_mode(text: &str) -> Parsed<Mode> {
    let text = text.trim().to_lowercase();
    let length = text
        .strip_prefix("truncate(")
        .and_then(|rest| rest.strip_suffix(')')?.parse().ok());
    match (text.as_str(), length) {
        ("none", _) => Ok(Mode::None),
        ("counts", _) => Ok(Mode::Counts),
        ("full", _) => Ok(Mode::Full),
        (_, Some(length @ 1..)) => Ok(Mode::Truncate(length)),
        _ => Err("none, counts, full or truncate(N)"),
    }
}

/// A column that has metrics.
#[derive(Clone, Debug)]
pub struct MeasuredColumn {
    id: i32,
    kind: Primitive,
    mode: Mode,
    pub stats: StatsColumn,
}

pub fn measured_columns(metadata: &Metadata) -> Result<Vec<MeasuredColumn>> {
    let properties = &metadata.properties;
    let mode_of = |name: &str| properties.parse(&format!("{MODE_PROPERTY}.{name}"), parse_mode);
    let chosen_default = mode_of("default")?;
    let limit = metadata.number(&format!("{MODE_PROPERTY}.max-inferred-column-defaults"))?;
    let order = metadata
        .sort_orders
        .iter()
        .find(|it| it.id == metadata.default_sort_order_id);
    let mut columns = Vec::new();
    for (leaf, position) in leaves(metadata.columns()).into_iter().zip(0..) {
        let Some(data_type) = leaf.kind.arrow_type() else {
            continue;
        };
        let is_early = position < limit.unwrap_or(DEFAULT_COLUMNS);
        let mut keys = order.iter().flat_map(|order| &order.fields);
        let is_sorted = keys.any(|key| key.source_id == leaf.field.id);
        let default =
            match chosen_default.unwrap_or(if is_early { DEFAULT_MODE } else { Mode::None }) {
                Mode::None | Mode::Counts if is_sorted => DEFAULT_MODE,
                other => other,
            };
        let path = leaf.path();
        let mode = mode_of(&format!("column.{}", path.join(".")))?.unwrap_or(default);
        let kind = match mode {
            Mode::None => continue,
            Mode::Counts => StatsKind::NullCount,
            // Readers disagree on the order of UUIDs, so any bounds would make some of them skip rows.
            _ if *leaf.kind == Primitive::Uuid => StatsKind::NullCount,
            Mode::Truncate(_) | Mode::Full => StatsKind::Bounds(data_type),
        };
        columns.push(MeasuredColumn {
            id: leaf.field.id,
            kind: leaf.kind.clone(),
            mode,
            stats: StatsColumn { path, kind },
        });
    }
    Ok(columns)
}

pub fn metrics_of(output: &Output, columns: &[MeasuredColumn]) -> Metrics {
    let mut metrics = Metrics::default();
    for column in columns {
        if let Some(found) = output
            .statistics
            .iter()
            .find(|it| it.column.path == column.stats.path)
        {
            column.add_to(&mut metrics, found, output.rows);
        }
    }
    metrics
}

impl MeasuredColumn {
    fn add_to(&self, metrics: &mut Metrics, found: &ColumnStatistics, rows: u64) {
        metrics.value_counts.push((self.id, rows as i64));
        metrics
            .null_counts
            .extend(found.nulls.map(|nulls| (self.id, nulls as i64)));
        // The rewrite gives no bounds to a column with a NaN, and does not count them.
        if self.kind.is_float() && (found.min.is_some() || found.nulls == Some(rows)) {
            metrics.nan_counts.push((self.id, 0));
        }
        let (Some(min), Some(max)) = (&found.min, &found.max) else {
            return;
        };
        let (lower, upper) = match (min, max, self.mode) {
            (Literal::Bytes(min), Literal::Bytes(max), _) => self.byte_bounds(min, max),
            _ => (
                Some(to_bytes(min, &self.kind)),
                Some(to_bytes(max, &self.kind)),
            ),
        };
        metrics
            .lower_bounds
            .extend(lower.map(|bytes| (self.id, bytes)));
        metrics
            .upper_bounds
            .extend(upper.map(|bytes| (self.id, bytes)));
    }

    fn byte_bounds(&self, min: &[u8], max: &[u8]) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
        const LONGEST_CHARACTER: usize = 4;
        match (self.mode, &self.kind) {
            (Mode::Truncate(length), Primitive::String) => {
                let text = |bytes| std::str::from_utf8(bytes).ok();
                let lower = text(min).map(|text| text.chars().take(length).collect::<String>());
                let upper = text(max).and_then(|text| text_above(text, length));
                (lower.map(String::into_bytes), upper.map(String::into_bytes))
            }
            (Mode::Truncate(length), Primitive::Binary) => (
                Some(min[..min.len().min(length)].into()),
                bytes_above(max, length),
            ),
            // Engines answer MIN and MAX from full bounds, and the rewrite may have shortened long ones.
            _ => {
                let is_exact = |bound: &[u8]| bound.len() + LONGEST_CHARACTER < PARQUET_BOUND_BYTES;
                let are_exact = is_exact(min) && is_exact(max);
                (are_exact.then(|| min.into()), are_exact.then(|| max.into()))
            }
        }
    }
}

/// A text of at most `length` characters that is no less than `text`, if there is one.
fn text_above(text: &str, length: usize) -> Option<String> {
    let mut kept: Vec<char> = text.chars().take(length).collect();
    if text.chars().nth(length).is_none() {
        return Some(text.into());
    }
    while let Some(last) = kept.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            kept.push(next);
            return Some(kept.into_iter().collect());
        }
    }
    None
}

fn bytes_above(bytes: &[u8], length: usize) -> Option<Vec<u8>> {
    if bytes.len() <= length {
        return Some(bytes.into());
    }
    let last = bytes[..length].iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&bytes[..last], &[bytes[last] + 1]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_upper_bound_is_still_one() {
        assert_eq!(text_above("ab", 2).as_deref(), Some("ab"));
        assert_eq!(text_above("aéz", 2).as_deref(), Some("aê"));
        assert_eq!(text_above("a\u{d7ff}z", 2).as_deref(), Some("a\u{e000}"));
        assert_eq!(text_above("a\u{10ffff}z", 2).as_deref(), Some("b"));
        assert_eq!(text_above("\u{10ffff}z", 1), None);
        assert_eq!(bytes_above(&[1, 255, 7], 2), Some(vec![2]));
        assert_eq!(bytes_above(&[255, 255, 7], 2), None);
    }
}
