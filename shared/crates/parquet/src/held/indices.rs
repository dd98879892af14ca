//! Positions in a dictionary, each in as few bytes as its size allows.

/// A narrow list is more likely to stay in the processor's cache while it is read at random.
pub enum Indices {
    Narrow(Vec<u8>),
    Middle(Vec<u16>),
    Wide(Vec<u32>),
}

/// The same expression for each width.
macro_rules! for_any_width {
    ($indices:expr, $list:ident => $expression:expr) => {
        match $indices {
            Indices::Narrow($list) => $expression,
            Indices::Middle($list) => $expression,
            Indices::Wide($list) => $expression,
        }
    };
}

/// With room for as many as there was before.
fn widened<A: Copy, B: From<A>>(list: &[A], capacity: usize) -> Vec<B> {
    let mut wider = Vec::with_capacity(capacity);
    wider.extend(list.iter().copied().map(B::from));
    wider
}

fn look_up<I: Copy + Into<u32>, T: Copy>(indices: &[I], table: &[T]) -> Vec<T> {
    indices
        .iter()
        .map(|it| table[(*it).into() as usize])
        .collect()
}

fn gather<I: Copy + Into<u32>>(indices: &[I], positions: &[u32]) -> Vec<u32> {
    positions
        .iter()
        .map(|it| indices[*it as usize].into())
        .collect()
}

impl Default for Indices {
    fn default() -> Self {
        Self::Narrow(Vec::new())
    }
}

impl Indices {
    pub fn len(&self) -> usize {
        for_any_width!(self, list => list.len())
    }

    pub fn bytes(&self) -> usize {
        for_any_width!(self, list => size_of_val(&list[..]))
    }

    pub fn reserve(&mut self, times: f64) {
        for_any_width!(self, list => super::make_room(list, times));
    }

    /// Appends positions in a dictionary that now has so many `entries`.
    pub fn extend(&mut self, indices: &[u32], entries: usize) {
        if let Self::Narrow(list) = self
            && entries > 1 << u8::BITS
        {
            *self = Self::Middle(widened(list, list.capacity()));
        }
        if let Self::Middle(list) = self
            && entries > 1 << u16::BITS
        {
            *self = Self::Wide(widened(list, list.capacity()));
        }
        match self {
            Self::Narrow(list) => list.extend(indices.iter().map(|it| *it as u8)),
            Self::Middle(list) => list.extend(indices.iter().map(|it| *it as u16)),
            Self::Wide(list) => list.extend_from_slice(indices),
        }
    }

    pub fn get(&self, position: usize) -> usize {
        for_any_width!(self, list => list[position] as usize)
    }

    pub fn gather(&self, positions: &[u32]) -> Vec<u32> {
        for_any_width!(self, list => gather(list, positions))
    }

    /// The entry of `table` at each index.
    pub fn look_up<T: Copy>(&self, table: &[T]) -> Vec<T> {
        for_any_width!(self, list => look_up(list, table))
    }
}
