//! Lists of values that stay in the working form of `conversion.rs`.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use super::merger::Bounds;
use crate::bounds::leading_bytes;
use crate::raw::{rle, split_sized};
use crate::shape::DECIMAL_BYTES;

/// A small page of indices can stand for any number of bytes.
const MAX_EXPANDED_BYTES: usize = 8 << 20;

/// One of Parquet's physical types, and the order of its values.
pub trait Physical: Default + Send + Sync + 'static {
    /// Ordered as the column is, and equal only for the same bits.
    type Key<'a>: Copy + Ord + Send + Sync + std::hash::Hash;
    /// Zero where each value follows its own length.
    const WIDTH: usize;

    fn key(value: &[u8]) -> Self::Key<'_>;
    /// The value again, unless it is a NaN.
    fn bound(key: Self::Key<'_>) -> Option<Vec<u8>>;

    /// For a type of up to eight bytes, a number that is ordered as the column is.
    #[inline(always)]
    fn number(_value: &[u8]) -> i64 {
        0
    }

    #[inline(always)]
    fn hash(hasher: &impl BuildHasher, value: &[u8]) -> u64 {
        hasher.hash_one(Self::key(value))
    }

    #[inline(always)]
    fn is_same(a: &[u8], b: &[u8]) -> bool {
        Self::key(a) == Self::key(b)
    }

    /// Appends `values` as PLAIN encodes them, each without its first `padding` bytes.
    fn store(values: &[u8], padding: usize, page: &mut Vec<u8>) {
        if padding == 0 {
            return page.extend_from_slice(values);
        }
        for value in values.chunks_exact(Self::WIDTH) {
            page.extend_from_slice(&value[padding..]);
        }
    }
}

macro_rules! fixed_width {
    ($name:ident, $bits:ty, $reorder:expr, $is_nan:expr) => {
        #[derive(Default)]
        pub struct $name;

        impl Physical for $name {
            type Key<'a> = $bits;
            const WIDTH: usize = size_of::<$bits>();

            #[inline(always)]
            fn key(value: &[u8]) -> $bits {
                $reorder(<$bits>::from_le_bytes(value.try_into().unwrap_or_default()))
            }

            #[inline(always)]
            fn number(value: &[u8]) -> i64 {
                Self::key(value).into()
            }

            fn bound(key: $bits) -> Option<Vec<u8>> {
                let bits: $bits = $reorder(key);
                (!$is_nan(bits)).then(|| bits.to_le_bytes().into())
            }
        }
    };
}

fixed_width!(Int32, i32, |bits| bits, |_| false);
fixed_width!(Int64, i64, |bits| bits, |_| false);
// Flipping the rest of a negative float's bits makes them sort as integers, with NaNs at both ends.
fixed_width!(
    Float,
    i32,
    |bits: i32| bits ^ (bits >> 31 & i32::MAX),
    |bits| f32::from_bits(bits as u32).is_nan()
);
fixed_width!(
    Double,
    i64,
    |bits: i64| bits ^ (bits >> 63 & i64::MAX),
    |bits| f64::from_bits(bits as u64).is_nan()
);

/// Booleans, which have no dictionary.
#[derive(Default)]
pub struct Boolean;

impl Physical for Boolean {
    type Key<'a> = u8;
    const WIDTH: usize = 1;

    #[inline(always)]
    fn key(value: &[u8]) -> u8 {
        value[0]
    }

    #[inline(always)]
    fn number(value: &[u8]) -> i64 {
        value[0].into()
    }

    fn bound(key: u8) -> Option<Vec<u8>> {
        Some(vec![key])
    }

    fn store(values: &[u8], _padding: usize, page: &mut Vec<u8>) {
        rle::pack_levels(values, 1, page);
    }
}

/// Decimals of fixed length, with their most significant byte first.
#[derive(Default)]
pub struct Decimal;

impl Physical for Decimal {
    type Key<'a> = i128;
    const WIDTH: usize = DECIMAL_BYTES;

    #[inline(always)]
    fn key(value: &[u8]) -> i128 {
        i128::from_be_bytes(value.try_into().unwrap_or_default())
    }

