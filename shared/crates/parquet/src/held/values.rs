//! The values of a held leaf: indices into one dictionary while that saves memory, and plain from then on.

use parquet::schema::types::ColumnDescriptor;
use rayon::prelude::*;

use super::indices::Indices;
use super::pool::Pool;
use crate::chunk::{MAX_DICTIONARY_BYTES, dictionary_pays_well};
use crate::merge::pages::PageValues;
use crate::merge::values::{Interner, List, Physical, with_physical_type};

/// A dictionary this small is always kept.
const FEW_ENTRIES: usize = 16_384;
const ORDINARY_DICTIONARY_BYTES: usize = 1 << 20;
/// What finding an entry takes, beside the entry.
const BYTES_PER_ENTRY: usize = 16;
/// Enough work to be worth handing to another core.
const VALUES_PER_TASK: usize = 1 << 14;

/// A value's *position* counts only the entries that have one.
pub trait HeldValues: Send + Sync {
    /// Takes a chunk's dictionary of so many `entries`, and its pages with their counts. `None` if they are malformed.
    fn append(
        &mut self,
        dictionary: Vec<u8>,
        entries: usize,
        pages: Vec<(PageValues<'static>, usize)>,
    ) -> Option<()>;
    fn bytes(&self) -> usize;
    fn reserve(&mut self, times: f64);
    /// The most bytes that one of them takes in a plain page.
    fn longest(&self) -> usize;
    fn get(&self, position: usize) -> &[u8];
    /// With its number of entries, if the values are indices.
    fn dictionary(&self) -> Option<(&[u8], usize)>;
    fn gather(&self, positions: &[u32]) -> PageValues<'static>;
    /// In the working form.
    fn gather_plain(&self, positions: &[u32]) -> Vec<u8>;
    /// For each value, a number that is ordered as the values are, and equal only where they are.
    fn codes(&self) -> Vec<i64>;
    /// Other values of this type, in the working form.
    fn plain_of(&self, values: &[&[u8]]) -> Vec<u8>;
    /// Sorts values of this type.
    fn sort(&self, values: &mut [Vec<u8>]);
    /// For each value, how many of the sorted `quantiles` lie below it.
    fn ranks(&self, quantiles: &[Vec<u8>]) -> Vec<u16>;
}

pub fn values_for(leaf: &ColumnDescriptor) -> Box<dyn HeldValues> {
    fn boxed<P: Physical>() -> Box<dyn HeldValues> {
        // An index would take as much as a boolean does.
        Box::new(match P::WIDTH {
            1 => Values::<P>::Plain(Pool::default()),
            _ => Values::Indexed(Indexed::default()),
        })
    }
    with_physical_type!(leaf, boxed())
}

#[derive(Default)]
struct Indexed<P> {
    dictionary: Interner<P>,
    indices: Indices,
    longest: usize,
}

enum Values<P> {
    Indexed(Indexed<P>),
    Plain(Pool<P>),
}

impl<P: Physical> Indexed<P> {
    /// The position in the dictionary of each value.
    fn intern(&mut self, data: &[u8], count: usize) -> Option<Vec<u32>> {
        let mut values = List::default();
        values.extend_plain(data, count)?;
        let known = self.dictionary.entries.len();
        let mut positions = Vec::new();
        self.dictionary.intern_all(&values, &mut positions);
        let entries = &self.dictionary.entries;
        let lengths = (known..entries.len()).map(|at| 4 + entries.get(at).len());
        self.longest = lengths.fold(self.longest, usize::max);
        Some(positions)
    }

    /// `remap` leads from the page's dictionary to this one.
    fn append(&mut self, values: PageValues, count: usize, remap: &[u32]) -> Option<()> {
        let indices = match values {
            PageValues::Plain(data) => self.intern(&data, count)?,
            PageValues::Indexed(mut indices) => {
                for index in &mut indices {
                    *index = *remap.get(*index as usize)?;
                }
                indices
            }
        };
        self.indices.extend(&indices, self.dictionary.entries.len());
        Some(())
    }

    fn pays(&self) -> bool {
        let entries = self.dictionary.entries.len();
        let bytes = self.dictionary.entries.bytes.len();
        let values = self.indices.len();
        if bytes <= ORDINARY_DICTIONARY_BYTES {
            return entries <= FEW_ENTRIES || 2 * entries <= values;
        }
        let plain_bytes = values as f64 * self.dictionary.mean_entry_bytes();
        bytes as u64 <= MAX_DICTIONARY_BYTES / 2
            && dictionary_pays_well(bytes as f64, values as f64, plain_bytes)
    }

