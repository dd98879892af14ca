//! Parquet's hybrid of run lengths and bit packing. The `parquet` crate's own is not part of its stable API.
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/#RLE>

use super::thrift::{read_varint, write_varint};

const GROUP: usize = 8;
/// Shorter runs save less than they cost in headers and in speed.
const MIN_RUN_GROUPS: usize = 2;
/// Wide indices are worth a run sooner: when they would take this much packed.
const MIN_RUN_BYTES: usize = 12;
const MIN_LEVEL_RUN_GROUPS: usize = 8;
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
    for_each_run(data, width, count, |run, length| match run {
        Run::Repeated(value) => out.resize(out.len() + length, value),
        Run::Packed(bytes) => unpack_numbers(bytes, width, length, out),
    })
}

/// Appends `count` values of up to 32 bits, which are packed without any header.
pub fn unpack_numbers(data: &[u8], width: usize, count: usize, out: &mut Vec<u32>) {
    let start = out.len();
    out.resize(start + count.next_multiple_of(GROUP), 0);
    with_width!(width, unpack(data, out[start..].as_chunks_mut().0));
    out.truncate(start + count);
}

/// The reverse, for whole groups.
pub fn pack_numbers(groups: &[[u32; GROUP]], width: usize, out: &mut Vec<u8>) {
    with_width!(width, pack(groups, out));
}

/// The bits that a level up to `highest` takes.
fn level_width(highest: u8) -> usize {
    (u8::BITS - highest.leading_zeros()) as usize
}

/// Gives each of eight packed values a byte of its own, by halving the word three times.
#[inline(always)]
fn spread(packed: u64, width: usize) -> u64 {
    let split = |word: u64, bits: usize, lanes: u64, distance: u32| {
        let mask = ((1 << bits) - 1) * lanes;
        word & mask | (word >> bits & mask) << distance
    };
    let halves = split(packed, 4 * width, 1, 32);
    let quarters = split(halves, 2 * width, 0x0000_0001_0000_0001, 16);
    split(quarters, width, 0x0001_0001_0001_0001, 8)
}

/// The reverse of [`spread`].
#[inline(always)]
fn squeeze(bytes: u64, width: usize) -> u64 {
    let join = |word: u64, bits: usize, mask: u64, distance: u32| {
        word & mask | (word >> distance & mask) << bits
    };
    let quarters = join(bytes, width, 0x00ff_00ff_00ff_00ff, 8);
    let halves = join(quarters, 2 * width, 0x0000_ffff_0000_ffff, 16);
    join(halves, 4 * width, 0xffff_ffff, 32)
}

/// Up to eight bytes as a number.
#[inline(always)]
fn leading_word(bytes: &[u8]) -> u64 {
    let short = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(short))
}

fn unpack_levels(data: &[u8], width: usize, count: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + count.next_multiple_of(GROUP), 0);
    let groups = out[start..].as_chunks_mut::<GROUP>().0;
    for (at, group) in groups.iter_mut().enumerate() {
        let packed = leading_word(data.get(at * width..).unwrap_or_default());
        *group = spread(packed, width).to_le_bytes();
    }
    out.truncate(start + count);
}

/// Appends values of `width` bits, from 1 to 8, without any header. The last group is padded.
pub fn pack_levels(levels: &[u8], width: usize, out: &mut Vec<u8>) {
    for group in levels.chunks(GROUP) {
        let end = out.len() + width;
        out.extend_from_slice(&squeeze(leading_word(group), width).to_le_bytes());
        out.truncate(end);
    }
}

/// A byte for each of the first `count` bits of `data`, if it has that many.
pub fn unpack_bits(data: &[u8], count: usize) -> Option<Vec<u8>> {
    let mut bits = Vec::new();
    unpack_levels(data.get(..count.div_ceil(8))?, 1, count, &mut bits);
    Some(bits)
}

/// `None` if there are fewer than `count` levels, or if one is above `highest`.
pub fn decode_levels(data: &[u8], highest: u8, count: usize) -> Option<Vec<u8>> {
    let width = level_width(highest);
    let mut levels = Vec::with_capacity(count + GROUP);
    for_each_run(data, width, count, |run, length| match run {
        Run::Repeated(level) => levels.resize(levels.len() + length, level as u8),
        Run::Packed(bytes) => unpack_levels(bytes, width, length, &mut levels),
    })?;
    let found = levels.iter().copied().fold(0, u8::max);
    (found <= highest).then_some(levels)
}

/// Appends `levels`, none of which is above `highest`.
pub fn encode_levels(levels: &[u8], highest: u8, out: &mut Vec<u8>) {
    let width = level_width(highest);
    let write_packed = |levels: &[u8], out: &mut Vec<u8>| {
        if !levels.is_empty() {
            write_packed_header(levels.len().div_ceil(GROUP), out);
            pack_levels(levels, width, out);
        }
    };
    let (groups, tail) = levels.as_chunks::<GROUP>();
    let mut unwritten = 0;
    let mut at = 0;
    while let Some(&[level, ..]) = groups.get(at) {
        let same_groups = groups[at..]
            .iter()
            .take_while(|group| **group == [level; GROUP]);
        let run = same_groups.count();
        let start = at * GROUP;
        at += run.max(1);
        let reaches_the_end = at == groups.len() && run > 0 && tail.iter().all(|it| *it == level);
        if run >= MIN_LEVEL_RUN_GROUPS || reaches_the_end {
            write_packed(&levels[unwritten..start], out);
            unwritten = if reaches_the_end {
                levels.len()
            } else {
                at * GROUP
            };
            write_repeated(level.into(), unwritten - start, width, out);
        }
    }
    write_packed(&levels[unwritten..], out);
}

fn write_repeated(value: u32, length: usize, width: usize, out: &mut Vec<u8>) {
    write_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn write_packed_header(groups: usize, out: &mut Vec<u8>) {
    write_varint((groups as u64) << 1 | 1, out);
}

/// Appends the width, from 1 to 32, and then the indices.
pub fn encode_indices(indices: &[u32], width: usize, out: &mut Vec<u8>) {
    let write_packed = |groups: &[[u32; GROUP]], out: &mut Vec<u8>| {
        for groups in groups.chunks(MAX_PACKED_GROUPS) {
            write_packed_header(groups.len(), out);
            pack_numbers(groups, width, out);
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
        if run >= MIN_RUN_GROUPS || run * width >= MIN_RUN_BYTES {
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
