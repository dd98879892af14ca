//! The Arrow fields in which a table's columns are written.

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use dredger_base::{Error, Result};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::columns::{Column, Type};

/// Marks the struct that stores a variant. It stays in memory: Arrow metadata is never written.
const VARIANT_MARK: &str = "dredger.variant";

/// Marks a field for which a null would be wrong where a file lacks it.
const NEEDED_MARK: &str = "dredger.needed";
/// Marks sixteen bytes that are a UUID.
const UUID_MARK: &str = "dredger.uuid";

fn marked(mut field: Field, mark: &str) -> Field {
    field.metadata_mut().insert(mark.into(), String::new());
    field
}

pub fn as_needed(field: Field) -> Field {
    marked(field, NEEDED_MARK)
}

pub fn is_needed(field: &Field) -> bool {
    field.metadata().contains_key(NEEDED_MARK)
}

pub fn uuid_field(name: &str) -> Field {
    let field = Field::new(name, DataType::FixedSizeBinary(16), true);
    marked(field, UUID_MARK)
}

pub fn is_uuid(field: &Field) -> bool {
    field.metadata().contains_key(UUID_MARK)
}

pub fn variant_field(name: &str) -> Field {
    marked(Field::new(name, unshredded_variant(), true), VARIANT_MARK)
}

pub fn is_variant(field: &Field) -> bool {
    field.metadata().contains_key(VARIANT_MARK)
}

/// The parts are in Spark's order, because some of its releases read the two by position.
pub fn unshredded_variant() -> DataType {
    let parts = ["value", "metadata"].map(|name| Field::new(name, DataType::Binary, false));
    DataType::Struct(parts.to_vec().into())
}

/// Whether a variant of this type keeps some of its fields in columns of their own.
pub fn is_shredded(variant: &DataType) -> bool {
    matches!(variant, DataType::Struct(parts) if parts.find("typed_value").is_some())
}

pub fn field_id(field: &Field) -> Option<&str> {
    field
        .metadata()
        .get(PARQUET_FIELD_ID_META_KEY)
        .map(String::as_str)
}

pub fn with_id(mut field: Field, id: Option<i64>) -> Field {
    field
        .metadata_mut()
        .extend(id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())));
    field
}

impl Column {
    /// `None` for a void column, which files do not store.
    pub fn to_field(&self) -> Result<Option<Field>> {
        self.nested_field()
            .map_err(|error| error.about(format!("column {}", self.name)))
    }

    fn nested_field(&self) -> Result<Option<Field>> {
        if self.kind == Type::Void {
            return Ok(None);
        }
        let field = self.field_of(&self.kind, &self.physical_name, &self.physical_name)?;
        Ok(Some(with_id(field, self.id).with_nullable(self.nullable)))
    }

    fn field_of(&self, kind: &Type, name: &str, path: &str) -> Result<Field> {
        let child = |kind: &Type, name: &str| {
            let path = format!("{path}.{name}");
            self.field_of(kind, name, &path)
                .map(|field| with_id(field, self.nested_ids.get(&path).copied()))
        };
        let unstorable = |what| {
            Error::refused(format!("{what} cannot be stored in Parquet"))
                .with_remedy("give it another type")
        };
        let data_type = match kind {
            Type::Primitive(data_type) | Type::Interval(data_type) => data_type.clone(),
            Type::Array {
                element,
                may_hold_nulls,
            } => DataType::List(Arc::new(
                child(element, "element")?.with_nullable(*may_hold_nulls),
            )),
            Type::Map {
                key,
                value,
                may_hold_nulls,
            } => {
                let entry = vec![
                    child(key, "key")?.with_nullable(false),
                    child(value, "value")?.with_nullable(*may_hold_nulls),
                ];
                DataType::Map(
                    Arc::new(Field::new_struct("key_value", entry, false)),
                    false,
                )
            }
            Type::Struct(columns) => {
                let fields = columns
                    .iter()
                    .filter_map(|column| column.nested_field().transpose());
                let fields: Vec<Field> = fields.collect::<Result<_>>()?;
                if fields.is_empty() {
                    return Err(unstorable("a struct that is empty or all void"));
                }
                DataType::Struct(fields.into())
            }
            Type::Variant => return Ok(variant_field(name)),
            Type::Void => return Err(unstorable("void inside an array or map")),
        };
        Ok(Field::new(name, data_type, true))
    }
}
