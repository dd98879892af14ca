//! Sorts against Arrow's order of the same rows, in memory and through runs.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Schema, SortOptions};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use bytes::Bytes;
use dredger_base::Memory;
use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use roaring::RoaringTreemap;

use super::damage::{cases, mutate};
use super::leaves::{deleted_rows, read_rows};
use super::workers::sorted_by_workers;
use super::{Outcome, files, handmade, nested, oracle, rewrite, rewrite_with, shape};
use crate::job::{Layout, Rewrite};
use crate::read::Input;
use crate::shape::{KeyFunction, Order, OrderKind};

fn by(kind: OrderKind, names: &[&str]) -> Order {
    Order::new(
        kind,
        names.iter().map(|name| vec![name.to_string()]).collect(),
    )
}

fn lay_out(rewrite: &mut Rewrite, order: &Order, memory: u64) {
    rewrite.memory = Memory(memory);
    rewrite.layout = Some(Layout {
        order: Some(order.clone()),
        vorder: false,
        maps_rows: true,
        shared: None,
    });
}

/// The rows' numbers, in the order that Arrow gives them.
fn expected_order(rows: &RecordBatch, order: &Order) -> Vec<u32> {
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    for (at, path) in order.columns.iter().enumerate() {
        let mut column = rows.column_by_name(&path[0]).unwrap().clone();
        if let Some(Some(function)) = order.functions.get(at) {
            column = function.apply(&column).unwrap();
        }
        let direction = order.directions.get(at).copied().unwrap_or_default();
        fields.push(SortField::new_with_options(
            column.data_type().clone(),
            direction,
        ));
        columns.push(column);
    }
    let keys = RowConverter::new(fields)
        .unwrap()
        .convert_columns(&columns)
        .unwrap();
    let mut numbers: Vec<u32> = (0..rows.num_rows() as u32).collect();
    numbers.sort_by_key(|row| keys.row(*row as usize));
    numbers
}

fn rows_of(outcome: &Outcome) -> RecordBatch {
    let read = |(file, _): &(Bytes, String)| read_rows(file, 0..files::row_count(file));
    let batches: Vec<RecordBatch> = outcome.outputs.iter().map(read).collect();
    concat_batches(&batches[0].schema(), &batches).unwrap()
}

/// Whether a value is null, which ties most rows.
#[derive(Debug)]
struct IsNull;

impl std::fmt::Display for IsNull {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("is_null")
    }
}

impl KeyFunction for IsNull {
    fn apply(&self, column: &ArrayRef) -> dredger_base::Result<ArrayRef> {
        let flags = (0..column.len()).map(|row| column.is_null(row).then_some(1));
        Ok(Arc::new(flags.collect::<Int64Array>()))
    }
}

