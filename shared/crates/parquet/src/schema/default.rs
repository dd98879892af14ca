//! Single values as arrays, and the value that a nested field has in the files that lack it.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float64Array,
    Int32Array, Int64Array, StringArray, UInt32Array,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use dredger_base::{Error, Result};

use super::stats::Bound;

/// Holds the default, as JSON. It stays in memory: Arrow metadata is never written.
const DEFAULT_MARK: &str = "dredger.default";

pub fn with_default(mut field: Field, value: &Bound) -> Result<Field> {
    let text = serde_json::to_string(value)?;
    field.metadata_mut().insert(DEFAULT_MARK.into(), text);
    Ok(field)
}

pub fn has_default(field: &Field) -> bool {
    field.metadata().contains_key(DEFAULT_MARK)
}

/// The field's default, `rows` times over. `None` if it has none.
pub fn repeated_default(field: &Field, rows: usize) -> Result<Option<ArrayRef>> {
    let Some(text) = field.metadata().get(DEFAULT_MARK) else {
        return Ok(None);
    };
    let value = to_array(&serde_json::from_str(text)?, field.data_type())?;
    Ok(Some(take(&value, &UInt32Array::from(vec![0; rows]), None)?))
}

/// An array of that one value.
pub fn to_array(value: &Bound, data_type: &DataType) -> Result<ArrayRef> {
    let unfit = || Error::damaged(format!("a partition value or a default is no {data_type}"));
    let array: ArrayRef = match (value, data_type) {
        (Bound::Boolean(value), _) => Arc::new(BooleanArray::from(vec![*value])),
        (Bound::Integer(value), DataType::Decimal128(precision, scale)) => Arc::new(
            Decimal128Array::from(vec![*value]).with_precision_and_scale(*precision, *scale)?,
        ),
        (Bound::Integer(value), DataType::Date32) => Arc::new(Int32Array::from(vec![
            i32::try_from(*value).map_err(|_| unfit())?,
        ])),
        (Bound::Integer(value), _) => Arc::new(Int64Array::from(vec![
            i64::try_from(*value).map_err(|_| unfit())?,
        ])),
        (Bound::Float(value), _) => Arc::new(Float64Array::from(vec![*value])),
        (Bound::Bytes(bytes), DataType::Utf8) => Arc::new(StringArray::from(vec![
            std::str::from_utf8(bytes).map_err(|_| unfit())?,
        ])),
        (Bound::Bytes(bytes), DataType::FixedSizeBinary(_)) => {
            Arc::new(FixedSizeBinaryArray::try_from_iter([bytes].into_iter())?)
        }
        (Bound::Bytes(bytes), _) => Arc::new(BinaryArray::from_iter_values([bytes])),
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(&array, data_type, &strict)?)
}
