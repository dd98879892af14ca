//! Turns plainly encoded values of an input's type into those of the output's.
//!
//! The result is in the *working form*, which is the PLAIN encoding with three exceptions: a boolean
//! takes a byte, a decimal of fixed length always takes sixteen, and other bytes of fixed length
//! follow their length.

use std::borrow::Cow;

use arrow_schema::{DataType, TimeUnit};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::schema::types::ColumnDescriptor;

use crate::raw::rle;

/// The width of a fixed-length decimal in the working form.
pub const DECIMAL_BYTES: usize = 16;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// How a whole number, or the digits of a decimal, are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Int32,
    Int64,
    /// In this many bytes, the most significant first.
    Fixed(usize),
}

/// What must be done to one stored leaf's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    Same,
    UnpackBooleans,
    /// To values of this many bytes.
    AddLengths(usize),
    Int96ToMicros,
    IntToDouble,
    FloatToDouble,
    /// Multiplies by `factor`. The result's magnitude must be below `limit`.
    Scale {
        from: Number,
        to: Number,
        factor: i128,
        limit: u128,
    },
}

/// A leaf's type, as Arrow sees it and as Parquet stores it.
#[derive(Clone, Copy)]
pub struct LeafType<'a> {
    pub logical: &'a DataType,
    pub column: &'a ColumnDescriptor,
}

impl LeafType<'_> {
    fn number(self) -> Option<Number> {
        let length = usize::try_from(self.column.type_length()).unwrap_or(0);
        match self.column.physical_type() {
            PhysicalType::INT32 => Some(Number::Int32),
            PhysicalType::INT64 => Some(Number::Int64),
            PhysicalType::FIXED_LEN_BYTE_ARRAY if (1..=DECIMAL_BYTES).contains(&length) => {
                Some(Number::Fixed(length))
            }
            _ => None,
        }
    }
}

pub fn is_decimal(leaf: &ColumnDescriptor) -> bool {
    leaf.converted_type() == ConvertedType::DECIMAL
}

impl Conversion {
    /// For values that are stored as the output's `leaf` stores them.
    pub fn of_output(leaf: &ColumnDescriptor) -> Self {
        let width = leaf.type_length() as usize;
        match leaf.physical_type() {
            PhysicalType::BOOLEAN => Self::UnpackBooleans,
            PhysicalType::FIXED_LEN_BYTE_ARRAY if is_decimal(leaf) => Self::Scale {
                from: Number::Fixed(width),
                to: Number::Fixed(width),
                factor: 1,
                limit: u128::MAX,
            },
            PhysicalType::FIXED_LEN_BYTE_ARRAY => Self::AddLengths(width),
            _ => Self::Same,
        }
    }

    /// `None` for a change of type that only Arrow makes.
    pub fn between(stored: LeafType, wanted: LeafType) -> Option<Self> {
        use DataType::{Binary, Boolean, Date32, Decimal128, Float32, Float64, Timestamp, Utf8};
        use DataType::{Int8, Int16, Int32};
        let physical = stored.column.physical_type();
        let is_stored_alike = physical == wanted.column.physical_type();
        let scale = |factor: i128, limit: u128| {
            Some(Self::Scale {
                from: stored.number()?,
                to: wanted.number()?,
                factor,
                limit,
            })
        };
        let scale_to_64_bits = |factor: i64| scale(factor.into(), i64::MAX as u128);
        let scale_to_decimal = |precision: u8, new_digits: i8| {
            let factor = 10i128.checked_pow(new_digits.try_into().ok()?)?;
            scale(factor, 10u128.checked_pow(precision.into())?)
        };
        match (stored.logical, wanted.logical) {
            (Boolean, Boolean) => Some(Self::UnpackBooleans),
            (DataType::FixedSizeBinary(1..), to) if stored.logical == to && is_stored_alike => {
                Some(Self::of_output(wanted.column))
            }
            (_, DataType::FixedSizeBinary(_)) => None,
            (Timestamp(TimeUnit::Nanosecond, _), Timestamp(TimeUnit::Nanosecond, _)) => {
                Some(Self::Same)
            }
            (_, Timestamp(TimeUnit::Nanosecond, _)) => None,
            (_, Timestamp(..)) if physical == PhysicalType::INT96 => Some(Self::Int96ToMicros),
            (Timestamp(TimeUnit::Microsecond, _), Timestamp(..)) => Some(Self::Same),
            (Timestamp(TimeUnit::Millisecond, _), Timestamp(..)) => scale_to_64_bits(1_000),
            (Date32, Timestamp(_, None)) => scale_to_64_bits(MICROS_PER_DAY),
            (Utf8, Binary) => Some(Self::Same),
            (Float32, Float64) => Some(Self::FloatToDouble),
            (Int8 | Int16 | Int32, Float64) => Some(Self::IntToDouble),
            (from, to) if from == to && is_stored_alike && is_in_working_form(stored) => {
                let has_same_width = stored.number() == wanted.number();
                match to {
                    Decimal128(precision, _) if !has_same_width => scale_to_decimal(*precision, 0),
                    _ => Some(Self::Same),
                }
            }
            (Decimal128(_, scale), Decimal128(precision, new_scale)) => {
                scale_to_decimal(*precision, new_scale.checked_sub(*scale)?)
            }
            (from, Decimal128(precision, scale)) if from.is_signed_integer() => {
                scale_to_decimal(*precision, *scale)
            }
            (from, to) if from.is_signed_integer() && to.is_signed_integer() => {
                if from.primitive_width() > to.primitive_width() {
                    None
                } else if is_stored_alike {
                    Some(Self::Same)
                } else {
                    scale_to_64_bits(1)
                }
            }
            _ => None,
        }
    }

