//! Stretches of sorted rows in temporary storage. Each leaf is a Parquet chunk, with a dictionary if it had one.

use dredger_base::Error;
use parquet::basic::Compression;
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use crate::allowance::Allowance;
use crate::fault::Fault;
use crate::held::{Block, HeldLeaf, LeafPages, Parcel};
use crate::merge::{DictionaryUse, LeafPlan, read_own_chunk};
use crate::stash::Stash;

/// Cuts `order` into stretches that each take about `bytes` once they are read back. Sorting can bring the largest
/// rows together.
pub fn cut<'a>(block: &Block, order: &'a [u32], block_bytes: u64, bytes: u64) -> Vec<&'a [u32]> {
    let is_measured = |leaf: &&HeldLeaf| leaf.is_uneven();
    let measured: Vec<&HeldLeaf> = block.leaves.iter().filter(is_measured).collect();
    let even_bytes = block_bytes - measured.iter().map(|leaf| leaf.bytes()).sum::<u64>();
    let mut sizes = vec![even_bytes as f32 / block.rows as f32; block.rows];
    for leaf in measured {
        sizes
            .par_iter_mut()
            .enumerate()
            .for_each(|(row, size)| *size += leaf.held_bytes(row) as f32);
    }
    let mut taken = 0.0;
    let ends_a_stretch = |row: &u32| {
        taken += f64::from(sizes[*row as usize]);
        let is_full = taken >= bytes as f64;
        if is_full {
            taken = 0.0;
        }
        is_full
    };
    order.split_inclusive(ends_a_stretch).collect()
}

fn unusable() -> Fault {
    Error::transient("sorted rows did not survive in temporary storage").into()
}

/// Some rows that are in order.
pub struct Piece {
    rows: usize,
    stash: Stash,
    /// Where each leaf's chunk begins, and where the last ends.
    offsets: Vec<usize>,
    codec: Compression,
}

impl Piece {
    pub fn write(block: &Block, rows: &[u32], codec: Compression) -> Result<Self, Fault> {
        let mut bytes = Vec::new();
        let mut offsets = vec![0];
        for (number, leaf) in block.leaves.iter().enumerate() {
            let dictionary = match leaf.values.dictionary() {
                Some(_) => DictionaryUse::Trusted(usize::MAX),
                None => DictionaryUse::Never,
            };
            let plan = LeafPlan::simple(leaf.descriptor.clone(), codec, dictionary);
            let chunk = block.write_leaf(number, rows, plan, &Allowance::new(u64::MAX))?;
            for page in chunk.ok_or_else(unusable)?.pages {
                bytes.extend_from_slice(&page);
            }
            offsets.push(bytes.len());
        }
        Ok(Self {
            rows: rows.len(),
            stash: Stash::on_disk(&bytes)?,
            offsets,
            codec,
        })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn stored_bytes(&self) -> usize {
        self.offsets.last().copied().unwrap_or(0)
    }

    pub fn read(&self, descriptors: &[ColumnDescPtr]) -> Result<Parcel, Fault> {
        let bytes = self.stash.read(0..self.stored_bytes())?;
        let mut leaves = Vec::new();
        for (leaf, span) in descriptors.iter().zip(self.offsets.windows(2)) {
            let mut pages = LeafPages::default();
            let read = read_own_chunk(&bytes[span[0]..span[1]], leaf, self.codec, &mut pages);
            if read.is_err() || pages.levels.rows() != self.rows {
                return Err(unusable());
            }
            leaves.push(pages);
        }
        Ok(Parcel {
            rows: self.rows,
            leaves,
            input: None,
        })
    }
}
