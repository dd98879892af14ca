//! Gives field ids to the columns of a file that has none, by their names.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde::Deserialize;

use crate::schema::{field_id, with_id};

/// The id of the field that goes by any of some names.
#[derive(Debug, Deserialize)]
pub struct MappedField {
    #[serde(rename = "field-id")]
    id: Option<i64>,
    #[serde(default)]
    names: Vec<String>,
    /// Those of a list and a map are called `element`, `key` and `value`.
    #[serde(default)]
    fields: Vec<MappedField>,
}

impl MappedField {
    pub fn new(id: i32, name: &str) -> Self {
        Self {
            id: Some(id.into()),
            names: vec![name.into()],
            fields: Vec::new(),
        }
    }
}

/// Whether `fields` have the ids that a reader would give them by their positions.
pub fn are_numbered_in_order(fields: &Fields) -> bool {
    let mut numbered = fields.iter().zip(1..);
    numbered.all(|(field, id): (_, u32)| {
        !field.data_type().is_nested() && field_id(field) == Some(&id.to_string())
    })
}

/// `None` if the file has ids of its own, which always win.
pub fn with_mapped_ids(fields: &Fields, mapping: &[MappedField]) -> Option<Fields> {
    if fields.iter().any(|field| field_id(field).is_some()) {
        return None;
    }
    Some(map_each(fields, mapping))
}

fn map_each(fields: &Fields, mapping: &[MappedField]) -> Fields {
    let mapped = fields.iter().map(|it| map_field(it, it.name(), mapping));
    mapped.collect()
}

fn map_field(field: &FieldRef, name: &str, mapping: &[MappedField]) -> FieldRef {
    let has_name = |mapped: &&MappedField| mapped.names.iter().any(|it| it == name);
    let Some(mapped) = mapping.iter().find(has_name) else {
        return field.clone();
    };
    let data_type = match field.data_type() {
        DataType::Struct(children) => DataType::Struct(map_each(children, &mapped.fields)),
        DataType::List(element) => DataType::List(map_field(element, "element", &mapped.fields)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(map_entry(entry, &mapped.fields), *is_sorted)
        }
        other => other.clone(),
    };
    let field = Field::clone(field).with_data_type(data_type);
    Arc::new(with_id(field, mapped.id))
}

fn map_entry(entry: &FieldRef, mapping: &[MappedField]) -> FieldRef {
    let DataType::Struct(parts) = entry.data_type() else {
        return entry.clone();
    };
    let named = parts.iter().zip(["key", "value"]);
    let parts = named.map(|(part, name)| map_field(part, name, mapping));
    Arc::new(Field::clone(entry).with_data_type(DataType::Struct(parts.collect())))
}
