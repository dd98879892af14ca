//! Translates between PLAIN and the other encodings that need no dictionary.
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>

use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::schema::types::ColumnDescriptor;

use crate::raw::{delta, split_sized};

/// Shared prefixes let a small page stand for any number of bytes.
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// The bytes of a stored value, or zero where each follows its length.
fn stored_width(leaf: &ColumnDescriptor) -> Option<usize> {
    match leaf.physical_type() {
        PhysicalType::INT32 | PhysicalType::FLOAT => Some(4),
        PhysicalType::INT64 | PhysicalType::DOUBLE => Some(8),
        PhysicalType::BYTE_ARRAY => Some(0),
        PhysicalType::FIXED_LEN_BYTE_ARRAY => {
            let width = usize::try_from(leaf.type_length()).ok();
            width.filter(|width| *width > 0)
        }
        PhysicalType::BOOLEAN | PhysicalType::INT96 => None,
    }
}

/// The `count` values of `data`, as PLAIN encodes them. `None` if they are malformed or expand too far.
pub fn to_plain(
    encoding: Encoding,
    mut data: &[u8],
    count: usize,
    leaf: &ColumnDescriptor,
) -> Option<Vec<u8>> {
    use PhysicalType::{BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, INT64};
    let width = stored_width(leaf)?;
    let mut read_numbers = || delta::decode(&mut data, count).filter(|it| it.len() == count);
    match (encoding, leaf.physical_type()) {
        (Encoding::DELTA_BINARY_PACKED, INT32) => {
            let numbers = read_numbers()?.into_iter();
            let values: Vec<[u8; 4]> = numbers.map(|it| (it as i32).to_le_bytes()).collect();
            Some(values.into_flattened())
        }
        (Encoding::DELTA_BINARY_PACKED, INT64) => {
            let values: Vec<[u8; 8]> = read_numbers()?.into_iter().map(i64::to_le_bytes).collect();
            Some(values.into_flattened())
        }
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY) => {
            let lengths = read_numbers()?;
            join_bytes(&vec![0; count], &lengths, data, width)
        }
        (Encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY) => {
            let prefixes = read_numbers()?;
            let lengths = read_numbers()?;
            join_bytes(&prefixes, &lengths, data, width)
        }
        (Encoding::BYTE_STREAM_SPLIT, _) if width > 0 => join_streams(data, count, width),
        _ => None,
    }
}

/// Each value is a prefix of the one before it, and then the next bytes of `suffixes`.
fn join_bytes(
    prefixes: &[i64],
    lengths: &[i64],
    mut suffixes: &[u8],
    width: usize,
) -> Option<Vec<u8>> {
    let as_size = |number: &i64| *number as u32 as usize;
    let shared_bytes: usize = prefixes.iter().map(as_size).sum();
    if shared_bytes > MAX_EXPANDED_BYTES {
        return None;
    }
    let mut plain = Vec::with_capacity(4 * lengths.len() + shared_bytes + suffixes.len());
    let mut previous = 0..0;
    for (prefix, length) in prefixes
        .iter()
        .map(as_size)
        .zip(lengths.iter().map(as_size))
    {
        if prefix > previous.len() || (width > 0 && prefix + length != width) {
            return None;
        }
        if width == 0 {
            plain.extend_from_slice(&((prefix + length) as u32).to_le_bytes());
        }
        let start = plain.len();
        if prefix > 0 {
            plain.extend_from_within(previous.start..previous.start + prefix);
        }
        plain.extend_from_slice(suffixes.split_off(..length)?);
        previous = start..plain.len();
    }
    Some(plain)
}

/// `data` has the first byte of every value, then the second of every value, and so on.
fn join_streams(data: &[u8], count: usize, width: usize) -> Option<Vec<u8>> {
    if count == 0 || data.len() != count.checked_mul(width)? {
        return None;
    }
    let mut plain = vec![0; data.len()];
    for (position, stream) in data.chunks_exact(count).enumerate() {
        for (value, byte) in plain.chunks_exact_mut(width).zip(stream) {
            value[position] = *byte;
        }
    }
    Some(plain)
}

/// `BYTE_STREAM_SPLIT` is left out, since Spark cannot read it.
pub fn can_write(encoding: Encoding, physical: PhysicalType) -> bool {
    use PhysicalType::{BYTE_ARRAY, INT32, INT64};
    matches!(
        (encoding, physical),
        (Encoding::PLAIN, _)
            | (Encoding::DELTA_BINARY_PACKED, INT32 | INT64)
            | (
                Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY,
                BYTE_ARRAY
            )
    )
}

/// Appends well-formed `plain` values in one of the delta encodings. Numbers take `width` bytes each.
pub fn from_plain(encoding: Encoding, plain: &[u8], width: usize, page: &mut Vec<u8>) {
    if encoding != Encoding::DELTA_BINARY_PACKED {
        return split_bytes(plain, encoding == Encoding::DELTA_BYTE_ARRAY, page);
    }
    let numbers: Vec<i64> = if width == 4 {
        let values = plain.as_chunks().0.iter();
        values.map(|it| i32::from_le_bytes(*it).into()).collect()
    } else {
        let values = plain.as_chunks().0.iter();
        values.map(|it| i64::from_le_bytes(*it)).collect()
    };
    delta::encode(&numbers, 8 * width as u32, page);
}

fn split_bytes(mut plain: &[u8], shares_prefixes: bool, page: &mut Vec<u8>) {
    let mut prefixes = Vec::new();
    let mut lengths = Vec::new();
    let mut suffixes = Vec::with_capacity(plain.len());
    let mut previous: &[u8] = &[];
    while let Some((value, rest)) = split_sized(plain) {
        let prefix = previous
            .iter()
            .zip(value)
            .take_while(|(a, b)| a == b)
            .count();
        prefixes.push(prefix as i64);
        lengths.push((value.len() - prefix) as i64);
        suffixes.extend_from_slice(&value[prefix..]);
        if shares_prefixes {
            previous = value;
        }
        plain = rest;
    }
    if shares_prefixes {
        delta::encode(&prefixes, i32::BITS, page);
    }
    delta::encode(&lengths, i32::BITS, page);
    page.extend_from_slice(&suffixes);
}
