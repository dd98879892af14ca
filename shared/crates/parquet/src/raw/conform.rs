//! Bringing a file's column to the table's current type, without changing a value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use dredger_base::{Error, Result};
use parquet_variant_compute::{VariantArray, unshred_variant};

use crate::schema::{
    field_id, is_needed, is_shredded, is_variant, position_by_name, repeated_default,
};

/// How a table's column is found in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    ByName,
    ById,
}

pub fn find_field(stored: &Fields, wanted: &Field, matching: Matching) -> Option<usize> {
    match field_id(wanted).filter(|_| matching == Matching::ById) {
        Some(id) => stored.iter().position(|field| field_id(field) == Some(id)),
        None => position_by_name(
            stored.iter().map(|field| field.name().as_str()),
            wanted.name(),
        ),
    }
}

/// Reorders, fills out and widens `array`, at any depth, into the type of `wanted`.
pub fn conform(array: &ArrayRef, wanted: &Field, matching: Matching) -> Result<ArrayRef> {
    Ok(match (array.data_type(), wanted.data_type()) {
        (DataType::Null, to) => new_null_array(to, array.len()),
        (from, to) if is_variant(wanted) && is_shredded(to) => {
            if from != to {
                return Err(mismatch(array, wanted));
            }
            array.clone()
        }
        (DataType::Struct(_), DataType::Struct(fields)) if is_variant(wanted) => {
            conform_variant(array, fields)?
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            Arc::new(conform_struct(array.as_struct(), fields, matching)?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = conform(list.values(), element, matching)?;
            let (offsets, nulls) = (list.offsets().clone(), list.nulls().cloned());
            Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, _)) => {
            let DataType::Struct(fields) = entry.data_type() else {
                return Err(mismatch(array, wanted));
            };
            let map = array.as_map();
            let parts = [map.keys(), map.values()].into_iter().zip(fields);
            let parts = parts
                .map(|(part, field)| conform(part, field, matching))
                .collect::<Result<_>>()?;
            let entries = StructArray::try_new(fields.clone(), parts, None)?;
            let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
            let conformed = MapArray::try_new(entry.clone(), offsets, entries, nulls, false);
            Arc::new(conformed?)
        }
        (from, to @ DataType::Decimal128(precision, _)) if keeps_values(from, to) => {
            let decimals = cast(array, to)?;
            // The writer would cut a value with more digits than its type allows down to the type's width.
            decimals
                .as_primitive::<Decimal128Type>()
                .validate_decimal_precision(*precision)?;
            decimals
        }
        (from, to) if from == to => array.clone(),
        (
            DataType::Timestamp(TimeUnit::Nanosecond, _),
            to @ DataType::Timestamp(TimeUnit::Nanosecond, _),
        ) => cast(&cast(array, &DataType::Int64)?, to)?,
        (DataType::Timestamp(unit, _), DataType::Timestamp(TimeUnit::Microsecond, zone)) => {
            to_micros(array, *unit, zone.clone())?
        }
        (from, to) if keeps_values(from, to) => cast(array, to)?,
        _ => return Err(mismatch(array, wanted)),
    })
}

/// For a file without a field that may not be taken as null.
pub fn lacks(field: &Field) -> Error {
    let name = field.name();
    Error::refused(format!(
        "it lacks the field {name}, which may not be taken as null"
    ))
    .with_remedy("rewrite it with the engine that wrote it")
}

fn mismatch(array: &ArrayRef, wanted: &Field) -> Error {
    let (name, stored) = (wanted.name(), array.data_type());
    let cause = format!("it stores {name} as {stored}, not {}", wanted.data_type());
    Error::damaged(cause)
}

/// Fails on a value that does not fit, where Arrow's default would make it null.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        array,
        to,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )?)
}

fn keeps_values(from: &DataType, to: &DataType) -> bool {
    use DataType::{
        Binary, Date32, Decimal128, Decimal256, FixedSizeBinary, Float16, Float32, Float64,
        Timestamp, Utf8,
    };
    match (from, to) {
        (from, Float64) if from.is_integer() => from.primitive_width() <= Some(4),
        (from, to) if from.is_integer() => to.is_integer() || matches!(to, Decimal128(..)),
        (Decimal128(_, scale) | Decimal256(_, scale), Decimal128(_, new_scale)) => {
            new_scale >= scale
        }
        (Float16, Float32) | (Float16 | Float32, Float64) => true,
        (Date32, Timestamp(TimeUnit::Microsecond, None)) => true,
        (Binary, Utf8) | (Utf8 | FixedSizeBinary(_) | DataType::BinaryView, Binary) => true,
        _ => false,
    }
}

fn conform_struct(
    stored: &StructArray,
    fields: &Fields,
    matching: Matching,
) -> Result<StructArray> {
    let child = |field: &Arc<Field>| match find_field(stored.fields(), field, matching) {
        Some(at) => conform(stored.column(at), field, matching),
        None if is_needed(field) => Err(lacks(field)),
        None => {
            let default = repeated_default(field, stored.len())?;
            Ok(default.unwrap_or_else(|| new_null_array(field.data_type(), stored.len())))
        }
    };
    let children = fields.iter().map(child).collect::<Result<_>>()?;
    let nulls = stored.nulls().cloned();
    Ok(StructArray::try_new(fields.clone(), children, nulls)?)
}

/// Unshreds it, which gives the one layout that all files can share.
fn conform_variant(array: &ArrayRef, fields: &Fields) -> Result<ArrayRef> {
    let plain = match array.as_struct().column_by_name("typed_value") {
        Some(_) => unshred_variant(&VariantArray::try_new(array)?)?.into_inner(),
        None => array.as_struct().clone(),
    };
    Ok(Arc::new(conform_struct(&plain, fields, Matching::ByName)?))
}

/// Readers take the stored number as it is, whichever zone the file claims.
fn to_micros(array: &ArrayRef, unit: TimeUnit, zone: Option<Arc<str>>) -> Result<ArrayRef> {
    let numbers = cast(array, &DataType::Int64)?;
    let numbers = numbers.as_primitive::<Int64Type>();
    let convert = |number: i64| match unit {
        TimeUnit::Second => number.checked_mul(1_000_000),
        TimeUnit::Millisecond => number.checked_mul(1_000),
        TimeUnit::Microsecond => Some(number),
        TimeUnit::Nanosecond => (number % 1_000 == 0).then_some(number / 1_000),
    };
    let lossy = || Error::damaged("it holds a timestamp that microseconds cannot express");
    let micros = numbers
        .try_unary::<_, TimestampMicrosecondType, _>(|number| convert(number).ok_or_else(lossy))?;
    Ok(Arc::new(micros.with_timezone_opt(zone)))
}
