//! From a table's schema to the columns of the files that are written for it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField};
use dredger_base::{Error, Result, limits};
use dredger_parquet::{
    Input, Lineage, MappedField, Matching, OutputSchema, Role, as_needed, schema, to_array,
    uuid_field, variant_field, with_default, with_id,
};

use crate::metadata::{
    Field, Literal, Metadata, Nested, Primitive, Spec, Transform, Type, from_json, unsupported,
};

const ROW_ID: (&str, i64) = ("_row_id", 2_147_483_540);
const LAST_UPDATED: (&str, i64) = ("_last_updated_sequence_number", 2_147_483_539);
pub const NAME_MAPPING_PROPERTY: &str = "schema.name-mapping.default";

/// Turns a table's fields into Arrow's.
pub struct Converter {
    /// The fields that some spec partitions by, unchanged. A file need not store those.
    identity_sources: HashSet<i32>,
}

impl Converter {
    pub fn new(metadata: &Metadata) -> Self {
        let fields = metadata
            .partition_specs
            .iter()
            .flat_map(|spec| &spec.fields);
        let identities = fields.filter(|field| field.transform == Transform::Identity);
        Self {
            identity_sources: identities.map(|field| field.source_id).collect(),
        }
    }

    /// `depth` is zero for a column. `None` for a field that is never stored.
    pub fn field(&self, field: &Field, depth: usize) -> Result<Option<ArrowField>> {
        if field.primitive() == Some(&Primitive::Unknown) {
            return Ok(None);
        }
        let converted = self
            .typed(&field.name, field.id, &field.kind, depth)?
            .with_nullable(!field.required);
        let is_identity_source = self.identity_sources.contains(&field.id);
        if field.initial_default.is_none() && !is_identity_source {
            return Ok(Some(converted));
        }
        Ok(Some(match (depth, default_of(field)?) {
            // `give_constants` fills it in, file by file.
            (0, _) if stored_kind(field).is_some() => converted,
            (_, Some(default)) if !is_identity_source => with_default(converted, &default)?,
            // Nothing fills it in, so a file that lacks it is left alone.
            _ => as_needed(converted),
        }))
    }

    fn typed(&self, name: &str, id: i32, kind: &Type, depth: usize) -> Result<ArrowField> {
        if depth > limits::SCHEMA_DEPTH {
            return Err(unsupported(format!(
                "it is nested more than {} deep",
                limits::SCHEMA_DEPTH
            )));
        }
        let field = match kind {
            Type::Primitive(Primitive::Uuid) => uuid_field(name),
            Type::Primitive(Primitive::Variant) => variant_field(name),
            Type::Primitive(Primitive::Unsupported(kind)) => {
                return Err(unsupported(format!("the type {kind} is not supported")));
            }
            Type::Primitive(primitive) => {
                let data_type = primitive.arrow_type();
                let data_type = data_type.ok_or_else(|| {
                    unsupported("the type unknown cannot be stored in a list or map")
                })?;
                ArrowField::new(name, data_type, true)
            }
            Type::Nested(nested) => ArrowField::new(name, self.nested(nested, depth + 1)?, true),
        };
        Ok(with_id(field, Some(id.into())))
    }

    fn nested(&self, nested: &Nested, depth: usize) -> Result<DataType> {
        Ok(match nested {
            Nested::Struct { fields } => {
                let children = fields
                    .iter()
                    .filter_map(|field| self.field(field, depth).transpose());
                let children: Vec<ArrowField> = children.collect::<Result<_>>()?;
                if children.is_empty() {
                    return Err(unsupported("an empty struct cannot be stored in Parquet"));
                }
                DataType::Struct(children.into())
            }
            Nested::List {
                element_id,
                element,
                element_required,
            } => {
                let element = self.typed("element", *element_id, element, depth)?;
                DataType::List(Arc::new(element.with_nullable(!element_required)))
            }
            Nested::Map {
                key_id,
                key,
                value_id,
                value,
                value_required,
            } => {
                let key = self.typed("key", *key_id, key, depth)?.with_nullable(false);
                let value = self
                    .typed("value", *value_id, value, depth)?
                    .with_nullable(!value_required);
                DataType::Map(
                    Arc::new(ArrowField::new_struct("key_value", vec![key, value], false)),
                    false,
                )
            }
        })
    }
}

