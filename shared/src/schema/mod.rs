//! A Delta schema, parsed, with the physical names and ids that its files use.

mod fields;
mod partitions;
mod stats;
mod widening;

use std::collections::BTreeMap;

use arrow_schema::{DataType, TimeUnit};
use serde_json::Value;

pub use self::fields::{field_id, is_variant, with_id};
pub use self::partitions::parse_partition_values;
pub use self::stats::{Bound, ColumnStatistics, StatsColumn, StatsKind, stats_fields};
use crate::error::{Error, Result};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnMapping {
    None,
    Name,
    Id,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub physical_name: String,
    id: Option<i64>,
    /// Ids of the elements, keys and values below this column, by dotted path.
    nested_ids: BTreeMap<String, i64>,
    nullable: bool,
    /// A user-defined type, which is stored as `kind` but has the statistics of one opaque value.
    is_user_defined: bool,
    pub kind: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Primitive(DataType),
    /// Stored as a bare integer.
    Interval(DataType),
    Struct(Vec<Column>),
    Array {
        element: Box<Type>,
        may_hold_nulls: bool,
    },
    Map {
        key: Box<Type>,
        value: Box<Type>,
        may_hold_nulls: bool,
    },
    Variant,
    Void,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub columns: Vec<Column>,
    pub mapping: ColumnMapping,
}

/// The type of Delta's `timestamp`.
pub fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

/// Finds a name as it is written, or else in another letter case.
pub fn position_by_name<'a>(mut names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let wanted = wanted.to_lowercase();
        names.position(|name| name.to_lowercase() == wanted)
    })
}

fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    position_by_name(columns.iter().map(|column| column.name.as_str()), name).map(|at| &columns[at])
}

impl Schema {
    pub fn parse(json: &str, mapping: ColumnMapping) -> Result<Self> {
        let root: Value =
            serde_json::from_str(json).map_err(|error| Error::damaged(error).about("the table's schema"))?;
        Ok(Self { columns: parse_columns(&root, mapping, 1)?, mapping })
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        find(&self.columns, name)
    }

    /// The physical path of the column that users know by `path`.
    pub fn physical_path(&self, path: &[String]) -> Option<Vec<String>> {
        let mut columns = self.columns.as_slice();
        let step = |name: &String| {
            let column = find(columns, name)?;
            columns = if let Type::Struct(children) = &column.kind { children } else { &[] };
            Some(column.physical_name.clone())
        };
        let nested: Option<Vec<String>> = path.iter().map(step).collect();
        nested.or_else(|| Some(vec![self.column(&path.join("."))?.physical_name.clone()]))
    }
}

fn parse_columns(parent: &Value, mapping: ColumnMapping, depth: usize) -> Result<Vec<Column>> {
    let fields = parent["fields"].as_array().ok_or_else(|| Error::damaged("the table's schema has no fields"))?;
    fields.iter().map(|field| parse_column(field, mapping, depth)).collect()
}

fn parse_column(field: &Value, mapping: ColumnMapping, depth: usize) -> Result<Column> {
    let name = field["name"].as_str().ok_or_else(|| Error::damaged("a column in the table's schema has no name"))?;
    let in_column = |error: Error| error.about(format!("column {name}"));
    widening::check(&field["metadata"]["delta.typeChanges"]).map_err(in_column)?;
    let mapped = if mapping == ColumnMapping::None { &Value::Null } else { &field["metadata"] };
    let nested_ids = mapped["delta.columnMapping.nested.ids"].as_object().into_iter().flatten();
    Ok(Column {
        name: name.into(),
        physical_name: mapped["delta.columnMapping.physicalName"].as_str().unwrap_or(name).into(),
        id: mapped["delta.columnMapping.id"].as_i64(),
        nested_ids: nested_ids.filter_map(|(path, id)| Some((path.clone(), id.as_i64()?))).collect(),
        nullable: field["nullable"].as_bool().unwrap_or(true),
        is_user_defined: field["type"]["type"] == "udt",
        kind: parse_type(&field["type"], mapping, depth).map_err(|e| if depth == 1 { in_column(e) } else { e })?,
    })
}

fn parse_type(json: &Value, mapping: ColumnMapping, depth: usize) -> Result<Type> {
    if depth > limits::SCHEMA_DEPTH {
        return Err(Error::refused(format!("it nests deeper than the limit of {} levels", limits::SCHEMA_DEPTH)));
    }
    let child = |key: &str| parse_type(&json[key], mapping, depth + 1).map(Box::new);
    let allows_nulls = |key: &str| json[key].as_bool().unwrap_or(true);
    match json.as_str().or(json["type"].as_str()).unwrap_or_default() {
        "struct" => Ok(Type::Struct(parse_columns(json, mapping, depth + 1)?)),
        "array" => Ok(Type::Array { element: child("elementType")?, may_hold_nulls: allows_nulls("containsNull") }),
        "map" => Ok(Type::Map {
            key: child("keyType")?,
            value: child("valueType")?,
            may_hold_nulls: allows_nulls("valueContainsNull"),
        }),
        "udt" => Ok(*child("sqlType")?),
        "variant" => Ok(Type::Variant),
        "void" | "null" => Ok(Type::Void),
        "interval year" | "interval month" | "interval year to month" => Ok(Type::Interval(DataType::Int32)),
        name if name.starts_with("interval ") => Ok(Type::Interval(DataType::Int64)),
        name => primitive(name).map(Type::Primitive).ok_or_else(|| {
            Error::refused(format!("the type \"{name}\" is unknown; maintain this table with its writer"))
        }),
    }
}

fn primitive(name: &str) -> Option<DataType> {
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
        "timestamp" => instant_type(),
        "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "decimal" if name == "decimal" => DataType::Decimal128(10, 0),
        "decimal" => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let precision = precision.trim().parse().ok().filter(|precision| (1..=38).contains(precision))?;
            let scale = scale.trim().parse().ok().filter(|scale| (0..=precision as i8).contains(scale))?;
            DataType::Decimal128(precision, scale)
        }
        _ => return None,
    })
}
