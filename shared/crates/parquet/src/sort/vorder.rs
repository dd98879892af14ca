//! An open V-Order: tries row orders and encodings on a sample, and keeps what measurably stores smaller.

use std::collections::BTreeMap;

use arrow_schema::SortOptions;
use dredger_base::Deadline;
use parquet::basic::{Encoding, Type as PhysicalType};
use rayon::prelude::*;

use super::keys::{Key, Keys};
use crate::allowance::Allowance;
use crate::fault::Fault;
use crate::held::Block;
use crate::merge::LeafPlan;
use crate::shape::OutputSchema;
use crate::write::Tuning;

const MAX_CANDIDATES: usize = 10;
const MAX_SORT_COLUMNS: usize = 3;
/// A column is worth trying if its values repeat this often, on average.
const MIN_REPEATS: usize = 8;
/// An order must save one byte in this many, because it costs the arrival order that filters on time rely on.
const ORDER_SAVING: u64 = 20;
/// An encoding must save one byte in this many over a dictionary, which readers filter fastest.
const ENCODING_SAVING: u64 = 50;

const TRIAL_LEVEL: i32 = 1;
/// Tried last, since it does worse on some numbers. Higher levels take several times as long, and save little more.
const HIGHER_LEVEL: i32 = 3;

/// Only encodings that every engine that we test with reads.
fn alternatives(physical: PhysicalType) -> &'static [Encoding] {
    match physical {
        PhysicalType::INT32 | PhysicalType::INT64 => {
            &[Encoding::PLAIN, Encoding::DELTA_BINARY_PACKED]
        }
        PhysicalType::BYTE_ARRAY => &[
            Encoding::PLAIN,
            Encoding::DELTA_LENGTH_BYTE_ARRAY,
            Encoding::DELTA_BYTE_ARRAY,
        ],
        PhysicalType::FLOAT | PhysicalType::DOUBLE | PhysicalType::FIXED_LEN_BYTE_ARRAY => {
            &[Encoding::PLAIN]
        }
        _ => &[],
    }
}

/// The first rows of a block, on which choices are tried.
pub struct Trials<'a> {
    pub block: &'a Block,
    pub rows: usize,
    pub schema: &'a OutputSchema,
}

