//! Parquet's hybrid of run lengths and bit packing. The `parquet` crate's own is not part of its stable API.
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/#RLE>

use arrow_buffer::BooleanBufferBuilder;

use crate::columnar::{read_varint, write_varint};

const GROUP: usize = 8;
/// Shorter runs save less than they cost in headers and in speed.
const MIN_RUN_GROUPS: usize = 2;
/// DuckDB unpacks 32 values at a time, and once out of step it stays slow until the run ends. This is the longest
/// multiple of 32 values whose header takes one byte.
const MAX_PACKED_GROUPS: usize = 60;

enum Run<'a> {
    Repeated(u32),
    /// With whatever follows it, which the unpacker may read but does not use.
    Packed(&'a [u8]),
}

/// Calls `visit` with each run and its length until there have been `count` values.
#[inline]
fn for_each_run(
    mut data: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(Run, usize),
) -> Option<()> {
    while count > 0 {
        let header = usize::try_from(read_varint(&mut data)?).ok()?;
        let is_packed = header & 1 == 1;
        let amount = header >> 1;
        let length = if is_packed {
            amount.checked_mul(GROUP)?
        } else {
            amount
        }
        .min(count);
        if is_packed {
            // Some writers leave the last group short.
            (data.len() >= (length * width).div_ceil(8))
                .then(|| visit(Run::Packed(data), length))?;
            data = data.get(amount.checked_mul(width)?..).unwrap_or_default();
        } else {
            let value = data
                .split_off(..width.div_ceil(8))?
                .iter()
                .rev()
                .fold(0, |value, byte| value << 8 | u32::from(*byte));
            (u64::from(value) >> width == 0).then(|| visit(Run::Repeated(value), length))?;
        }
        count -= length;
    }
    Some(())
}

macro_rules! with_width {
    ($width:expr, $function:ident $arguments:tt) => {
        with_width!(@ $width, $function $arguments,
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
    };
    (@ $width:expr, $function:ident $arguments:tt, $($bits:literal)*) => {
        match $width {
            $($bits => $function::<$bits> $arguments,)*
            _ => {}
        }
    };
}

/// Enough for a group of the widest values, and for reading eight bytes at the last of them.
const PADDED: usize = 40;

#[inline(always)]
fn unpack_group<const WIDTH: usize>(bytes: &[u8; PADDED]) -> [u32; GROUP] {
    std::array::from_fn(|at| {
        let word = bytes[at * WIDTH / 8..]
            .first_chunk()
            .map_or(0, |word| u64::from_le_bytes(*word));
        (word >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
    })
}

fn unpack<const WIDTH: usize>(data: &[u8], groups: &mut [[u32; GROUP]]) {
    for (at, group) in groups.iter_mut().enumerate() {
        let rest = data.get(at * WIDTH..).unwrap_or_default();
        *group = match rest.first_chunk() {
            Some(bytes) => unpack_group::<WIDTH>(bytes),
            None => {
                let mut padded = [0; PADDED];
                padded[..rest.len()].copy_from_slice(rest);
                unpack_group::<WIDTH>(&padded)
            }
        };
    }
}

fn pack<const WIDTH: usize>(groups: &[[u32; GROUP]], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + groups.len() * WIDTH + PADDED, 0);
    for (position, group) in groups.iter().enumerate() {
        let mut words = [0u64; PADDED / 8];
        for (at, value) in group.iter().enumerate() {
            let word = at * WIDTH / 64;
            let shift = at * WIDTH % 64;
            words[word] |= u64::from(*value) << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= u64::from(*value) >> (64 - shift);
            }
        }
        let slots = out[start + position * WIDTH..][..WIDTH.next_multiple_of(8)]
            .as_chunks_mut::<8>()
            .0;
        slots
            .iter_mut()
            .zip(words)
            .for_each(|(slot, word)| *slot = word.to_le_bytes());
    }
    out.truncate(start + groups.len() * WIDTH);
}

/// Appends `count` dictionary indices, which follow their width, to `out`. `None` if they are malformed.
pub fn decode_indices(data: &[u8], count: usize, out: &mut Vec<u32>) -> Option<()> {
    let (width, data) = data
        .split_first()
        .map(|(width, data)| (usize::from(*width), data))
        .filter(|(width, _)| *width <= 32)?;
    for_each_run(data, width, count, |run, length| {
        let start = out.len();
        match run {
            Run::Repeated(value) => out.resize(start + length, value),
            Run::Packed(bytes) => {
                out.resize(start + length.next_multiple_of(GROUP), 0);
                with_width!(width, unpack(bytes, out[start..].as_chunks_mut().0));
                out.truncate(start + length);
            }
        }
    })
}

/// Appends `count` one-bit values to `out`, and returns how many are set.
pub fn decode_bits(data: &[u8], count: usize, out: &mut BooleanBufferBuilder) -> Option<usize> {
    let mut set = 0;
    for_each_run(data, 1, count, |run, length| match run {
        Run::Repeated(value) => {
            out.append_n(length, value == 1);
            set += length * value as usize;
        }
        Run::Packed(bytes) => set += append_packed_bits(bytes, length, out),
    })?;
    Some(set)
}

/// Appends the first `count` bits of `bytes` to `out`, and returns how many are set.
pub fn append_packed_bits(bytes: &[u8], count: usize, out: &mut BooleanBufferBuilder) -> usize {
    out.append_packed_range(0..count, bytes);
    arrow_buffer::bit_chunk_iterator::UnalignedBitChunk::new(bytes, 0, count).count_ones()
}

pub fn write_repeated(value: u32, length: usize, width: usize, out: &mut Vec<u8>) {
    write_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

pub fn write_packed_header(groups: usize, out: &mut Vec<u8>) {
    write_varint((groups as u64) << 1 | 1, out);
}

/// Appends the width, from 1 to 32, and then the indices.
pub fn encode_indices(indices: &[u32], width: usize, out: &mut Vec<u8>) {
    let write_packed = |groups: &[[u32; GROUP]], out: &mut Vec<u8>| {
        for groups in groups.chunks(MAX_PACKED_GROUPS) {
            write_packed_header(groups.len(), out);
            with_width!(width, pack(groups, out));
        }
    };
    out.push(width as u8);
    let (groups, tail) = indices.as_chunks::<GROUP>();
    let mut unwritten = 0;
    let mut at = 0;
    while let Some(&[value, ..]) = groups.get(at) {
        let run = groups[at..]
            .iter()
            .take_while(|group| **group == [value; GROUP])
            .count();
        if run >= MIN_RUN_GROUPS {
            write_packed(&groups[unwritten..at], out);
            write_repeated(value, run * GROUP, width, out);
            unwritten = at + run;
        }
        at += run.max(1);
    }
    write_packed(&groups[unwritten..], out);
    if !tail.is_empty() {
        write_packed(
            &[std::array::from_fn(|at| tail.get(at).copied().unwrap_or(0))],
            out,
        );
    }
}