#[test]
fn any_rows_by_any_keys_are_in_arrows_order_and_can_be_found_again() {
    let mut merges_of_runs = 0;
    for seed in 0..cases(150) {
        let mut random = Rng::with_seed(seed);
        let keys = files::schema(&mut random);
        let others = nested::schema(&mut random, &nested::leaf_types());
        let renamed = |field: &Arc<Field>| {
            field
                .as_ref()
                .clone()
                .with_name(format!("key {}", field.name()))
        };
        let keys = Arc::new(Schema::new(
            keys.fields().iter().map(renamed).collect::<Vec<_>>(),
        ));
        let joined =
            |others: &Schema| Arc::new(Schema::new([&keys.fields()[..], others.fields()].concat()));
        let largest = if seed % 30 == 0 { 20_000 } else { 400 };
        let mut inputs = Vec::new();
        let mut deleted = Vec::new();
        for _ in 0..random.usize(1..7) {
            let rows = random.usize(1..largest);
            let stored = nested::older(&mut random, &others);
            let parts = [
                files::batch(&mut random, &keys, rows),
                nested::batch(&mut random, &stored, rows),
            ];
            let columns = [parts[0].columns(), parts[1].columns()].concat();
            let batch = RecordBatch::try_new(joined(&stored), columns).unwrap();
            inputs.push(files::write(&batch, files::properties(&mut random, &keys)));
            deleted.push(deleted_rows(&mut random, rows - 1));
        }
        let delete = |input: &mut Input| {
            let rows = Some(deleted[input.id].clone()).filter(|rows| !rows.is_empty());
            input.deleted_rows = rows.map(|rows| Arc::new(rows) as _);
        };
        let names: Vec<&str> = keys
            .fields()
            .iter()
            .take(3)
            .map(|it| it.name().as_str())
            .collect();
        let mut order = by(OrderKind::Sort, &names);
        for field in keys.fields().iter().take(3) {
            let descending = random.bool() && !field.data_type().is_nested();
            order
                .directions
                .push(SortOptions::new(descending, random.bool()));
            order
                .functions
                .push((random.u8(..8) == 0).then(|| Arc::new(IsNull) as _));
        }
        let schema = joined(&others);
        let rows = oracle::rows(&inputs, &shape(&schema), delete);
        let numbers = expected_order(&rows, &order);
        let sorted = take_record_batch(&rows, &UInt32Array::from(numbers.clone())).unwrap();
        let expected = oracle::output(&sorted, &shape(&schema)).unwrap();

        if seed % 3 == 0 {
            let mut start = 0;
            for file in sorted_by_workers(&inputs, shape(&schema), delete, &order) {
                let length = files::row_count(&file);
                let wanted = read_rows(&expected.0, start..start + length);
                assert!(read_rows(&file, 0..length) == wanted, "seed {seed}");
                start += length;
            }
            assert_eq!(start, rows.num_rows(), "seed {seed}");
        }

        // The smaller makes several runs, and reads the larger inputs in stretches.
        for memory in [1 << 30, 2 * rows.get_array_memory_size() as u64] {
            let outcome = rewrite_with(&inputs, shape(&schema), delete, |it, _| {
                lay_out(it, &order, memory)
            })
            .unwrap();

            assert!(
                outcome.skipped.is_empty(),
                "seed {seed}: {:?}",
                outcome.skipped
            );
            let lengths = outcome
                .outputs
                .iter()
                .map(|(file, _)| files::row_count(file));
            assert_eq!(lengths.sum::<usize>(), rows.num_rows(), "seed {seed}");
            let [map] = &outcome.row_maps[..] else {
                // The group ended early, with as many runs as it may have.
                continue;
            };
            // File by file, since Arrow cannot join what it reads of some required structs.
            let mut start = 0;
            for (file, _) in &outcome.outputs {
                let length = files::row_count(file);
                let wanted = read_rows(&expected.0, start..start + length);
                assert!(read_rows(file, 0..length) == wanted, "seed {seed}");
                start += length;
            }
            let position = random.usize(..numbers.len());
            let placed = map.place(
                RoaringTreemap::from([numbers[position].into()]),
                &[numbers.len() as u64],
            );
            assert_eq!(
                placed.unwrap().unwrap(),
                [RoaringTreemap::from([position as u64])]
            );
            if memory == 1 << 30 {
                assert_eq!(outcome.outputs[0].1, expected.1, "seed {seed}");
            } else {
                merges_of_runs += 1;
            }
        }
    }
    assert!(merges_of_runs > cases(150) / 2, "{merges_of_runs}");
}

