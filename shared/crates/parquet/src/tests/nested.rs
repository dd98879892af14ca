//! Random nested schemas, the older forms in which files store them, and rows for both.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, MapArray, RecordBatch, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use fastrand::Rng;

use super::files;

fn instant(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some("+00:00".into()))
}

pub fn leaf_types() -> Vec<DataType> {
    use DataType::{Binary, Boolean, Decimal128, Float64, Int32, Int64, Timestamp, Utf8};
    vec![
        Boolean,
        Int32,
        Int64,
        Float64,
        Utf8,
        Binary,
        instant(TimeUnit::Microsecond),
        Timestamp(TimeUnit::Microsecond, None),
        Decimal128(18, 4),
        Decimal128(24, 3),
        Decimal128(38, 6),
    ]
}

fn entries(key: Field, value: Field) -> FieldRef {
    Arc::new(Field::new_struct("key_value", vec![key, value], false))
}

fn field(random: &mut Rng, name: &str, depth: u8, leaves: &[DataType]) -> Field {
    let child = |random: &mut Rng, name: &str| field(random, name, depth - 1, leaves);
    let data_type = match random.u8(..if depth == 0 { 1 } else { 6 }) {
        0 | 1 => random.choice(leaves).unwrap().clone(),
        2 | 3 => {
            let names = &["a", "b", "c"][..random.usize(1..=3)];
            DataType::Struct(names.iter().map(|name| child(random, name)).collect())
        }
        4 => DataType::List(Arc::new(child(random, "element"))),
        _ => {
            let key = Field::new("key", DataType::Int32, false);
            DataType::Map(entries(key, child(random, "value")), false)
        }
    };
    Field::new(name, data_type, random.u8(..5) > 0)
}

pub fn schema(random: &mut Rng, leaves: &[DataType]) -> SchemaRef {
    let names = &["c0", "c1", "c2"][..random.usize(1..=3)];
    let fields = names.iter().map(|name| field(random, name, 3, leaves));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

/// Some optional fields are missing, and the others are in any order.
fn older_fields(random: &mut Rng, fields: &Fields) -> Fields {
    let mut older = Vec::new();
    for field in fields {
        if !field.is_nullable() || random.u8(..5) > 0 {
            older.push(older_field(random, field));
        }
    }
    if older.is_empty() || random.u8(..8) == 0 {
        let dropped = DataType::new_list(DataType::Int32, true);
        older.push(Field::new("dropped", dropped, true));
    }
    random.shuffle(&mut older);
    older.into()
}

fn older_field(random: &mut Rng, field: &Field) -> Field {
    use DataType::{Date32, Decimal128, Float32, Float64, Int8, Int32, Int64};
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(older_fields(random, fields)),
        DataType::List(element) => DataType::List(Arc::new(older_field(random, element))),
        DataType::Map(entry, _) => {
            let DataType::Struct(parts) = entry.data_type() else {
                unreachable!()
            };
            let value = older_field(random, &parts[1]);
            DataType::Map(entries(parts[0].as_ref().clone(), value), false)
        }
        same if random.bool() => same.clone(),
        Int32 => Int8,
        Int64 => Int32,
        Float64 => random.choice([Float32, Int32]).unwrap(),

        DataType::Timestamp(_, Some(_)) => instant(TimeUnit::Millisecond),
        DataType::Timestamp(_, None) => Date32,
        Decimal128(18, _) => Int32,
        Decimal128(24, _) => random.choice([Int64, Decimal128(15, 2)]).unwrap(),
        Decimal128(38, _) => Decimal128(24, 3),
        other => other.clone(),
    };
    Field::new(
        field.name(),
        data_type,
        field.is_nullable() && random.u8(..6) > 0,
    )
}

/// As a file that was written before the table's schema became `schema` might have it.
pub fn older(random: &mut Rng, schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(older_fields(random, schema.fields())))
}

fn column(random: &mut Rng, field: &Field, rows: usize) -> ArrayRef {
    let null_share = random.choice([0.0, 0.1, 0.6]).unwrap();
    let is_present = (0..rows).map(|_| !field.is_nullable() || random.f64() >= null_share);
    let nulls = NullBuffer::from_iter(is_present.collect::<Vec<_>>());
    let longest = random.choice([1, 3, 6]).unwrap();
    let lengths = nulls
        .iter()
        .map(|is_present| usize::from(is_present) * random.usize(..=longest));
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths.collect::<Vec<_>>());
    let items = offsets[rows] as usize;
    match field.data_type() {
        DataType::Struct(fields) => {
            let children = fields.iter().map(|child| column(random, child, rows));
            Arc::new(StructArray::new(
                fields.clone(),
                children.collect(),
                Some(nulls),
            ))
        }
        DataType::List(element) => {
            let values = column(random, element, items);
            Arc::new(ListArray::new(
                element.clone(),
                offsets,
                values,
                Some(nulls),
            ))
        }
        DataType::Map(entry, _) => {
            let values = StructArray::from(column(random, entry, items).to_data());
            Arc::new(MapArray::new(
                entry.clone(),
                offsets,
                values,
                Some(nulls),
                false,
            ))
        }
        _ => files::column(random, field, rows),
    }
}

pub fn batch(random: &mut Rng, schema: &SchemaRef, rows: usize) -> RecordBatch {
    let columns = schema
        .fields()
        .iter()
        .map(|field| column(random, field, rows));
    RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
}