    fn bound(key: i128) -> Option<Vec<u8>> {
        Some(key.to_be_bytes().into())
    }
}

/// Strings and binaries, which are ordered as unsigned bytes. Those of fixed length are stored without it.
#[derive(Default)]
pub struct Bytes<const IS_FIXED: bool>;

pub type ByteArray = Bytes<false>;

impl<const IS_FIXED: bool> Physical for Bytes<IS_FIXED> {
    type Key<'a> = (u64, &'a [u8]);
    const WIDTH: usize = 0;

    #[inline(always)]
    fn key(value: &[u8]) -> Self::Key<'_> {
        (leading_bytes(value), value)
    }

    fn bound(key: Self::Key<'_>) -> Option<Vec<u8>> {
        Some(key.1.into())
    }

    #[inline(always)]
    fn hash(hasher: &impl BuildHasher, value: &[u8]) -> u64 {
        hasher.hash_one(value)
    }

    #[inline(always)]
    fn is_same(a: &[u8], b: &[u8]) -> bool {
        a == b
    }

    fn store(mut values: &[u8], _padding: usize, page: &mut Vec<u8>) {
        if !IS_FIXED {
            return page.extend_from_slice(values);
        }
        while let Some((value, rest)) = split_sized(values) {
            page.extend_from_slice(value);
            values = rest;
        }
    }
}

/// Calls a generic function with the type that suits a leaf of the output.
macro_rules! with_physical_type {
    ($leaf:expr, $function:ident $arguments:tt) => {{
        use parquet::basic::Type;
        use $crate::merge::values::types;
        let leaf: &parquet::schema::types::ColumnDescriptor = $leaf;
        match leaf.physical_type() {
            Type::BOOLEAN => $function::<types::Boolean> $arguments,
            Type::INT32 => $function::<types::Int32> $arguments,
            Type::INT64 => $function::<types::Int64> $arguments,
            Type::FLOAT => $function::<types::Float> $arguments,
            Type::DOUBLE => $function::<types::Double> $arguments,
            Type::FIXED_LEN_BYTE_ARRAY if $crate::shape::is_decimal(leaf) => {
                $function::<types::Decimal> $arguments
            }
            Type::FIXED_LEN_BYTE_ARRAY => $function::<types::Bytes<true>> $arguments,
            _ => $function::<types::ByteArray> $arguments,
        }
    }};
}
pub(crate) use with_physical_type;

/// Values of one physical type, end to end.
#[derive(Default)]
pub struct List<P> {
    pub bytes: Vec<u8>,
    /// Where each value starts and ends, without its length, if widths vary.
    spans: Vec<(u32, u32)>,
    physical: PhantomData<P>,
}

