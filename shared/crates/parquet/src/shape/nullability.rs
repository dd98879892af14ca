//! Fields that the table declares NOT NULL inside structs, lists and maps.
//!
//! Some readers refuse a file in which such a field is optional, but real files do hold nulls in them. So rows are read
//! with every nested field optional, and made strict just before they are encoded. A field in which a null turns up is
//! written as optional after all.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef};
use dredger_base::{Error, Result};

use crate::fault::{Culprit, Fault, FieldPath};
use crate::schema::is_variant;

/// The column as it is read: optional wherever that may be given up.
pub fn lenient(column: &Field) -> Field {
    if column.data_type().is_nested() {
        relaxed(column, &mut Vec::new(), &|_| true)
    } else {
        column.clone()
    }
}

/// The column with the field at `path` optional.
pub fn allowing_nulls_in(column: &Field, path: &[String]) -> Field {
    relaxed(column, &mut Vec::new(), &|candidate| candidate == path)
}

fn relaxed(field: &Field, path: &mut FieldPath, is_chosen: &dyn Fn(&[String]) -> bool) -> Field {
    path.push(field.name().clone());
    let is_nullable = field.is_nullable() || is_chosen(path);
    let mut relax = |child: &FieldRef| Arc::new(relaxed(child, path, is_chosen));
    let data_type = match field.data_type() {
        DataType::Struct(children) if !is_variant(field) => {
            DataType::Struct(children.iter().map(relax).collect())
        }
        DataType::List(element) => DataType::List(relax(element)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(with_required_key(&relax(entry)), *is_sorted)
        }
        other => other.clone(),
    };
    path.pop();
    field
        .clone()
        .with_data_type(data_type)
        .with_nullable(is_nullable)
}

/// A map's entries and keys are required in any case.
fn with_required_key(entry: &Field) -> FieldRef {
    let DataType::Struct(parts) = entry.data_type() else {
        return Arc::new(entry.clone());
    };
    let key = parts[0].as_ref().clone().with_nullable(false);
    let parts = vec![Arc::new(key), parts[1].clone()];
    let entry = entry.clone().with_data_type(DataType::Struct(parts.into()));
    Arc::new(entry.with_nullable(false))
}

/// Gives a leniently read column the type of `strict`, or blames the required field that holds a null.
pub fn make_strict(column: &ArrayRef, strict: &Field) -> Result<ArrayRef, Fault> {
    tighten(column, strict, None, &mut Vec::new())
}

/// `absent` marks the rows in which a struct above is null. Those need no value.
fn tighten(
    array: &ArrayRef,
    field: &Field,
    absent: Option<&NullBuffer>,
    path: &mut FieldPath,
) -> Result<ArrayRef, Fault> {
    path.push(field.name().clone());
    let nulls = NullBuffer::union(absent, array.nulls());
    let count = |nulls: Option<&NullBuffer>| nulls.map_or(0, NullBuffer::null_count);
    if !field.is_nullable() && count(nulls.as_ref()) > count(absent) {
        let error = Error::damaged(format!(
            "{} has nulls, which the table forbids",
            path.join(".")
        ));
        return Err(Fault {
            culprit: Culprit::RequiredField(path.clone()),
            error,
        });
    }
    let strict: ArrayRef = match field.data_type() {
        same if same == array.data_type() => array.clone(),
        DataType::Struct(fields) => {
            let children = array.as_struct().columns().iter().zip(fields);
            let children =
                children.map(|(child, field)| tighten(child, field, nulls.as_ref(), path));
            let children = children.collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.clone(), children, nulls)?)
        }
        DataType::List(element) => {
            let list = array.as_list::<i32>();
            let values = tighten(list.values(), element, None, path)?;
            let offsets = list.offsets().clone();
            Arc::new(ListArray::try_new(element.clone(), offsets, values, nulls)?)
        }
        DataType::Map(entry, is_sorted) => {
            let map = array.as_map();
            let entries: ArrayRef = Arc::new(map.entries().clone());
            let entries = tighten(&entries, entry, None, path)?.as_struct().clone();
            let offsets = map.offsets().clone();
            let map = MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted);
            Arc::new(map?)
        }
        _ => array.clone(),
    };
    path.pop();
    Ok(strict)
}
