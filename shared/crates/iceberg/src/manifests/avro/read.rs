//! Reads Avro files as Iceberg uses them: fields are found by their ids, because writers name them differently.
//! Where a writer left the ids out, they are found by the names in the specification.

use std::io::Cursor;
use std::sync::Once;

use apache_avro::schema::{RecordField, RecordSchema};
use apache_avro::types::Value;
use apache_avro::validator::{RecordFieldNameValidator, set_record_field_name_validator};
use apache_avro::{AvroResult, Reader, Schema};
use bytes::Bytes;
use dredger_base::{Error, Result, limits};
use serde_json::Value as Json;

pub fn unreadable(error: apache_avro::Error) -> Error {
    Error::damaged(format!("it is not valid Avro: {error}")).with_source(error)
}

/// Some writers name a partition field as its column is named, which Avro's own rules may forbid.
struct AnyName;

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

/// The library takes these once for the process.
pub fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        apache_avro::util::max_allocation_bytes(limits::AVRO_BLOCK_BYTES as usize);
        let _ = set_record_field_name_validator(Box::new(AnyName));
    });
}

/// The ids of a record's fields, each with those of the record that it holds, if any.
#[derive(Default)]
struct Ids(Vec<(Option<i64>, Ids)>);

/// The record that a value of this type is, may be, or is a list of.
fn record_in(schema: &Schema) -> Option<&RecordSchema> {
    match schema {
        Schema::Record(record) => Some(record),
        Schema::Array(array) => record_in(&array.items),
        Schema::Union(union) => union.variants().iter().find_map(record_in),
        _ => None,
    }
}

fn id_of(field: &RecordField) -> Option<i64> {
    field
        .custom_attributes
        .get("field-id")
        .and_then(Json::as_i64)
}

impl Ids {
    fn of(schema: &Schema) -> Self {
        let fields = record_in(schema)
            .into_iter()
            .flat_map(|record| &record.fields);
        let ids = fields.map(|field| (id_of(field), Self::of(&field.schema)));
        Self(ids.collect())
    }

    fn has_gaps(&self) -> bool {
        self.0
            .iter()
            .any(|(id, inner)| id.is_none() || inner.has_gaps())
    }

    /// Gives each field that has no id that of its namesake in `standard`.
    fn fill_in(&mut self, schema: &Schema, standard: &Schema) {
        let (Some(record), Some(standard)) = (record_in(schema), record_in(standard)) else {
            return;
        };
        for ((id, inner), field) in self.0.iter_mut().zip(&record.fields) {
            // Java long wrote `added_data_files_count` for `added_files_count`.
            let is_namesake = |it: &&RecordField| {
                it.name == field.name || it.name == field.name.replace("_data_files_", "_files_")
            };
            if let Some(namesake) = standard.fields.iter().find(is_namesake) {
                *id = id.or(id_of(namesake));
                inner.fill_in(&field.schema, &namesake.schema);
            }
        }
    }
}

/// A value that is not null.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    pub value: &'a Value,
    ids: &'a Ids,
}

impl<'a> Datum<'a> {
    fn new(value: &'a Value, ids: &'a Ids) -> Option<Self> {
        match value {
            Value::Null => None,
            Value::Union(_, inner) => Self::new(inner, ids),
            _ => Some(Self { value, ids }),
        }
    }

    pub fn has_field(self, id: i32) -> bool {
        self.ids.0.iter().any(|(it, _)| *it == Some(id.into()))
    }

    /// `None` if the field is absent or null.
    pub fn field(self, id: i32) -> Option<Self> {
        let mut ids = self.ids.0.iter();
        self.nth(ids.position(|(it, _)| *it == Some(id.into()))?)
    }

    pub fn nth(self, position: usize) -> Option<Self> {
        let Value::Record(fields) = self.value else {
            return None;
        };
        Self::new(&fields.get(position)?.1, &self.ids.0.get(position)?.1)
    }

    /// A field that may be absent, but not of another type.
    pub fn optional<T>(self, id: i32, read: impl FnOnce(Self) -> Option<T>) -> Result<Option<T>> {
        let wrong = || Error::damaged(format!("its field {id} is not valid"));
        self.field(id)
            .map(|field| read(field).ok_or_else(wrong))
            .transpose()
    }

    pub fn required<T>(self, id: i32, read: impl FnOnce(Self) -> Option<T>) -> Result<T> {
        self.optional(id, read)?
            .ok_or_else(|| Error::damaged(format!("it lacks the field {id}")))
    }

    pub fn long(self) -> Option<i64> {
        match self.value {
            Value::Int(number) => Some((*number).into()),
            Value::Long(number) => Some(*number),
            _ => None,
        }
    }

    pub fn int(self) -> Option<i32> {
        self.long()?.try_into().ok()
    }

    pub fn count(self) -> Option<u64> {
        self.long()?.try_into().ok()
    }

    pub fn boolean(self) -> Option<bool> {
        match self.value {
            Value::Boolean(value) => Some(*value),
            _ => None,
        }
    }

    pub fn text(self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            _ => None,
        }
    }

    pub fn bytes(self) -> Option<Vec<u8>> {
        match self.value {
            Value::Bytes(bytes) | Value::Fixed(_, bytes) => Some(bytes.clone()),
            _ => None,
        }
    }

    pub fn list<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<Vec<T>> {
        let Value::Array(items) = self.value else {
            return None;
        };
        items
            .iter()
            .map(|item| read(Self::new(item, self.ids)?))
            .collect()
    }

    /// A map from field ids, which is stored as a list of pairs.
    pub fn by_id<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<Vec<(i32, T)>> {
        self.list(|pair| Some((pair.nth(0)?.int()?, read(pair.nth(1)?)?)))
    }
}

/// A file that is being read.
pub struct AvroFile {
    reader: Reader<'static, Cursor<Bytes>>,
    ids: Ids,
}

impl AvroFile {
    /// `standard` gives the schema that Dredger would write for such a file.
    pub fn open(bytes: Bytes, standard: impl FnOnce() -> Json) -> Result<Self> {
        configure();
        let reader = Reader::new(Cursor::new(bytes)).map_err(unreadable)?;
        let mut ids = Ids::of(reader.writer_schema());
        if ids.has_gaps() {
            ids.fill_in(
                reader.writer_schema(),
                &Schema::parse(standard()).map_err(unreadable)?,
            );
        }
        Ok(Self { reader, ids })
    }

    pub fn header(&self, key: &str) -> Option<&[u8]> {
        self.reader.user_metadata().get(key).map(Vec::as_slice)
    }

    /// `None` after the last record.
    pub fn next<T>(&mut self, read: impl FnOnce(Datum) -> Result<T>) -> Result<Option<T>> {
        let Some(value) = self.reader.next().transpose().map_err(unreadable)? else {
            return Ok(None);
        };
        let record = Datum::new(&value, &self.ids)
            .ok_or_else(|| Error::damaged("it holds a null record"))?;
        read(record).map(Some)
    }
}
