//! An open V-Order: tries row orders and encodings on a sample, and keeps what measurably stores smaller.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_select::concat::concat_batches;
use dredger_base::{Deadline, MIB, Memory, Result};
use parquet::basic::{Encoding, Type as PhysicalType};

use super::gather::gather;
use super::keys::Keys;
use super::sorter::sorted_rows;
use crate::chunk::Chunk;
use crate::fault::Fault;
use crate::shape::OutputSchema;
use crate::verify::hash_rows;
use crate::write::{Encoder, Tuning};

const MAX_CANDIDATES: usize = 10;
const MAX_SORT_COLUMNS: usize = 3;
/// A column is worth trying if its values repeat this often, on average.
const MIN_REPEATS: usize = 8;
/// An order must save one byte in this many, because it costs the arrival order that filters on time rely on.
const ORDER_SAVING: u64 = 20;
/// An encoding must save one byte in this many over a dictionary, which readers filter fastest.
const ENCODING_SAVING: u64 = 50;

const TRIAL_LEVEL: i32 = 3;
const FINAL_LEVEL: i32 = 6;
/// What each column's compressor takes at the final level.
const COMPRESSOR_BYTES: u64 = 4 * MIB;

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
        PhysicalType::FLOAT | PhysicalType::DOUBLE => &[Encoding::PLAIN],
        _ => &[],
    }
}

/// Extends `keys`, which decide the order first, with the columns that help.
pub fn search(
    mut keys: Keys,
    sample: &[RecordBatch],
    schema: &OutputSchema,
    memory: Memory,
    deadline: Deadline,
) -> Result<(Keys, Tuning), Fault> {
    let sample = concat_batches(&schema.lenient, sample)?;
    if sample.num_rows() == 0 {
        return Ok((keys, Tuning::default()));
    }
    let (mut tuning, mut size) = best_encodings(&ordered(&sample, &keys)?, schema)?;
    let mut candidates = candidates(&sample);
    for _ in 0..MAX_SORT_COLUMNS {
        let mut trials = Vec::new();
        for name in candidates.iter().take_while(|_| !deadline.has_passed()) {
            let trial = Keys {
                columns: [&keys.columns[..], &[vec![name.clone()]]].concat(),
                ..keys.clone()
            };
            let sizes = leaf_sizes(&ordered(&sample, &trial)?, schema, &tuning)?;
            trials.push((sizes.iter().sum::<u64>(), name.clone(), trial));
        }
        let best = trials.into_iter().min_by_key(|(size, ..)| *size);
        let Some((_, name, better)) = best.filter(|(best, ..)| *best < size - size / ORDER_SAVING)
        else {
            break;
        };
        candidates.retain(|candidate| *candidate != name);
        keys = better;
        (tuning, size) = best_encodings(&ordered(&sample, &keys)?, schema)?;
    }
    if schema.parquet.num_columns() as u64 * COMPRESSOR_BYTES <= memory.decoded() {
        tuning.zstd_level = FINAL_LEVEL;
    }
    Ok((keys, tuning))
}

/// The flat columns whose values repeat, fewest distinct values first.
fn candidates(sample: &RecordBatch) -> Vec<String> {
    let columns = sample.schema_ref().fields().iter().zip(sample.columns());
    let flat = columns.filter(|(field, _)| !field.data_type().is_nested());
    let distinct = |column| hash_rows(column).into_iter().collect::<HashSet<_>>().len();
    let counted = flat.map(|(field, column)| (distinct(column), field.name().clone()));
    let mut counted: Vec<_> = counted
        .filter(|(distinct, _)| (2..=sample.num_rows() / MIN_REPEATS).contains(distinct))
        .collect();
    counted.sort_unstable();
    // Spread over the whole range: a column with many values often decides several others.
    let step = counted.len().div_ceil(MAX_CANDIDATES).max(1);
    let chosen = counted.into_iter().rev().step_by(step);
    chosen.map(|(_, name)| name).collect()
}

fn ordered(sample: &RecordBatch, keys: &Keys) -> Result<RecordBatch> {
    let keyed = [keys.attach(sample.clone())?];
    gather(vec![sample.clone()], &sorted_rows(&keyed))
}

fn leaf_sizes(
    sample: &RecordBatch,
    schema: &OutputSchema,
    tuning: &Tuning,
) -> Result<Vec<u64>, Fault> {
    let mut sizes = Vec::new();
    // A few columns at a time, as each holds a compressor.
    for columns in schema.all_columns().chunks(16) {
        let mut encoder = Encoder::new(schema, columns, tuning, sample.num_rows() as u64)?;
        encoder.write(&sample.project(columns)?)?;
        sizes.extend(encoder.finish()?.iter().flatten().map(Chunk::stored_bytes));
    }
    Ok(sizes)
}

fn best_encodings(sample: &RecordBatch, schema: &OutputSchema) -> Result<(Tuning, u64), Fault> {
    let leaves = schema.parquet.columns();
    let mut best = Tuning {
        zstd_level: TRIAL_LEVEL,
        encodings: vec![None; leaves.len()],
        ..Tuning::default()
    };
    let mut sizes = leaf_sizes(sample, schema, &best)?;
    for round in 0..alternatives(PhysicalType::BYTE_ARRAY).len() {
        let encodings = leaves
            .iter()
            .map(|leaf| alternatives(leaf.physical_type()).get(round).copied())
            .collect();
        let trial = Tuning {
            encodings,
            ..best.clone()
        };
        for (leaf, size) in leaf_sizes(sample, schema, &trial)?.into_iter().enumerate() {
            if size + size / ENCODING_SAVING < sizes[leaf] {
                (best.encodings[leaf], sizes[leaf]) = (trial.encodings[leaf], size);
            }
        }
    }
    Ok((best, sizes.iter().sum()))
}