impl<P: Physical> List<P> {
    pub fn len(&self) -> usize {
        self.bytes
            .len()
            .checked_div(P::WIDTH)
            .unwrap_or(self.spans.len())
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> &[u8] {
        match P::WIDTH {
            0 => &self.bytes[self.spans[at].0 as usize..self.spans[at].1 as usize],
            width => &self.bytes[at * width..][..width],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: &[u8]) {
        if P::WIDTH == 0 {
            self.bytes
                .extend_from_slice(&(value.len() as u32).to_le_bytes());
            self.spans.push((
                self.bytes.len() as u32,
                (self.bytes.len() + value.len()) as u32,
            ));
        }
        self.bytes.extend_from_slice(value);
    }

    /// Appends the first `count` values of `data`, if it has them.
    pub fn extend_plain(&mut self, data: &[u8], count: usize) -> Option<()> {
        let mut length = count * P::WIDTH;
        if P::WIDTH == 0 {
            let base = self.bytes.len();
            self.spans.reserve(count.min(data.len() / 4));
            for _ in 0..count {
                let start = length + 4;
                length = start + split_sized(&data[length..])?.0.len();
                self.spans
                    .push(((base + start) as u32, (base + length) as u32));
            }
        }
        self.bytes.extend_from_slice(data.get(..length)?);
        Some(())
    }

    /// Appends the entries of `dictionary` at `indices`, if it has them and they fit in a page.
    pub fn extend_indexed(&mut self, dictionary: &Self, indices: &[u32]) -> Option<()> {
        if P::WIDTH > 0 {
            return dictionary.copy_fixed(indices, &mut self.bytes);
        }
        let most_bytes = self.bytes.len() + MAX_EXPANDED_BYTES;
        self.spans.reserve(indices.len());
        // The entries of a dictionary that seldom repeat are used in their order, so many are copied at once.
        for run in indices.chunk_by(|a, b| a.wrapping_add(1) == *b) {
            let spans = dictionary.spans.get(run[0] as usize..)?.get(..run.len())?;
            let start = spans[0].0 - 4;
            let shift = (self.bytes.len() as u32).wrapping_sub(start);
            let moved =
                |span: &(u32, u32)| (span.0.wrapping_add(shift), span.1.wrapping_add(shift));
            self.spans.extend(spans.iter().map(moved));
            self.bytes.extend_from_slice(
                &dictionary.bytes[start as usize..spans[run.len() - 1].1 as usize],
            );
            if self.bytes.len() > most_bytes {
                return None;
            }
        }
        Some(())
    }

    /// Appends the values at `indices` to `out`, if it has them. They must be of fixed width.
    pub fn copy_fixed(&self, indices: &[u32], out: &mut Vec<u8>) -> Option<()> {
        const STEP: usize = 16;
        out.reserve(indices.len() * P::WIDTH);
        let one_by_one = |indices: &[u32], out: &mut Vec<u8>| {
            let start = out.len();
            out.resize(start + indices.len() * P::WIDTH, 0);
            for (slot, at) in out[start..].chunks_exact_mut(P::WIDTH).zip(indices) {
                let start = *at as usize * P::WIDTH;
                slot.copy_from_slice(self.bytes.get(start..start + P::WIDTH)?);
            }
            Some(())
        };
        if self.len() < indices.len() / 8 * 7 {
            return one_by_one(indices, out);
        }
        // The entries seldom repeat, so they are mostly used in their order.
        let (steps, rest) = indices.as_chunks::<STEP>();
        for step in steps {
            let strays = (0..).zip(step).fold(0, |strays, (offset, at)| {
                strays | at.wrapping_sub(offset) ^ step[0]
            });
            let start = step[0] as usize * P::WIDTH;
            match strays {
                0 => out.extend_from_slice(self.bytes.get(start..start + STEP * P::WIDTH)?),
                _ => one_by_one(step, out)?,
            }
        }
        one_by_one(rest, out)
    }

    /// The bounds of the values that `is_used` marks.
    pub fn bounds_of_used(&self, is_used: &[bool]) -> Option<Bounds> {
        // Listing them first avoids a branch that the processor could not predict.
        let mut used = vec![0; is_used.len() + 1];
        let mut count = 0;
        for (at, is_used) in is_used.iter().enumerate() {
            used[count] = at as u32;
            count += usize::from(*is_used);
        }
        bounds::<P>(used[..count].iter().map(|at| self.get(*at as usize)))
    }

    pub fn bounds(&self) -> Option<Bounds> {
        match P::WIDTH {
            0 => bounds::<P>((0..self.len()).map(|at| self.get(at))),
            // Without a branch, the processor takes several of these at a time.
            4 => {
                let keys = self.bytes.chunks_exact(4).map(P::key);
                let first = keys.clone().next()?;
                let (min, max) = keys.fold((first, first), |(min, max), key| {
                    (min.min(key), max.max(key))
                });
                P::bound(min).zip(P::bound(max))
            }
            width => bounds::<P>(self.bytes.chunks_exact(width)),
        }
    }
}

/// `None` without values, or with a NaN.
#[inline]
pub fn bounds<'a, P: Physical>(values: impl Iterator<Item = &'a [u8]>) -> Option<Bounds> {
    let mut keys = values.map(P::key);
    let first = keys.next()?;
    let mut min = first;
    let mut max = first;
    for key in keys {
        if key < min {
            min = key;
        } else if key > max {
            max = key;
        }
    }
    P::bound(min).zip(P::bound(max))
}
