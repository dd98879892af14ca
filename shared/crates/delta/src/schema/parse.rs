//! Parses a Delta schema, with the physical names and ids that its files use.

use arrow_schema::DataType;
use dredger_base::{Error, Result, limits};
use dredger_parquet::{Column, Schema, Type};
use serde_json::Value;

use super::types::{check_type_changes, primitive_type};

/// How a table's columns are found in its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnMapping {
    None,
    Name,
    Id,
}

pub fn parse_schema(json: &str, mapping: ColumnMapping) -> Result<Schema> {
    let root: Value = serde_json::from_str(json).map_err(|error| {
        Error::damaged(&error)
            .with_source(error)
            .about("the table's schema")
    })?;
    Ok(Schema {
        columns: parse_columns(&root, mapping, 1)?,
    })
}

fn parse_columns(parent: &Value, mapping: ColumnMapping, depth: usize) -> Result<Vec<Column>> {
    let fields = parent["fields"]
        .as_array()
        .ok_or_else(|| Error::damaged("the table's schema has no fields"))?;
    fields
        .iter()
        .map(|field| parse_column(field, mapping, depth))
        .collect()
}

fn parse_column(field: &Value, mapping: ColumnMapping, depth: usize) -> Result<Column> {
    let name = field["name"]
        .as_str()
        .ok_or_else(|| Error::damaged("a column in the table's schema has no name"))?;
    let in_column = |error: Error| error.about(format!("column {name}"));
    check_type_changes(&field["metadata"]["delta.typeChanges"]).map_err(in_column)?;
    let mapped = if mapping == ColumnMapping::None {
        &Value::Null
    } else {
        &field["metadata"]
    };
    let nested_ids = mapped["delta.columnMapping.nested.ids"]
        .as_object()
        .into_iter()
        .flatten();
    Ok(Column {
        name: name.into(),
        physical_name: mapped["delta.columnMapping.physicalName"]
            .as_str()
            .unwrap_or(name)
            .into(),
        id: mapped["delta.columnMapping.id"].as_i64(),
        nested_ids: nested_ids
            .filter_map(|(path, id)| Some((path.clone(), id.as_i64()?)))
            .collect(),
        nullable: field["nullable"].as_bool().unwrap_or(true),
        is_user_defined: field["type"]["type"] == "udt",
        kind: parse_type(&field["type"], mapping, depth)
            .map_err(|e| if depth == 1 { in_column(e) } else { e })?,
    })
}

fn parse_type(json: &Value, mapping: ColumnMapping, depth: usize) -> Result<Type> {
    if depth > limits::SCHEMA_DEPTH {
        return Err(Error::refused(format!(
            "it nests deeper than the limit of {} levels",
            limits::SCHEMA_DEPTH
        )));
    }
    let child = |key: &str| parse_type(&json[key], mapping, depth + 1).map(Box::new);
    let allows_nulls = |key: &str| json[key].as_bool().unwrap_or(true);
    match json.as_str().or(json["type"].as_str()).unwrap_or_default() {
        "struct" => Ok(Type::Struct(parse_columns(json, mapping, depth + 1)?)),
        "array" => Ok(Type::Array {
            element: child("elementType")?,
            may_hold_nulls: allows_nulls("containsNull"),
        }),
        "map" => Ok(Type::Map {
            key: child("keyType")?,
            value: child("valueType")?,
            may_hold_nulls: allows_nulls("valueContainsNull"),
        }),
        "udt" => Ok(*child("sqlType")?),
        "variant" => Ok(Type::Variant),
        "void" | "null" => Ok(Type::Void),
        "interval year" | "interval month" | "interval year to month" => {
            Ok(Type::Interval(DataType::Int32))
        }
        name if name.starts_with("interval ") => Ok(Type::Interval(DataType::Int64)),
        name => primitive_type(name).map(Type::Primitive).ok_or_else(|| {
            Error::refused(format!("the type \"{name}\" is unknown"))
                .with_remedy("maintain this table with its writer")
        }),
    }
}
