//! The partition values of one spec: their types, and how manifests store them.

use apache_avro::types::Value;
use arrow_schema::TimeUnit;
use dredger_base::{Error, Result};
use dredger_table::Partition;
use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::avro::{Datum, optional, record_type};
use crate::metadata::{Literal, Metadata, Primitive, Spec, Transform, describe, from_big_endian};

/// A spec, with the type of each of its fields.
#[derive(Clone, Debug)]
pub struct Partitioning {
    pub spec: Spec,
    pub types: Vec<Primitive>,
}

impl Partitioning {
    pub(crate) fn none() -> Self {
        Self {
            spec: Spec {
                id: 0,
                fields: Vec::new(),
            },
            types: Vec::new(),
        }
    }
    pub fn new(metadata: &Metadata, spec: &Spec) -> Result<Self> {
        let types = spec
            .fields
            .iter()
            .map(|field| metadata.partition_type(field));
        Ok(Self {
            types: types.collect::<Result<_>>()?,
            spec: spec.clone(),
        })
    }

    /// Equal for two files of this spec only if they are in one partition.
    pub fn describe(&self, values: &[Option<Literal>]) -> Partition {
        let fields = self.spec.fields.iter().zip(&self.types).zip(values);
        let texts = fields
            .map(|((field, kind), value)| Some(describe(value.as_ref()?, &field.transform, kind)));
        texts.collect()
    }

    pub(crate) fn read(&self, partition: Datum) -> Result<Vec<Option<Literal>>> {
        let mut values = Vec::new();
        for (field, kind) in self.spec.fields.iter().zip(&self.types) {
            if !partition.has_field(field.field_id) && field.transform != Transform::Void {
                return Err(Error::damaged(format!(
                    "it lacks the partition field {}",
                    field.name
                )));
            }
            values
                .push(partition.optional(field.field_id, |stored| from_avro(stored.value, kind))?);
        }
        Ok(values)
    }

    pub(crate) fn avro_type(&self) -> Json {
        let fields = self.spec.fields.iter().zip(&self.types);
        let fields = fields.map(|(it, kind)| {
            let avro_type = avro_type(kind, it.field_id);
            optional(it.field_id, &avro_name(&it.name), avro_type)
        });
        record_type("r102", fields.collect())
    }

    /// Serialises to a record of `avro_type`.
    pub(crate) fn stored<'a>(&'a self, values: &'a [Option<Literal>]) -> impl Serialize + 'a {
        StoredPartition(self, values)
    }
}

struct StoredPartition<'a>(&'a Partitioning, &'a [Option<Literal>]);

impl Serialize for StoredPartition<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(partitioning, values) = self;
        let fields = partitioning.spec.fields.iter().zip(&partitioning.types);
        serializer.collect_map(fields.zip(*values).map(|((field, kind), value)| {
            let value = value.as_ref().map(|value| StoredValue(value, kind));
            (avro_name(&field.name), value)
        }))
    }
}

/// `None` if it is not of that type, or of one that widens to it.
fn from_avro(value: &Value, kind: &Primitive) -> Option<Literal> {
    let is_micros = matches!(
        kind,
        Primitive::Timestamp {
            unit: TimeUnit::Microsecond,
            ..
        }
    );
    let is_nanos = matches!(
        kind,
        Primitive::Timestamp {
            unit: TimeUnit::Nanosecond,
            ..
        }
    );
    let integer = |number: i64| Some(Literal::Integer(number.into()));
    match (value, kind) {
        (Value::Boolean(value), Primitive::Boolean) => Some(Literal::Boolean(*value)),
        (
            Value::Int(number) | Value::Date(number),
            Primitive::Int | Primitive::Long | Primitive::Date,
        ) => integer((*number).into()),
        (Value::Long(number), Primitive::Long | Primitive::Time | Primitive::Timestamp { .. }) => {
            integer(*number)
        }
        (Value::TimeMicros(number), Primitive::Time) => integer(*number),
        (Value::TimestampMicros(number) | Value::LocalTimestampMicros(number), _) if is_micros => {
            integer(*number)
        }
        (Value::TimestampNanos(number) | Value::LocalTimestampNanos(number), _) if is_nanos => {
            integer(*number)
        }
        (Value::Float(number), Primitive::Float | Primitive::Double) => {
            Some(Literal::Float((*number).into()))
        }
        (Value::Double(number), Primitive::Double) => Some(Literal::Float(*number)),
        (Value::Decimal(decimal), Primitive::Decimal { .. }) => {
            from_big_endian(&Vec::try_from(decimal).ok()?).map(Literal::Integer)
        }
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), Primitive::Decimal { .. }) => {
            from_big_endian(bytes).map(Literal::Integer)
        }
        (Value::String(text), Primitive::String) => Some(Literal::Bytes(text.as_bytes().into())),
        (Value::Uuid(uuid), Primitive::Uuid) => Some(Literal::Bytes(uuid.as_bytes().into())),
        (Value::Bytes(bytes), Primitive::Binary) => Some(Literal::Bytes(bytes.clone())),
        (Value::Fixed(16, bytes), Primitive::Uuid) => Some(Literal::Bytes(bytes.clone())),
        (Value::Fixed(length, bytes), Primitive::Fixed(wanted)) if *length == *wanted as usize => {
            Some(Literal::Bytes(bytes.clone()))
        }
        _ => None,
    }
}

