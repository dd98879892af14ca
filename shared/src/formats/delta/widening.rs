//! The type changes that the protocol allows.

use arrow_schema::DataType::{
    self, Date32, Decimal128, Float32, Float64, Int8, Int16, Int32, Int64, Timestamp,
};
use serde_json::Value;

use super::schema::primitive_type;
use crate::error::{Error, Result};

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
