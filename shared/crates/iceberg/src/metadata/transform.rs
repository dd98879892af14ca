//! The functions of a column by which a table is partitioned or sorted.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Decimal128Array, Int32Array, StringArray};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate};
use dredger_base::Result;
use dredger_parquet::KeyFunction;
use serde::Deserialize;

use super::types::{Primitive, to_big_endian};

const MICROS_PER_HOUR: i64 = 3_600_000_000;
const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;
/// The calendar repeats after 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;
const MONTHS_PER_CYCLE: i64 = 4_800;

/// A function of a column.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Transform {
    Identity,
    /// With the number of buckets.
    Bucket(u32),
    /// With the width.
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    /// Always null.
    Void,
    Unknown(String),
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let lower = name.to_lowercase();
        let (word, rest) = lower.split_once('[').unwrap_or((&lower, ""));
        let parameter = rest.strip_suffix(']').and_then(|it| it.trim().parse().ok());
        match (word, parameter) {
            ("identity", _) => Self::Identity,
            ("bucket", Some(count @ 1..)) => Self::Bucket(count),
            ("truncate", Some(width @ 1..)) => Self::Truncate(width),
            ("year", _) => Self::Year,
            ("month", _) => Self::Month,
            ("day", _) => Self::Day,
            ("hour", _) => Self::Hour,
            ("void", _) => Self::Void,
            _ => Self::Unknown(name),
        }
    }
}

impl Transform {
    /// Whether the specification defines it for values of this type, and engines agree on the order of its results.
    pub fn can_sort(&self, kind: &Primitive) -> bool {
        use Primitive::*;
        match self {
            Self::Identity => kind.arrow_type().is_some() && *kind != Uuid,
            Self::Bucket(_) => kind.arrow_type().is_some() && !kind.is_float() && *kind != Boolean,
            Self::Truncate(_) => matches!(kind, Int | Long | Decimal { .. } | String | Binary),
            Self::Year | Self::Month | Self::Day => matches!(kind, Date | Timestamp { .. }),
            Self::Hour => matches!(kind, Timestamp { .. }),
            Self::Void | Self::Unknown(_) => false,
        }
    }

    /// Whether rows that are sorted by a column are also sorted by this function of it.
    pub fn keeps_order(&self) -> bool {
        !matches!(self, Self::Bucket(_))
    }
}

/// It is part of the layout tag, so it must stay as it is.
impl fmt::Display for Transform {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Identity => out.write_str("identity"),
            Self::Bucket(count) => write!(out, "bucket[{count}]"),
            Self::Truncate(width) => write!(out, "truncate[{width}]"),
            Self::Year => out.write_str("year"),
            Self::Month => out.write_str("month"),
            Self::Day => out.write_str("day"),
            Self::Hour => out.write_str("hour"),
            Self::Void => out.write_str("void"),
            Self::Unknown(name) => out.write_str(name),
        }
    }
}

/// Only for a type that it `can_sort`.
impl KeyFunction for Transform {
    fn apply(&self, column: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::Bucket(count) => buckets(column, *count),
            Self::Truncate(width) => truncated(column, *width),
            Self::Year => of_days(column, |days| months_since_1970(days).div_euclid(12)),
            Self::Month => of_days(column, months_since_1970),
            Self::Day => of_days(column, |days| days),
            Self::Hour => of_integers(column, |micros| micros.div_euclid(MICROS_PER_HOUR)),
            Self::Identity | Self::Void | Self::Unknown(_) => Ok(column.clone()),
        }
    }
}

/// Applies `change` to whole numbers, to the days of dates, or to the microseconds of times.
fn of_integers(column: &ArrayRef, change: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let divisor = match column.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000,
        _ => 1,
    };
    let integers = cast(column, &DataType::Int64)?;
    let integers = integers.as_primitive::<Int64Type>();
    let changed = integers.unary::<_, Int64Type>(|value| change(value.div_euclid(divisor)));
    Ok(Arc::new(changed))
}

fn of_days(column: &ArrayRef, change: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let per_day = match column.data_type() {
        DataType::Date32 => 1,
        _ => MICROS_PER_DAY,
    };
    of_integers(column, |value| change(value.div_euclid(per_day)))
}

/// A date can lie beyond the years that `chrono` knows, so whole cycles are counted apart.
fn months_since_1970(days: i64) -> i64 {
    let date =
        NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
    let months = i64::from(date.year() - 1970) * 12 + i64::from(date.month0());
    days.div_euclid(DAYS_PER_CYCLE) * MONTHS_PER_CYCLE + months
}