/// The type of a field that is stored as one Parquet column.
fn stored_kind(field: &Field) -> Option<&Primitive> {
    field.primitive().filter(|kind| kind.arrow_type().is_some())
}

/// The value of such a field in the files that were written before it was added.
fn default_of(field: &Field) -> Result<Option<Literal>> {
    let Some((json, kind)) = field.initial_default.as_ref().zip(stored_kind(field)) else {
        return Ok(None);
    };
    let invalid = || Error::damaged(format!("the default of {} is not valid", field.name));
    from_json(json, kind).map(Some).ok_or_else(invalid)
}

/// Finds `columns` in files by their ids, and in files without ids by the table's name mapping.
pub fn matched_by_id(
    metadata: &Metadata,
    columns: Vec<(ArrowField, Role)>,
) -> Result<OutputSchema> {
    let parse = |text: &str| {
        serde_json::from_str::<Arc<[MappedField]>>(text).map_err(|_| "a name mapping in JSON")
    };
    let mut schema = OutputSchema::new(columns, Matching::ById)?;
    let given = metadata.properties.parse(NAME_MAPPING_PROPERTY, parse)?;
    let assumed = || {
        let columns = metadata.columns().iter();
        columns
            .map(|it| MappedField::new(it.id, &it.name))
            .collect()
    };
    schema.schemas.is_mapping_assumed = given.is_none();
    schema.schemas.name_mapping = Some(given.unwrap_or_else(assumed));
    Ok(schema)
}

/// Every column is written, those that the table is partitioned by too.
pub fn output_schema_of(metadata: &Metadata) -> Result<OutputSchema> {
    let converter = Converter::new(metadata);
    let mut columns = Vec::new();
    for column in metadata.columns() {
        let field = converter
            .field(column, 0)
            .map_err(|error| error.about(format!("column {}", column.name)))?;
        columns.extend(field.map(|field| (field, Role::Data)));
    }
    if metadata.format_version >= 3 {
        for ((name, id), role) in [
            (ROW_ID, Role::RowId),
            (LAST_UPDATED, Role::RowCommitVersion),
        ] {
            columns.push((
                with_id(ArrowField::new(name, DataType::Int64, true), Some(id)),
                role,
            ));
        }
    }
    let mut schema = matched_by_id(metadata, columns)?;
    schema.lineage = Lineage::Optional;
    // Spark's vectorised reader fails on the others in older releases of Iceberg.
    schema.may_choose_encodings = false;
    schema.fully_annotated()
}

/// Tells `input`, a file of this partition, the values of those of `columns` that it does not store.
pub fn give_constants<'a>(
    input: &mut Input,
    columns: impl Iterator<Item = &'a Field>,
    spec: &Spec,
    partition: &[Option<Literal>],
) -> Result<()> {
    let identities = spec
        .fields
        .iter()
        .filter(|field| field.transform == Transform::Identity);
    input.partitioned_by = identities
        .map(|field| field.source_id.to_string())
        .collect();
    let mut constants = Vec::new();
    for column in columns {
        let Some(data_type) = column.primitive().and_then(Primitive::arrow_type) else {
            continue;
        };
        let mut fields = spec.fields.iter().zip(partition);
        let identity =
            fields.find(|(it, _)| it.transform == Transform::Identity && it.source_id == column.id);
        let value = match identity {
            Some((_, value)) => value.clone(),
            None => default_of(column)?,
        };
        if let Some(value) = value {
            constants.push((column.id.to_string(), to_array(&value, &data_type)?));
        }
    }
    input.constants = constants.into();
    Ok(())
}

/// The columns as the planner knows them. It looks only into structs.
pub fn planner_columns(fields: &[Field]) -> Vec<schema::Column> {
    let column = |field: &Field| schema::Column {
        name: field.name.clone(),
        physical_name: field.name.clone(),
        id: Some(field.id.into()),
        nested_ids: Default::default(),
        nullable: !field.required,
        is_user_defined: false,
        kind: match field.primitive().and_then(Primitive::arrow_type) {
            Some(data_type) => schema::Type::Primitive(data_type),
            None => schema::Type::Struct(planner_columns(field.children())),
        },
    };
    fields.iter().map(column).collect()
}
