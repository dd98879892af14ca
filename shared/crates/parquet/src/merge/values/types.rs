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
pub trait Physical: Default + 'static {
    /// Ordered as the column is, and equal only for the same bits.
    type Key<'a>: Copy + Ord + std::hash::Hash;
    /// Zero where each value follows its own length.
    const WIDTH: usize;

    fn key(value: &[u8]) -> Self::Key<'_>;
    /// The value again, unless it is a NaN.
    fn bound(key: Self::Key<'_>) -> Option<Vec<u8>>;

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

/// Strings and binaries, which are ordered as unsigned bytes.
#[derive(Default)]
pub struct ByteArray;

impl Physical for ByteArray {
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
}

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
        if indices.iter().fold(0, |highest, at| highest.max(*at)) as usize >= dictionary.len()
            && !indices.is_empty()
        {
            return None;
        } else if P::WIDTH == 0 {
            let fits = |at: &u32| {
                self.push(dictionary.get(*at as usize));
                self.bytes.len() <= MAX_EXPANDED_BYTES
            };
            return indices.iter().all(fits).then_some(());
        }
        let start = self.bytes.len();
        self.bytes.resize(start + indices.len() * P::WIDTH, 0);
        let slots = self.bytes[start..].chunks_exact_mut(P::WIDTH);
        slots
            .zip(indices)
            .for_each(|(slot, at)| slot.copy_from_slice(dictionary.get(*at as usize)));
        Some(())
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
