//! Parquet's encoding of whole numbers as packed differences, on which its two delta encodings of bytes also build.
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/#DELTAENC>

use super::rle;
use super::thrift::{read_varint, read_zigzag, write_varint};

/// The layout that we write, which is also that of Parquet's Java library.
const BLOCK_LENGTH: usize = 128;
const MINIBLOCKS: usize = 4;
const MINIBLOCK_LENGTH: usize = BLOCK_LENGTH / MINIBLOCKS;

fn write_zigzag(number: i64, out: &mut Vec<u8>) {
    write_varint((number << 1 ^ number >> 63) as u64, out);
}

/// The value at position `at` among those of `width` bits.
fn wide_value(packed: &[u8], width: usize, at: usize) -> u64 {
    let rest = &packed[at * width / 8..];
    let short = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    let word = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(short));
    (word >> (at * width % 8) & ((1 << width) - 1)) as u64
}

/// Takes a sequence off the front of `data`. `None` if it is malformed or has over `most` numbers.
///
/// Sums wrap around, so the numbers of a 32-bit column are right in their low 32 bits.
pub fn decode(data: &mut &[u8], most: usize) -> Option<Vec<i64>> {
    let mut read_size = || usize::try_from(read_varint(data)?).ok();
    let block_length = read_size().filter(|length| length % 128 == 0)?;
    let miniblocks = read_size()?;
    let count = read_size().filter(|count| *count <= most)?;
    let miniblock_length = block_length.checked_div(miniblocks)?;
    if miniblock_length == 0 || miniblock_length % 32 != 0 || block_length % miniblocks != 0 {
        return None;
    }

    let mut number = read_zigzag(data)?;
    let mut numbers = Vec::with_capacity(count);
    numbers.extend((count > 0).then_some(number));
    let mut narrow = Vec::new();
    while numbers.len() < count {
        let least = read_zigzag(data)?;
        let mut next = |difference: u64| {
            number = number.wrapping_add(least).wrapping_add_unsigned(difference);
            number
        };
        for width in data.split_off(..miniblocks)? {
            let length = miniblock_length.min(count - numbers.len());
            if length == 0 {
                break;
            }
            let width = usize::from(*width);
            if width > 64 || data.len() < (length * width).div_ceil(8) {
                return None;
            } else if width <= 32 {
                narrow.clear();
                rle::unpack_numbers(data, width, length, &mut narrow);
                numbers.extend(narrow.iter().map(|it| next(u64::from(*it))));
            } else {
                numbers.extend((0..length).map(|at| next(wide_value(data, width, at))));
            }
            // Some writers leave the last miniblock short.
            let packed_bytes = miniblock_length.checked_mul(width)? / 8;
            *data = data.get(packed_bytes..).unwrap_or_default();
        }
    }
    Some(numbers)
}

/// Appends `numbers`, which are those of a column of `bits` bits.
pub fn encode(numbers: &[i64], bits: u32, out: &mut Vec<u8>) {
    for size in [BLOCK_LENGTH, MINIBLOCKS, numbers.len()] {
        write_varint(size as u64, out);
    }
    write_zigzag(numbers.first().copied().unwrap_or(0), out);
    // Readers of a 32-bit column take no wider difference, so it must wrap as theirs does.
    let unused_bits = i64::BITS - bits;
    let difference = |pair: &[i64]| pair[1].wrapping_sub(pair[0]) << unused_bits >> unused_bits;
    let differences: Vec<i64> = numbers.windows(2).map(difference).collect();
    for block in differences.chunks(BLOCK_LENGTH) {
        let least = block.iter().copied().fold(i64::MAX, i64::min);
        write_zigzag(least, out);
        let widths_start = out.len();
        out.extend_from_slice(&[0; MINIBLOCKS]);
        for (position, miniblock) in block.chunks(MINIBLOCK_LENGTH).enumerate() {
            let above_least = |at: usize| miniblock.get(at).map_or(0, |it| it.abs_diff(least));
            let values: [u64; MINIBLOCK_LENGTH] = std::array::from_fn(above_least);
            let width = u64::BITS - values.iter().fold(0, |all, it| all | it).leading_zeros();
            out[widths_start + position] = width as u8;
            pack(&values, width, out);
        }
    }
}

fn pack(values: &[u64; MINIBLOCK_LENGTH], width: u32, out: &mut Vec<u8>) {
    if width <= u32::BITS {
        return rle::pack_numbers(
            values.map(|it| it as u32).as_chunks().0,
            width as usize,
            out,
        );
    }
    let mut waiting = 0u128;
    let mut waiting_bits = 0;
    for value in values {
        waiting |= u128::from(*value) << waiting_bits;
        waiting_bits += width;
        if waiting_bits >= u64::BITS {
            out.extend_from_slice(&(waiting as u64).to_le_bytes());
            waiting >>= u64::BITS;
            waiting_bits -= u64::BITS;
        }
    }
    out.extend_from_slice(&waiting.to_le_bytes()[..waiting_bits as usize / 8]);
}