    /// The first `count` values of `data`. `None` if it has fewer, or if one does not fit.
    pub fn apply(self, data: &[u8], count: usize) -> Option<Cow<'_, [u8]>> {
        let converted = match self {
            Self::Same => return Some(Cow::Borrowed(data)),
            Self::UnpackBooleans => rle::unpack_bits(data, count)?,
            Self::AddLengths(width) => {
                let mut sized = Vec::with_capacity(data.len() + 4 * count);
                for value in data.get(..count * width)?.chunks_exact(width.max(1)) {
                    sized.extend_from_slice(&(width as u32).to_le_bytes());
                    sized.extend_from_slice(value);
                }
                sized
            }
            Self::Int96ToMicros => map(data, count, int96_to_micros)?,
            Self::IntToDouble => map(data, count, |bytes| {
                f64::from(i32::from_le_bytes(bytes)).to_le_bytes()
            })?,
            Self::FloatToDouble => map(data, count, |bytes| {
                f64::from(f32::from_le_bytes(bytes)).to_le_bytes()
            })?,
            Self::Scale {
                from,
                to,
                factor,
                limit,
            } => {
                let mut numbers = from.read(data, count)?;
                if factor != 1 {
                    for number in &mut numbers {
                        *number = number.checked_mul(factor)?;
                    }
                }
                if numbers.iter().any(|number| number.unsigned_abs() >= limit) {
                    return None;
                }
                to.write(&numbers)
            }
        };
        Some(Cow::Owned(converted))
    }
}

fn is_in_working_form(leaf: LeafType) -> bool {
    leaf.column.physical_type() != PhysicalType::FIXED_LEN_BYTE_ARRAY
        || leaf.number() == Some(Number::Fixed(DECIMAL_BYTES))
}

fn map<const FROM: usize, T, const TO: usize>(
    data: &[u8],
    count: usize,
    convert: impl Fn([u8; FROM]) -> [T; TO],
) -> Option<Vec<T>> {
    let values = data.as_chunks().0.get(..count)?;
    let converted: Vec<[T; TO]> = values.iter().map(|value| convert(*value)).collect();
    Some(converted.into_flattened())
}

/// An INT96 is the nanoseconds of the day, and then the Julian day. Spark writes times near the
/// ends of the range wrapped around, and they must wrap back.
fn int96_to_micros(value: [u8; 12]) -> [u8; 8] {
    let [nanos @ .., a, b, c, d] = value;
    let days = i64::from(i32::from_le_bytes([a, b, c, d])) - JULIAN_DAY_OF_1970;
    let micros_of_day = i64::from_le_bytes(nanos) / 1_000;
    let micros = days
        .wrapping_mul(MICROS_PER_DAY)
        .wrapping_add(micros_of_day);
    micros.to_le_bytes()
}

impl Number {
    fn read(self, data: &[u8], count: usize) -> Option<Vec<i128>> {
        match self {
            Self::Int32 => map(data, count, |bytes| [i32::from_le_bytes(bytes).into()]),
            Self::Int64 => map(data, count, |bytes| [i64::from_le_bytes(bytes).into()]),
            Self::Fixed(width) => {
                let data = data.get(..count * width)?;
                let read = |at: usize| {
                    let rest = &data[at * width..];
                    let leading = rest.first_chunk().copied().unwrap_or_else(|| {
                        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
                    });
                    // The shift drops the bytes of the next value, and extends the sign.
                    i128::from_be_bytes(leading) >> (8 * (DECIMAL_BYTES - width))
                };
                Some((0..count).map(read).collect())
            }
        }
    }

    /// In the working form.
    fn write(self, numbers: &[i128]) -> Vec<u8> {
        fn each<const WIDTH: usize>(
            numbers: &[i128],
            write: impl Fn(i128) -> [u8; WIDTH],
        ) -> Vec<u8> {
            let written: Vec<[u8; WIDTH]> = numbers.iter().copied().map(write).collect();
            written.into_flattened()
        }
        match self {
            Self::Int32 => each(numbers, |number| (number as i32).to_le_bytes()),
            Self::Int64 => each(numbers, |number| (number as i64).to_le_bytes()),
            Self::Fixed(_) => each(numbers, i128::to_be_bytes),
        }
    }
}