#[test]
fn a_curve_and_the_smallest_order_give_the_same_rows_through_runs_as_in_memory() {
    for seed in 0..cases(12) {
        let mut random = Rng::with_seed(seed);
        let types = [
            DataType::Utf8,
            DataType::Float64,
            DataType::Int32,
            DataType::Decimal128(30, 3),
        ];
        let fields = ["a", "b", "c", "d"]
            .into_iter()
            .zip(types)
            .map(|(name, it)| Field::new(name, it, true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let mut file = || {
            files::write(
                &files::batch(&mut random, &schema, 2_000),
                WriterProperties::builder(),
            )
        };
        let inputs: Vec<Bytes> = (0..12).map(|_| file()).collect();
        let order = by(
            OrderKind::ZOrder,
            &["a", "b", "c", "d"][seed as usize % 3..],
        );
        let all_columns = by(OrderKind::Sort, &["a", "b", "c", "d"]);
        let as_a_set = |rows: &RecordBatch| {
            take_record_batch(rows, &UInt32Array::from(expected_order(rows, &all_columns))).unwrap()
        };
        let written = |memory: u64, vorder: bool| {
            let outcome = rewrite(&inputs, shape(&schema), |rewrite, _| {
                lay_out(rewrite, &order, memory);
                rewrite.layout.as_mut().unwrap().vorder = vorder;
            });
            rows_of(&outcome.unwrap())
        };
        let expected = as_a_set(&rows_of(
            &rewrite(&inputs, shape(&schema), |_, _| {}).unwrap(),
        ));

        let in_memory = written(1 << 30, false);

        assert!(as_a_set(&in_memory) == expected, "seed {seed}");
        assert!(as_a_set(&written(1 << 30, true)) == expected, "seed {seed}");
        assert!(as_a_set(&written(2 << 20, true)) == expected, "seed {seed}");
        // With less memory, long values of the sample are cut.
        assert!(
            seed % 3 == 0 || written(2 << 20, false) == in_memory,
            "seed {seed}"
        );
    }
}

#[test]
fn a_row_larger_than_any_page_or_dictionary_is_sorted() {
    let mut random = Rng::with_seed(1);
    let mut huge = vec![0; 34 << 20];
    random.fill(&mut huge);
    let cells = [
        &b"b"[..],
        &huge,
        b"a",
        b"a",
        &huge[..9 << 20],
        &huge[..9 << 20],
    ];
    let batch = RecordBatch::try_from_iter([
        (
            "key",
            Arc::new(Int64Array::from(vec![5, 4, 3, 2, 1, 0])) as ArrayRef,
        ),
        ("cell", Arc::new(BinaryArray::from_iter_values(cells))),
    ])
    .unwrap();
    let inputs = [files::write(&batch, WriterProperties::builder())];
    let expected = take_record_batch(&batch, &UInt32Array::from(vec![5, 4, 3, 2, 1, 0])).unwrap();

    for memory in [1 << 30, 16 << 20] {
        let order = by(OrderKind::Sort, &["key"]);
        let outcome = rewrite(&inputs, shape(&batch.schema()), |it, _| {
            lay_out(it, &order, memory)
        });
        assert!(rows_of(&outcome.unwrap()) == expected);
    }
}

#[test]
fn leaves_that_disagree_on_a_list_are_not_sorted_among_other_files() {
    let schema = super::leaves::lists_of_pairs();
    let sound = handmade::lists_of_pairs([&[2, 1], &[2, 1]], 100);
    let damaged = handmade::lists_of_pairs([&[3, 1], &[1, 1]], 100);
    let as_they_came = by(OrderKind::Sort, &[]);

    let outcome = rewrite(&[damaged, sound.clone()], shape(&schema), |it, _| {
        lay_out(it, &as_they_came, 1 << 30)
    });

    let outcome = outcome.unwrap();
    assert_eq!(outcome.skipped[0].0, 0);
    assert!(files::read(&outcome.outputs[0].0, &schema) == files::read(&sound, &schema));
}

#[test]
fn damage_to_a_file_never_reaches_the_rows_that_are_sorted_with_it() {
    // Text is left out: sorting does not check that it is UTF-8, and the reader here does.
    let mut leaf_types = nested::leaf_types();
    leaf_types.retain(|leaf| *leaf != DataType::Utf8);
    let as_they_came = by(OrderKind::Sort, &[]);
    let mut taken = 0;
    for seed in 0..cases(800) {
        let mut random = Rng::with_seed(seed);
        let schema = nested::schema(&mut random, &leaf_types);
        let batch = nested::batch(&mut random, &schema, 20);
        let properties = files::properties(&mut random, &Schema::empty());
        let good = files::write(
            &batch,
            properties.set_compression(parquet::basic::Compression::UNCOMPRESSED),
        );
        let inputs = [good.clone(), mutate(&mut random, &good), good];

        let outcome = rewrite(&inputs, shape(&schema), |it, _| {
            lay_out(it, &as_they_came, 1 << 30)
        });

        let outcome = outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(
            outcome.skipped.iter().all(|(id, _)| *id == 1),
            "seed {seed}"
        );
        taken += u64::from(outcome.skipped.is_empty());
        let rows = rows_of(&outcome);
        for start in [0, rows.num_rows() - 20] {
            let neighbour = rows.slice(start, 20);
            let reference = rows_of(&rewrite(&inputs[..1], shape(&schema), |_, _| {}).unwrap());
            // A null in a damaged file's required field makes that field optional.
            assert!(
                neighbour == reference || neighbour.schema() != reference.schema(),
                "seed {seed}"
            );
        }
    }
    assert!(taken > cases(800) / 10, "{taken}");
}
