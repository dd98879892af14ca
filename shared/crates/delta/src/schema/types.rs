//! Delta's primitive types, and the changes between them that the protocol allows.

use arrow_schema::DataType::{
    self, Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, Timestamp,
};
use arrow_schema::TimeUnit;
use dredger_base::{Error, Result};
use serde_json::Value;

/// Refuses a column whose `delta.typeChanges` holds a change that the protocol does not list.
pub fn check_type_changes(changes: &Value) -> Result<()> {
    for change in changes.as_array().into_iter().flatten() {
        let [from, to] = ["fromType", "toType"].map(|key| change[key].as_str().unwrap_or_default());
        if !primitive_type(from)
            .zip(primitive_type(to))
            .is_some_and(|(from, to)| is_widening(&from, &to))
        {
            return Err(Error::refused(format!(
                "typeWidening from {from} to {to} is not in the Delta protocol"
            ))
            .with_remedy("maintain this table with its writer"));
        }
    }
    Ok(())
}

fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (Int8, Int16) | (Int8 | Int16, Int32) | (Int8 | Int16 | Int32, Int64 | Float64) => true,
        (Float32, Float64) | (Date32, Timestamp(_, None)) => true,
        (Int8 | Int16 | Int32, Decimal128(..)) => is_widening(&Decimal128(10, 0), to),
        (Int64, Decimal128(..)) => is_widening(&Decimal128(20, 0), to),
        (Decimal128(precision, scale), Decimal128(new_precision, new_scale)) => {
            new_scale >= scale && *new_precision as i8 - new_scale >= *precision as i8 - scale
        }
        _ => from == to,
    }
}

pub fn primitive_type(name: &str) -> Option<DataType> {
    Some(match name.split('(').next()? {
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" | "char" | "varchar" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "decimal" if name == "decimal" => DataType::Decimal128(10, 0),
        "decimal" => {
            let (precision, scale) = name
                .strip_prefix("decimal(")?
                .strip_suffix(')')?
                .split_once(',')?;
            let precision = precision.trim().parse().ok();
            let precision = precision.filter(|it| (1..=38).contains(it))?;
            let scale = scale.trim().parse().ok();
            let scale = scale.filter(|it| (0..=precision as i8).contains(it))?;
            DataType::Decimal128(precision, scale)
        }
        _ => return None,
    })
}