/// The fewest bytes that hold every number of so many digits, with its sign.
fn decimal_bytes(precision: u8) -> usize {
    let bits = 10u128.pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as usize
}

struct StoredValue<'a>(&'a Literal, &'a Primitive);

impl Serialize for StoredValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.0, self.1) {
            (Literal::Boolean(value), _) => serializer.serialize_bool(*value),
            (Literal::Integer(number), Primitive::Int | Primitive::Date) => {
                serializer.serialize_i32(*number as i32)
            }
            (Literal::Integer(number), Primitive::Decimal { precision, .. }) => {
                let unused = size_of::<i128>() - decimal_bytes(*precision);
                serializer.serialize_bytes(&number.to_be_bytes()[unused..])
            }
            (Literal::Integer(number), _) => serializer.serialize_i64(*number as i64),
            (Literal::Float(number), Primitive::Float) => serializer.serialize_f32(*number as f32),
            (Literal::Float(number), _) => serializer.serialize_f64(*number),
            (Literal::Bytes(bytes), Primitive::String) => {
                serializer.serialize_str(&String::from_utf8_lossy(bytes))
            }
            (Literal::Bytes(bytes), _) => serializer.serialize_bytes(bytes),
        }
    }
}

fn avro_type(kind: &Primitive, field_id: i32) -> Json {
    let name = format!("fixed_{field_id}");
    match kind {
        Primitive::Boolean => json!("boolean"),
        Primitive::Long => json!("long"),
        Primitive::Float => json!("float"),
        Primitive::Double => json!("double"),
        Primitive::String => json!("string"),
        Primitive::Binary => json!("bytes"),
        Primitive::Date => json!({"type": "int", "logicalType": "date"}),
        Primitive::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Primitive::Timestamp { unit, has_zone } => {
            let logical = if *unit == TimeUnit::Nanosecond {
                "timestamp-nanos"
            } else {
                "timestamp-micros"
            };
            json!({"type": "long", "logicalType": logical, "adjust-to-utc": has_zone})
        }
        Primitive::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        Primitive::Uuid => {
            json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
        }
        Primitive::Fixed(length) => json!({"type": "fixed", "name": name, "size": length}),
        // No partition field has the others.
        Primitive::Int | Primitive::Variant | Primitive::Unknown | Primitive::Unsupported(_) => {
            json!("int")
        }
    }
}

/// Avro allows only letters, digits and `_`, and no digit first.
fn avro_name(name: &str) -> String {
    let mut safe = String::new();
    for character in name.chars() {
        match character {
            '0'..='9' if safe.is_empty() => safe.extend(['_', character]),
            '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => safe.push(character),
            other => safe += &format!("_x{:X}", u32::from(other)),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_has_the_length_that_the_specification_gives_it() {
        let lengths = [1, 2, 3, 7, 9, 10, 18, 19, 38].map(decimal_bytes);
        assert_eq!(lengths, [1, 1, 2, 4, 4, 5, 8, 9, 16]);
    }
}
