//! Plain values that can be read at random.

use std::marker::PhantomData;

use crate::merge::values::{List, Physical};
use crate::raw::split_sized;

/// A value of varying width is copied in one step of this size, if it fits.
const SHORT_BYTES: usize = 64;

/// Where a value's length stands, which its bytes follow.
#[derive(Clone, Copy)]
pub struct Place {
    buffer: u32,
    start: u32,
}

/// Values of fixed width lie end to end. The others stay in the buffers that they came in, so a
/// dictionary's entry is held once however many rows use it.
#[derive(Default)]
pub struct Pool<P> {
    fixed: Vec<u8>,
    buffers: Vec<Vec<u8>>,
    buffer_bytes: usize,
    places: Vec<Place>,
    /// With its length.
    pub longest: usize,
    physical: PhantomData<P>,
}

/// The values of an input's dictionary, as a pool needs them.
pub struct PooledDictionary<P> {
    fixed: List<P>,
    places: Vec<Place>,
}

impl<P: Physical> Pool<P> {
    pub fn len(&self) -> usize {
        self.fixed
            .len()
            .checked_div(P::WIDTH)
            .unwrap_or(self.places.len())
    }

    pub fn bytes(&self) -> usize {
        self.fixed.len() + self.buffer_bytes + size_of_val(&self.places[..])
    }

    pub fn reserve(&mut self, times: f64) {
        super::make_room(&mut self.fixed, times);
        super::make_room(&mut self.places, times);
    }

    /// Keeps `data`, and appends the places of its first `count` values, if it has them.
    fn keep(&mut self, data: Vec<u8>, count: usize) -> Option<()> {
        let buffer = self.buffers.len() as u32;
        let mut start = 0;
        for _ in 0..count {
            let length = 4 + split_sized(&data[start..])?.0.len();
            self.places.push(Place {
                buffer,
                start: u32::try_from(start).ok()?,
            });
            self.longest = self.longest.max(length);
            start += length;
        }
        self.buffer_bytes += data.len();
        self.buffers.push(data);
        Some(())
    }

    pub fn extend_plain(&mut self, data: Vec<u8>, count: usize) -> Option<()> {
        if P::WIDTH == 0 {
            return self.keep(data, count);
        }
        self.fixed.extend_from_slice(data.get(..count * P::WIDTH)?);
        Some(())
    }

    pub fn add_dictionary(&mut self, data: Vec<u8>, count: usize) -> Option<PooledDictionary<P>> {
        let mut fixed = List::default();
        let first_place = self.places.len();
        if P::WIDTH > 0 {
            fixed.extend_plain(&data, count)?;
        } else if count > 0 {
            self.keep(data, count)?;
        }
        let places = self.places.split_off(first_place);
        Some(PooledDictionary { fixed, places })
    }

    pub fn extend_indexed(
        &mut self,
        dictionary: &PooledDictionary<P>,
        indices: &[u32],
    ) -> Option<()> {
        if P::WIDTH > 0 {
            return dictionary.fixed.copy_fixed(indices, &mut self.fixed);
        }
        for index in indices {
            self.places.push(*dictionary.places.get(*index as usize)?);
        }
        Some(())
    }

    /// From a value's length to the end of its buffer.
    #[inline(always)]
    fn onwards(&self, place: Place) -> &[u8] {
        &self.buffers[place.buffer as usize][place.start as usize..]
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> &[u8] {
        match P::WIDTH {
            0 => split_sized(self.onwards(self.places[position])).map_or(&[], |it| it.0),
            width => &self.fixed[position * width..][..width],
        }
    }

    /// In the working form.
    pub fn gather(&self, positions: &[u32]) -> Vec<u8> {
        if P::WIDTH > 0 {
            let mut values = vec![0; positions.len() * P::WIDTH];
            for (slot, position) in values.chunks_exact_mut(P::WIDTH).zip(positions) {
                slot.copy_from_slice(self.get(*position as usize));
            }
            return values;
        }
        // Each step is a loop of its own, in which the processor waits for many reads at once.
        let places: Vec<Place> = positions
            .iter()
            .map(|it| self.places[*it as usize])
            .collect();
        let length_at =
            |place: &Place| 4 + split_sized(self.onwards(*place)).map_or(0, |it| it.0.len());
        let lengths: Vec<usize> = places.iter().map(length_at).collect();
        let mut values = Vec::with_capacity(lengths.iter().sum::<usize>() + SHORT_BYTES);
        for (place, length) in places.into_iter().zip(lengths) {
            let source = self.onwards(place);
            let end = values.len() + length;
            match source.first_chunk::<SHORT_BYTES>() {
                Some(short) if length <= SHORT_BYTES => values.extend_from_slice(short),
                _ => values.extend_from_slice(&source[..length]),
            }
            values.truncate(end);
        }
        values
    }
}