impl Trials<'_> {
    /// Extends `keys`, which decide the order first, with the columns that help.
    pub fn search(&self, mut keys: Keys, deadline: Deadline) -> Result<(Keys, Tuning), Fault> {
        if self.rows == 0 {
            return Ok((keys, Tuning::default()));
        }
        let (mut encodings, mut size) = self.best_encodings(&self.ordered(&keys))?;
        let mut candidates = self.candidates();
        for _ in 0..MAX_SORT_COLUMNS {
            let try_with = |leaf: &usize| {
                let mut trial = keys.clone();
                trial.columns.push(Key {
                    leaf: *leaf,
                    direction: SortOptions::default(),
                });
                Ok((
                    self.total_size(&self.ordered(&trial), &encodings)?,
                    *leaf,
                    trial,
                ))
            };
            let in_time = candidates.par_iter().filter(|_| !deadline.has_passed());
            let trials: Vec<(u64, usize, Keys)> =
                in_time.map(try_with).collect::<Result<_, Fault>>()?;
            let best = trials.into_iter().min_by_key(|(size, ..)| *size);
            let Some((_, leaf, better)) =
                best.filter(|(best, ..)| *best < size - size / ORDER_SAVING)
            else {
                break;
            };
            candidates.retain(|candidate| *candidate != leaf);
            keys = better;
            (encodings, size) = self.best_encodings(&self.ordered(&keys))?;
        }
        let tuning = Tuning {
            zstd_levels: self.best_levels(&self.ordered(&keys), &encodings)?,
            encodings,
            ..Tuning::default()
        };
        Ok((keys, tuning))
    }

    /// The flat columns whose values repeat, most distinct values first.
    fn candidates(&self) -> Vec<usize> {
        let is_flat = |leaf: &usize| self.block.leaves[*leaf].descriptor.path().parts().len() == 1;
        let count = |leaf: usize| {
            let held = &self.block.leaves[leaf];
            let (_, entries) = held.values.dictionary()?;
            Some((entries + usize::from(held.has_nulls()), leaf))
        };
        let mut counted: Vec<(usize, usize)> = (0..self.schema.leaf_count())
            .filter(is_flat)
            .filter_map(count)
            .collect();
        counted.retain(|(distinct, _)| (2..=self.block.rows / MIN_REPEATS).contains(distinct));
        counted.sort_unstable();
        // Spread over the whole range: a column with many values often decides several others.
        let step = counted.len().div_ceil(MAX_CANDIDATES).max(1);
        let chosen = counted.into_iter().rev().step_by(step);
        chosen.map(|(_, leaf)| leaf).collect()
    }

    fn ordered(&self, keys: &Keys) -> Vec<u32> {
        let mut order = keys.sort(self.block, self.block.all_rows());
        order.retain(|row| (*row as usize) < self.rows);
        order
    }

    fn leaf_size(
        &self,
        leaf: usize,
        order: &[u32],
        encoding: Option<Encoding>,
        level: i32,
    ) -> Result<u64, Fault> {
        let tuning = Tuning {
            zstd_levels: [(leaf, level)].into(),
            encodings: encoding.map(|it| (leaf, it)).into_iter().collect(),
            ..Tuning::default()
        };
        let plan = LeafPlan::new(self.schema, leaf, &tuning, order.len() as u64);
        // Without a dictionary, a few values can stand for any number of bytes.
        let allowance = Allowance::new(self.block.leaves[leaf].bytes() * 2 + (1 << 20));
        let chunk = self.block.write_leaf(leaf, order, plan, &allowance)?;
        Ok(chunk.map_or(u32::MAX.into(), |chunk| chunk.stored_bytes()))
    }

    fn total_size(
        &self,
        order: &[u32],
        encodings: &BTreeMap<usize, Encoding>,
    ) -> Result<u64, Fault> {
        let size =
            |leaf: usize| self.leaf_size(leaf, order, encodings.get(&leaf).copied(), TRIAL_LEVEL);
        (0..self.schema.leaf_count()).map(size).sum()
    }

    fn best_levels(
        &self,
        order: &[u32],
        encodings: &BTreeMap<usize, Encoding>,
    ) -> Result<BTreeMap<usize, i32>, Fault> {
        let best_for = |leaf: usize| {
            let size = |level| self.leaf_size(leaf, order, encodings.get(&leaf).copied(), level);
            let gains = size(HIGHER_LEVEL)? < size(TRIAL_LEVEL)?;
            Ok((leaf, if gains { HIGHER_LEVEL } else { TRIAL_LEVEL }))
        };
        (0..self.schema.leaf_count())
            .into_par_iter()
            .map(best_for)
            .collect()
    }

    /// With the size that they give.
    fn best_encodings(&self, order: &[u32]) -> Result<(BTreeMap<usize, Encoding>, u64), Fault> {
        let best_for = |leaf: usize| {
            let mut best = (None, self.leaf_size(leaf, order, None, TRIAL_LEVEL)?);
            for encoding in alternatives(self.block.leaves[leaf].descriptor.physical_type()) {
                let size = self.leaf_size(leaf, order, Some(*encoding), TRIAL_LEVEL)?;
                if size + size / ENCODING_SAVING < best.1 {
                    best = (Some((leaf, *encoding)), size);
                }
            }
            Ok(best)
        };
        let leaves = (0..self.schema.leaf_count())
            .into_par_iter()
            .with_max_len(1);
        let best: Vec<(Option<(usize, Encoding)>, u64)> =
            leaves.map(best_for).collect::<Result<_, Fault>>()?;
        let encodings = best.iter().filter_map(|(choice, _)| *choice).collect();
        Ok((encodings, best.iter().map(|(_, size)| size).sum()))
    }
}
