//! Single values: those of partitions, bounds and defaults, in each of the forms that Iceberg gives them.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use chrono::DateTime;
use dredger_parquet::{Bound, parse_partition_values, to_array};
use serde_json::Value;
use uuid::Uuid;

use super::transform::Transform;
use super::types::{Primitive, from_big_endian, to_big_endian};

/// A value that is not null. Dates, times and unscaled decimals are integers, and strings are bytes.
pub type Literal = Bound;

/// The form in which manifests hold bounds.
pub fn to_bytes(value: &Literal, kind: &Primitive) -> Vec<u8> {
    match (value, kind) {
        (Literal::Boolean(value), _) => vec![u8::from(*value)],
        (Literal::Integer(value), Primitive::Int | Primitive::Date) => {
            (*value as i32).to_le_bytes().into()
        }
        (Literal::Integer(value), Primitive::Decimal { .. }) => to_big_endian(*value),
        (Literal::Integer(value), _) => (*value as i64).to_le_bytes().into(),
        (Literal::Float(value), Primitive::Float) => (*value as f32).to_le_bytes().into(),
        (Literal::Float(value), _) => value.to_le_bytes().into(),
        (Literal::Bytes(bytes), _) => bytes.clone(),
    }
}

/// A column that has been widened keeps its old bounds, so numbers go by their length.
pub fn from_bytes(bytes: &[u8], kind: &Primitive) -> Option<Literal> {
    let four = <[u8; 4]>::try_from(bytes);
    Some(match kind {
        Primitive::Boolean => Literal::Boolean(*bytes.first()? != 0),
        Primitive::Decimal { .. } => Literal::Integer(from_big_endian(bytes)?),
        Primitive::Float | Primitive::Double => Literal::Float(match four {
            Ok(four) => f32::from_le_bytes(four).into(),
            Err(_) => f64::from_le_bytes(bytes.try_into().ok()?),
        }),
        Primitive::String | Primitive::Uuid | Primitive::Fixed(_) | Primitive::Binary => {
            Literal::Bytes(bytes.into())
        }
        _ => Literal::Integer(match four {
            Ok(four) => i32::from_le_bytes(four).into(),
            Err(_) => i64::from_le_bytes(bytes.try_into().ok()?).into(),
        }),
    })
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |start: usize| u8::from_str_radix(text.get(start..start + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

/// The form in which the metadata holds defaults.
pub fn from_json(json: &Value, kind: &Primitive) -> Option<Literal> {
    Some(match kind {
        Primitive::Boolean => Literal::Boolean(json.as_bool()?),
        Primitive::Int | Primitive::Long => Literal::Integer(json.as_i64()?.into()),
        Primitive::Float | Primitive::Double => Literal::Float(json.as_f64()?),
        Primitive::String => Literal::Bytes(json.as_str()?.into()),
        Primitive::Uuid => {
            Literal::Bytes(Uuid::try_parse(json.as_str()?).ok()?.into_bytes().into())
        }
        Primitive::Fixed(_) | Primitive::Binary => Literal::Bytes(from_hex(json.as_str()?)?),
        _ => {
            let text = Some(json.as_str().filter(|text| !text.is_empty())?);
            let parsed =
                parse_partition_values([text].into_iter(), &zoneless(kind.arrow_type()?)).ok()?;
            Literal::Integer(match parsed.as_primitive_opt::<Decimal128Type>() {
                Some(decimals) => decimals.value(0),
                None => cast(&parsed, &DataType::Int64)
                    .ok()?
                    .as_primitive::<Int64Type>()
                    .value(0)
                    .into(),
            })
        }
    })
}

/// Arrow reads and prints the name of a zone only with a database of them. Ours is always UTC.
pub fn zoneless(data_type: DataType) -> DataType {
    match data_type {
        DataType::Timestamp(unit, _) => DataType::Timestamp(unit, None),
        other => other,
    }
}

/// A partition's value as people write it. Different values give different texts, since files are merged by them.
pub fn describe(value: &Literal, transform: &Transform, kind: &Primitive) -> String {
    const SECONDS_PER_HOUR: i64 = 3_600;
    match (value, transform, kind) {
        (Literal::Integer(years), Transform::Year, _) => (1970 + years).to_string(),
        (Literal::Integer(months), Transform::Month, _) => {
            let year = 1970 + months.div_euclid(12);
            format!("{year}-{:02}", 1 + months.rem_euclid(12))
        }
        (Literal::Integer(hours), Transform::Hour, _) => {
            let time =
                DateTime::from_timestamp((*hours as i64).saturating_mul(SECONDS_PER_HOUR), 0);
            time.map_or_else(
                || hours.to_string(),
                |time| time.format("%F-%H").to_string(),
            )
        }
        (Literal::Integer(number), _, Primitive::Int | Primitive::Long) => number.to_string(),
        (Literal::Integer(number), ..) => spell(value, kind).unwrap_or_else(|| number.to_string()),
        (Literal::Boolean(value), ..) => value.to_string(),
        (Literal::Float(value), ..) => value.to_string(),
        (Literal::Bytes(bytes), _, Primitive::String) => String::from_utf8_lossy(bytes).into(),
        (Literal::Bytes(bytes), ..) => match Uuid::from_slice(bytes) {
            Ok(uuid) if *kind == Primitive::Uuid => uuid.to_string(),
            _ => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        },
    }
}

/// `None` for a date or time that no calendar has.
fn spell(value: &Literal, kind: &Primitive) -> Option<String> {
    let array = to_array(value, &zoneless(kind.arrow_type()?)).ok()?;
    array_value_to_string(&array, 0)
        .ok()
        .filter(|text| !text.starts_with("ERROR"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(name: &str) -> Primitive {
        name.to_owned().into()
    }

    #[test]
    fn decimals_take_as_few_bytes_as_keep_their_sign() {
        let cases: [(i128, &[u8]); 6] = [
            (0, &[0]),
            (127, &[127]),
            (128, &[0, 128]),
            (-1, &[255]),
            (-128, &[128]),
            (-129, &[255, 127]),
        ];
        for (number, bytes) in cases {
            assert_eq!(to_big_endian(number), bytes);
            assert_eq!(from_big_endian(bytes), Some(number));
        }
        assert_eq!(from_big_endian(&[1; 20]), None);
    }

    #[test]
    fn defaults_are_read_as_the_specification_spells_them() {
        let cases = [
            ("decimal(9, 2)", json!("14.20"), Literal::Integer(1_420)),
            ("date", json!("2017-11-16"), Literal::Integer(17_486)),
            (
                "time",
                json!("22:31:08.123456"),
                Literal::Integer(81_068_123_456),
            ),
            (
                "timestamptz",
                json!("2017-11-16T22:31:08.123456+00:00"),
                Literal::Integer(1_510_871_468_123_456),
            ),
            (
                "timestamp_ns",
                json!("2017-11-16T22:31:08.123456789"),
                Literal::Integer(1_510_871_468_123_456_789),
            ),
            (
                "double",
                serde_json::from_str("51.248178375505404").unwrap(),
                Literal::Float(51.248178375505404),
            ),
            ("string", json!(""), Literal::Bytes(Vec::new())),
            (
                "fixed[4]",
                json!("000102ff"),
                Literal::Bytes(vec![0, 1, 2, 255]),
            ),
        ];
        for (name, json, expected) in cases {
            let data_type = kind(name).arrow_type().unwrap();
            assert_eq!(
                from_json(&json, &kind(name)),
                Some(expected.clone()),
                "{name}"
            );
            assert_eq!(
                to_array(&expected, &data_type).unwrap().data_type(),
                &data_type
            );
        }
    }

    #[test]
    fn partitions_are_described_as_their_folders_are() {
        let cases = [
            (-1, Transform::Month, "int", "1969-12"),
            (25, Transform::Hour, "int", "1970-01-02-01"),
            (17_486, Transform::Day, "date", "2017-11-16"),
            (i32::MAX.into(), Transform::Day, "date", "2147483647"),
            (
                1,
                Transform::Identity,
                "timestamptz",
                "1970-01-01T00:00:00.000001",
            ),
        ];
        for (number, transform, name, expected) in cases {
            assert_eq!(
                describe(&Literal::Integer(number), &transform, &kind(name)),
                expected
            );
        }
    }
}