    fn to_pool(&self) -> Option<Pool<P>> {
        let entries = &self.dictionary.entries;
        let mut pool = Pool::default();
        let dictionary = pool.add_dictionary(entries.bytes.clone(), entries.len())?;
        let all: Vec<u32> = (0..entries.len() as u32).collect();
        pool.extend_indexed(&dictionary, &self.indices.look_up(&all))?;
        Some(pool)
    }
}

impl<P: Physical> Values<P> {
    /// Gives up a dictionary that has stopped paying.
    fn reconsider(&mut self) -> Option<()> {
        if let Self::Indexed(indexed) = self
            && !indexed.pays()
        {
            *self = Self::Plain(indexed.to_pool()?);
        }
        Some(())
    }
}

/// Numbers the distinct values in their order.
fn dense_ranks<'a, P: Physical>(count: usize, get: impl Fn(usize) -> &'a [u8]) -> Vec<i64> {
    let mut keys: Vec<(P::Key<'a>, u32)> =
        (0..count).map(|at| (P::key(get(at)), at as u32)).collect();
    keys.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut ranks = vec![0; count];
    for (rank, equal) in (0..).zip(keys.chunk_by(|a, b| a.0 == b.0)) {
        for (_, at) in equal {
            ranks[*at as usize] = rank;
        }
    }
    ranks
}

fn ranks_among<'a, P: Physical>(
    quantiles: &'a [Vec<u8>],
    count: usize,
    get: impl Fn(usize) -> &'a [u8] + Sync,
) -> Vec<u16> {
    let keys: Vec<P::Key<'a>> = quantiles.iter().map(|it| P::key(it)).collect();
    let rank = |at: usize| {
        let own = P::key(get(at));
        keys.partition_point(|quantile| *quantile < own) as u16
    };
    (0..count)
        .into_par_iter()
        .with_min_len(VALUES_PER_TASK)
        .map(rank)
        .collect()
}

impl<P: Physical> HeldValues for Values<P> {
    fn append(
        &mut self,
        dictionary: Vec<u8>,
        entries: usize,
        pages: Vec<(PageValues<'static>, usize)>,
    ) -> Option<()> {
        let mut pages = pages.into_iter().peekable();
        let mut remap = Vec::new();
        if let Self::Indexed(indexed) = self {
            remap = indexed.intern(&dictionary, entries)?;
        }
        while let Self::Indexed(indexed) = self
            && let Some((values, count)) = pages.next()
        {
            indexed.append(values, count, &remap)?;
            self.reconsider()?;
        }
        let (Self::Plain(pool), Some(_)) = (&mut *self, pages.peek()) else {
            return self.reconsider();
        };
        let dictionary = pool.add_dictionary(dictionary, entries)?;
        pages.try_for_each(|(values, count)| match values {
            PageValues::Plain(data) => pool.extend_plain(data.into_owned(), count),
            PageValues::Indexed(indices) => pool.extend_indexed(&dictionary, &indices),
        })
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Indexed(Indexed {
                dictionary,
                indices,
                ..
            }) => {
                let entries = &dictionary.entries;
                entries.bytes.len() + entries.len() * BYTES_PER_ENTRY + indices.bytes()
            }
            Self::Plain(pool) => pool.bytes(),
        }
    }

    fn reserve(&mut self, times: f64) {
        match self {
            Self::Indexed(indexed) => indexed.indices.reserve(times),
            Self::Plain(pool) => pool.reserve(times),
        }
    }

    fn longest(&self) -> usize {
        match self {
            _ if P::WIDTH > 0 => P::WIDTH,
            Self::Indexed(indexed) => indexed.longest,
            Self::Plain(pool) => pool.longest,
        }
    }

    fn get(&self, position: usize) -> &[u8] {
        match self {
            Self::Indexed(it) => it.dictionary.entries.get(it.indices.get(position)),
            Self::Plain(pool) => pool.get(position),
        }
    }

    fn dictionary(&self) -> Option<(&[u8], usize)> {
        let Self::Indexed(indexed) = self else {
            return None;
        };
        let entries = &indexed.dictionary.entries;
        Some((&entries.bytes, entries.len()))
    }

    fn gather(&self, positions: &[u32]) -> PageValues<'static> {
        match self {
            Self::Indexed(indexed) => PageValues::Indexed(indexed.indices.gather(positions)),
            Self::Plain(pool) => PageValues::Plain(pool.gather(positions).into()),
        }
    }

    fn gather_plain(&self, positions: &[u32]) -> Vec<u8> {
        if let Self::Plain(pool) = self {
            return pool.gather(positions);
        }
        let mut values = List::<P>::default();
        for position in positions {
            values.push(self.get(*position as usize));
        }
        values.bytes
    }

    fn codes(&self) -> Vec<i64> {
        match self {
            Self::Indexed(indexed) => {
                let entries = &indexed.dictionary.entries;
                indexed
                    .indices
                    .look_up(&dense_ranks::<P>(entries.len(), |at| entries.get(at)))
            }
            Self::Plain(pool) if (1..=size_of::<i64>()).contains(&P::WIDTH) => {
                (0..pool.len()).map(|at| P::number(pool.get(at))).collect()
            }
            Self::Plain(pool) => dense_ranks::<P>(pool.len(), |at| pool.get(at)),
        }
    }

    fn plain_of(&self, values: &[&[u8]]) -> Vec<u8> {
        let mut list = List::<P>::default();
        values.iter().for_each(|value| list.push(value));
        list.bytes
    }

    fn sort(&self, values: &mut [Vec<u8>]) {
        values.sort_unstable_by(|a, b| P::key(a).cmp(&P::key(b)));
    }

    fn ranks(&self, quantiles: &[Vec<u8>]) -> Vec<u16> {
        match self {
            Self::Indexed(indexed) => {
                let entries = &indexed.dictionary.entries;
                indexed
                    .indices
                    .look_up(&ranks_among::<P>(quantiles, entries.len(), |at| {
                        entries.get(at)
                    }))
            }
            Self::Plain(pool) => ranks_among::<P>(quantiles, pool.len(), |at| pool.get(at)),
        }
    }
}