/// Numbers are divided by the width, which orders them as rounding down does, and cannot overflow.
fn truncated(column: &ArrayRef, width: u32) -> Result<ArrayRef> {
    let length = width as usize;
    if let Some(strings) = column.as_string_opt::<i32>() {
        let cut = strings
            .iter()
            .map(|text| Some(leading_characters(text?, length)));
        Ok(Arc::new(cut.collect::<StringArray>()))
    } else if let Some(binaries) = column.as_binary_opt::<i32>() {
        let cut = binaries
            .iter()
            .map(|bytes| bytes.map(|it| &it[..length.min(it.len())]));
        Ok(Arc::new(cut.collect::<BinaryArray>()))
    } else if let Some(decimals) = column.as_primitive_opt::<Decimal128Type>() {
        let divided: Decimal128Array = decimals.unary(|unscaled| unscaled.div_euclid(width.into()));
        Ok(Arc::new(divided))
    } else {
        of_integers(column, |value| value.div_euclid(width.into()))
    }
}

fn leading_characters(text: &str, count: usize) -> &str {
    let end = text.char_indices().nth(count);
    end.map_or(text, |(at, _)| &text[..at])
}

fn buckets(column: &ArrayRef, count: u32) -> Result<ArrayRef> {
    let bucket_of = |bytes: &[u8]| {
        let hash = murmur3::murmur3_32_of_slice(bytes, 0);
        ((hash & i32::MAX as u32) % count) as i32
    };
    let buckets: Int32Array = match column.data_type() {
        DataType::Decimal128(..) => {
            let decimals = column.as_primitive::<Decimal128Type>();
            decimals.unary(|unscaled| bucket_of(&to_big_endian(unscaled)))
        }
        DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
            let binaries = cast(column, &DataType::Binary)?;
            let values = binaries.as_binary::<i32>().iter();
            values.map(|bytes| bytes.map(bucket_of)).collect()
        }
        _ => {
            let integers = of_integers(column, |value| value)?;
            let integers = integers.as_primitive::<Int64Type>();
            integers.unary::<_, Int32Type>(|value| bucket_of(&value.to_le_bytes()))
        }
    };
    Ok(Arc::new(buckets))
}

#[cfg(test)]
mod tests {
    use arrow_array::Date32Array;
    use dredger_parquet::to_array;
    use serde_json::{Value, json};

    use super::*;
    use crate::metadata::values::from_json;

    fn applied(transform: &str, kind: &str, value: Value) -> i64 {
        let kind = Primitive::from(kind.to_owned());
        let transform = Transform::from(transform.to_owned());
        assert!(transform.can_sort(&kind));
        let literal = from_json(&value, &kind).unwrap();
        let column = to_array(&literal, &kind.arrow_type().unwrap()).unwrap();
        let results = cast(&transform.apply(&column).unwrap(), &DataType::Int64).unwrap();
        results.as_primitive::<Int64Type>().value(0)
    }

    #[test]
    fn buckets_follow_the_hashes_that_the_specification_lists() {
        let examples = [
            ("int", json!(34), 2_017_239_379),
            ("long", json!(34), 2_017_239_379),
            ("decimal(9,2)", json!("14.20"), -500_754_589),
            ("date", json!("2017-11-16"), -653_330_422),
            ("time", json!("22:31:08"), -662_762_989),
            ("timestamp", json!("2017-11-16T22:31:08"), -2_047_944_441),
            (
                "timestamptz",
                json!("2017-11-16T14:31:08.000001-08:00"),
                -1_207_196_810,
            ),
            (
                "timestamp_ns",
                json!("2017-11-16T22:31:08.000001001"),
                -1_207_196_810,
            ),
            ("string", json!("iceberg"), 1_210_000_089),
            (
                "uuid",
                json!("f79c3e09-677c-4bbd-a479-3f349cb785e7"),
                1_488_055_340,
            ),
            ("fixed[4]", json!("00010203"), -188_683_207),
            ("binary", json!("00010203"), -188_683_207),
        ];
        for (kind, value, hash) in examples {
            let expected = i64::from((hash & i32::MAX) % 1_000_003);
            assert_eq!(applied("bucket[1000003]", kind, value), expected, "{kind}");
        }
    }

    #[test]
    fn times_and_numbers_below_zero_round_down() {
        for transform in ["year", "month", "day", "hour"] {
            assert_eq!(
                applied(
                    transform,
                    "timestamp_ns",
                    json!("1969-12-31T23:59:59.999999999")
                ),
                -1
            );
            assert_eq!(
                applied(transform, "timestamp", json!("1970-01-01T00:59:59")),
                0
            );
        }
        assert_eq!(applied("month", "date", json!("2400-03-01")), 430 * 12 + 2);
        assert_eq!(applied("truncate[10]", "int", json!(-1)), -1);
    }

    #[test]
    fn the_farthest_dates_have_their_years() {
        let dates: ArrayRef = Arc::new(Date32Array::from(vec![i32::MIN, i32::MAX]));
        let years = Transform::Year.apply(&dates).unwrap();
        let expected = [-5_877_641 - 1970, 5_881_580 - 1970];
        assert_eq!(years.as_primitive::<Int64Type>().values(), &expected);
    }

    #[test]
    fn a_transform_without_a_usable_number_is_unknown() {
        for name in ["bucket", "bucket[0]", "truncate[-1]", "truncate[4"] {
            assert_eq!(
                Transform::from(name.to_owned()),
                Transform::Unknown(name.into())
            );
        }
    }
}
