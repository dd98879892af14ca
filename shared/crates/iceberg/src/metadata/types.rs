//! Iceberg's types, as its metadata spells them.

use arrow_schema::{DataType, TimeUnit};
use serde::Deserialize;
use serde_json::Value;

const MAX_DECIMAL_DIGITS: u8 = 38;
const MAX_FIXED_BYTES: i32 = 1 << 20;

/// A column, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Field {
    pub id: i32,
    pub name: String,
    #[serde(default)]
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Its value in the files that were written before it was added.
    pub initial_default: Option<Value>,
}

/// What a field holds.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Type {
    Primitive(Primitive),
    Nested(Box<Nested>),
}

/// A type that holds others.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    rename_all_fields = "kebab-case"
)]
pub enum Nested {
    Struct {
        fields: Vec<Field>,
    },
    List {
        element_id: i32,
        element: Type,
        element_required: bool,
    },
    Map {
        key_id: i32,
        key: Type,
        value_id: i32,
        value: Type,
        value_required: bool,
    },
}

/// A type that the metadata spells as one word.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Primitive {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Date,
    Time,
    Timestamp {
        unit: TimeUnit,
        has_zone: bool,
    },
    String,
    Uuid,
    Fixed(i32),
    Binary,
    Variant,
    /// Always null, and never stored.
    Unknown,
    /// A table that has one is refused, by this name.
    Unsupported(String),
}

impl From<String> for Primitive {
    fn from(name: String) -> Self {
        let timestamp = |unit, has_zone| Self::Timestamp { unit, has_zone };
        match name.to_lowercase().as_str() {
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" => timestamp(TimeUnit::Microsecond, false),
            "timestamptz" => timestamp(TimeUnit::Microsecond, true),
            "timestamp_ns" => timestamp(TimeUnit::Nanosecond, false),
            "timestamptz_ns" => timestamp(TimeUnit::Nanosecond, true),
            "string" => Self::String,
            "uuid" => Self::Uuid,
            "binary" => Self::Binary,
            "variant" => Self::Variant,
            "unknown" => Self::Unknown,
            other => parse_decimal(other)
                .or_else(|| parse_fixed(other))
                .unwrap_or(Self::Unsupported(name)),
        }
    }
}

fn parse_decimal(name: &str) -> Option<Primitive> {
    let (precision, scale) = name
        .strip_prefix("decimal(")?
        .strip_suffix(')')?
        .split_once(',')?;
    let precision: u8 = precision.trim().parse().ok()?;
    let scale: i8 = scale.trim().parse().ok()?;
    let is_valid =
        (1..=MAX_DECIMAL_DIGITS).contains(&precision) && (0..=precision as i8).contains(&scale);
    is_valid.then_some(Primitive::Decimal { precision, scale })
}

fn parse_fixed(name: &str) -> Option<Primitive> {
    let digits = name.strip_prefix("fixed[")?.strip_suffix(']')?;
    let length = digits.trim().parse().ok()?;
    (1..=MAX_FIXED_BYTES)
        .contains(&length)
        .then_some(Primitive::Fixed(length))
}

impl Primitive {
    /// `None` for a type that is not one Parquet column.
    pub fn arrow_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { unit, has_zone } => {
                DataType::Timestamp(*unit, has_zone.then(|| "UTC".into()))
            }
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Fixed(length) => DataType::FixedSizeBinary(*length),
            Self::Binary => DataType::Binary,
            Self::Variant | Self::Unknown | Self::Unsupported(_) => return None,
        })
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }
}

impl Field {
    pub fn primitive(&self) -> Option<&Primitive> {
        match &self.kind {
            Type::Primitive(primitive) => Some(primitive),
            Type::Nested(_) => None,
        }
    }

    /// Empty unless it is a struct.
    pub fn children(&self) -> &[Field] {
        match &self.kind {
            Type::Nested(nested) => match &**nested {
                Nested::Struct { fields } => fields,
                _ => &[],
            },
            Type::Primitive(_) => &[],
        }
    }
}

/// A field of a primitive type that is reached through structs alone. Only such a field has metrics, or can be a key.
#[derive(Clone, Debug)]
pub struct Leaf<'a> {
    /// The structs above it, outermost first.
    pub parents: Vec<&'a Field>,
    pub field: &'a Field,
    pub kind: &'a Primitive,
}

impl Leaf<'_> {
    pub fn path(&self) -> Vec<String> {
        let fields = self.parents.iter().chain([&self.field]);
        fields.map(|field| field.name.clone()).collect()
    }
}

/// In the schema's order.
pub fn leaves(fields: &[Field]) -> Vec<Leaf<'_>> {
    let mut found = Vec::new();
    for field in fields {
        if let Some(kind) = field.primitive() {
            found.push(Leaf {
                parents: Vec::new(),
                field,
                kind,
            });
        }
        for mut leaf in leaves(field.children()) {
            leaf.parents.insert(0, field);
            found.push(leaf);
        }
    }
    found
}

/// A number in two's complement, with its most significant byte first.
pub fn from_big_endian(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    let push = |value: i128, byte: &u8| value.checked_mul(256)?.checked_add((*byte).into());
    rest.iter().try_fold((*first as i8).into(), push)
}

/// The same in as few bytes as will hold it.
pub fn to_big_endian(number: i128) -> Vec<u8> {
    let sign_bits = if number < 0 {
        number.leading_ones()
    } else {
        number.leading_zeros()
    };
    let spare_bytes = (sign_bits - 1) / 8;
    number.to_be_bytes()[spare_bytes as usize..].into()
}
