//! Page merging against Arrow on what real tables hold: nesting, older schemas, deleted
//! rows, row ids, bloom filters and INT96. Then the same under damage.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow_select::concat::concat_batches;
use async_trait::async_trait;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::column::reader::ColumnReader;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::FileReader;
use parquet::file::serialized_reader::{ReadOptionsBuilder, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use roaring::RoaringTreemap;

use super::damage::{cases, mutate};
use super::{Outcome, files, handmade, nested, oracle, rewrite, rewrite_with, shape};
use crate::chunk::ChunkCounts;
use crate::raw::Matching;
use crate::read::{DeletedRows, Input};
use crate::shape::{OutputSchema, Role};

#[async_trait]
impl DeletedRows for RoaringTreemap {
    fn bytes(&self) -> u64 {
        self.serialized_size() as u64
    }

    async fn load(&self) -> dredger_base::Result<RoaringTreemap> {
        Ok(self.clone())
    }
}

/// None, a few, most or all, one by one or in stretches.
pub fn deleted_rows(random: &mut Rng, rows: usize) -> RoaringTreemap {
    let share = random.choice([0.0, 0.0, 0.05, 0.5, 1.0]).unwrap();
    let stretch = random.choice([1, 40]).unwrap();
    let starts = (0..rows as u64).step_by(stretch);
    let starts = starts.filter(|_| random.f64() < share);
    let deleted = starts.flat_map(|start| start..start + stretch as u64);
    deleted.filter(|row| *row < rows as u64).collect()
}

fn properties(random: &mut Rng) -> WriterPropertiesBuilder {
    let flat = Schema::empty();
    let properties = files::properties(random, &flat).set_bloom_filter_enabled(random.u8(..4) == 0);
    let properties = properties.set_compression(Compression::SNAPPY);
    // Booleans have an encoding of their own beside V2 pages, which this would replace.
    if random.u8(..8) == 0 {
        return properties;
    }
    properties.set_encoding(Encoding::PLAIN)
}

/// Reads the given rows through the page indexes, which must therefore say where each row is.
pub fn read_rows(file: &Bytes, rows: std::ops::Range<usize>) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options);
    let selection = vec![
        RowSelector::skip(rows.start),
        RowSelector::select(rows.len()),
    ];
    let reader = reader
        .unwrap()
        .with_row_selection(RowSelection::from(selection));
    // Without the keys of the footer.
    let schema = Arc::new(Schema::new(reader.schema().fields().clone()));
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

/// Whether each leaf has a bloom filter. Each must find every value of its leaf.
fn check_bloom_filters(file: &Bytes) -> Vec<bool> {
    let reading =
        parquet::file::properties::ReaderProperties::builder().set_read_bloom_filter(true);
    let options = ReadOptionsBuilder::new().with_reader_properties(reading.build());
    let reader = SerializedFileReader::new_with_options(file.clone(), options.build()).unwrap();
    let group = reader.get_row_group(0).unwrap();
    let has_true_filter = |leaf: usize| {
        let Some(filter) = group.get_column_bloom_filter(leaf) else {
            return false;
        };
        macro_rules! check {
            ($($kind:ident),*) => {
                match group.get_column_reader(leaf).unwrap() {
                    $(ColumnReader::$kind(mut reader) => {
                        let [mut definitions, mut repetitions] = [Vec::new(), Vec::new()];
                        let mut values = Vec::new();
                        let levels = (Some(&mut definitions), Some(&mut repetitions));
                        reader.read_records(usize::MAX, levels.0, levels.1, &mut values).unwrap();
                        assert!(values.iter().all(|value| filter.check(value)));
                    })*
                    _ => unreachable!(),
                }
            };
        }
        check!(
            Int32ColumnReader,
            Int64ColumnReader,
            DoubleColumnReader,
            ByteArrayColumnReader,
            FixedLenByteArrayColumnReader
        );
        true
    };
    (0..group.num_columns()).map(has_true_filter).collect()
}

/// Returns the outcome, which must equal Arrow's.
fn compare(
    inputs: &[Bytes],
    output: impl Fn() -> OutputSchema,
    adjust: impl Fn(&mut Input),
    seed: u64,
) -> Outcome {
    let fast = rewrite_with(inputs, output(), &adjust, |_, _| {}).unwrap();
    let general = oracle::output(&oracle::rows(inputs, &output(), &adjust), &output());
    assert!(fast.skipped.is_empty(), "seed {seed}: {:?}", fast.skipped);
    assert_eq!(fast.outputs.len(), general.iter().len(), "seed {seed}");
    for (fast, general) in fast.outputs.iter().zip(&general) {
        let rows = files::row_count(&general.0);
        for range in [0..rows, rows / 4 * 3..rows] {
            let is_same = read_rows(&fast.0, range.clone()) == read_rows(&general.0, range);
            assert!(is_same, "seed {seed}");
        }
        assert_eq!(fast.1, general.1, "seed {seed}");
    }
    fast
}

#[test]
fn nested_and_older_files_with_deleted_rows_merge_as_they_decode() {
    let mut total = ChunkCounts::default();
    let mut bloom_filters = 0;
    for seed in 0..cases(400) {
        let mut random = Rng::with_seed(seed);
        let schema = nested::schema(&mut random, &nested::leaf_types());
        let largest = if seed % 40 == 0 { 25_000 } else { 300 };
        let mut inputs = Vec::new();
        let mut deleted = Vec::new();
        for _ in 0..random.usize(1..5) {
            let rows = random.usize(..largest);
            let stored = nested::older(&mut random, &schema);
            let batch = nested::batch(&mut random, &stored, rows);
            inputs.push(files::write(&batch, properties(&mut random)));
            deleted.push(deleted_rows(&mut random, rows));
        }
        let delete = |input: &mut Input| {
            let rows = Some(deleted[input.id].clone()).filter(|rows| !rows.is_empty());
            input.deleted_rows = rows.map(|rows| Arc::new(rows) as _);
        };

        let outcome = compare(&inputs, || shape(&schema), delete, seed);

        total += outcome.chunks;
        for (file, _) in &outcome.outputs {
            bloom_filters += check_bloom_filters(file).iter().filter(|it| **it).count();
        }
    }
    assert!(total.merged > 20 * total.decoded, "{total:?}");
    assert!(bloom_filters > 100, "{bloom_filters}");
}

#[test]
fn row_ids_are_stored_or_follow_from_the_position() {
    let field = |name| Field::new(name, DataType::Int64, true);
    let columns = [
        (field("value"), Role::Data),
        (field("id"), Role::RowId),
        (field("version"), Role::RowCommitVersion),
    ];
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut inputs = Vec::new();
        let mut deleted = Vec::new();
        let mut expected = Vec::new();
        for file in 0..3 {
            let stored = &columns[..random.usize(1..=3)];
            let fields: Vec<_> = stored.iter().map(|(field, _)| field.clone()).collect();
            let batch = files::batch(&mut random, &Arc::new(Schema::new(fields)), 3_000);
            inputs.push(files::write(
                &batch,
                properties(&mut random).set_encoding(Encoding::PLAIN),
            ));
            deleted.push(deleted_rows(&mut random, 2_999));
            let own = batch
                .column_by_name("id")
                .map(AsArray::as_primitive::<Int64Type>);
            for row in (0..3_000).filter(|row| !deleted[file].contains(*row as u64)) {
                let own = own
                    .filter(|ids| ids.is_valid(row))
                    .map(|ids| ids.value(row));
                expected.push(own.unwrap_or((file * 10_000 + row) as i64));
            }
        }
        let describe = |input: &mut Input| {
            input.deleted_rows = Some(Arc::new(deleted[input.id].clone()));
            input.base_row_id = Some(input.id as i64 * 10_000);
            input.default_row_commit_version = Some(input.id as i64);
        };
        let output = || OutputSchema::new(columns.to_vec(), Matching::ByName).unwrap();

        let outcome = compare(&inputs, output, describe, seed);

        let rows = read_rows(&outcome.outputs[0].0, 0..expected.len());
        assert_eq!(rows.column(1).as_ref(), &Int64Array::from(expected));
        assert_eq!(outcome.chunks.decoded, 0);

        let in_stretches = rewrite_with(&inputs, output(), describe, |it, _| {
            it.memory = dredger_base::Memory(100_000)
        });
        assert!(
            read_rows(&in_stretches.unwrap().outputs[0].0, 0..rows.num_rows()) == rows,
            "seed {seed}"
        );
    }
}

fn int96_file(random: &mut Rng) -> Bytes {
    let schema = parse_message_type("message m { optional int96 at; }").unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(random.bool());
    let writer = SerializedFileWriter::new(Vec::new(), schema.into(), properties.build().into());
    let mut writer = writer.unwrap();
    let definitions: Vec<i16> = (0..500).map(|_| i16::from(random.u8(..9) > 0)).collect();
    let value = |_| {
        let nanos = random.u64(..86_400_000_000_000);
        // From the year 1 to 9999, and now and then anything.
        let day = random.u32(1_721_426..5_373_485);
        let day = if random.u8(..20) == 0 {
            random.u32(..)
        } else {
            day
        };
        Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day])
    };
    let values: Vec<Int96> = definitions
        .iter()
        .filter(|it| **it == 1)
        .map(value)
        .collect();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let typed = column.typed::<Int96Type>();
    typed
        .write_batch(&values, Some(&definitions), None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap().into()
}

#[test]
fn int96_becomes_the_microseconds_that_arrow_reads() {
    let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
    let schema = Schema::new(vec![Field::new("at", micros, true)]);
    for seed in 0..10 {
        let mut random = Rng::with_seed(seed);
        let inputs = [int96_file(&mut random), int96_file(&mut random)];

        let outcome = compare(&inputs, || shape(&schema), |_| {}, seed);

        let written = SerializedFileReader::new(outcome.outputs[0].0.clone()).unwrap();
        let physical = written.metadata().row_group(0).column(0).column_type();
        assert_eq!((physical, outcome.chunks.decoded), (PhysicalType::INT64, 0));
    }
}

pub fn lists_of_pairs() -> SchemaRef {
    let pair = ["a", "b"].map(|name| Field::new(name, DataType::Int32, false));
    let element = Field::new_struct("element", pair.to_vec(), false);
    Arc::new(Schema::new(vec![Field::new_list("pairs", element, false)]))
}

#[test]
fn pages_that_end_in_the_middle_of_a_row_lose_only_deleted_rows() {
    let schema = lists_of_pairs();
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let rows = if seed == 0 { 45_000 } else { 80 };
        let lengths: Vec<usize> = (0..rows).map(|_| random.usize(..9)).collect();
        let file = handmade::lists_of_pairs([&lengths, &lengths], random.usize(1..30));
        let deleted = deleted_rows(&mut random, rows - 1);
        let delete = |input: &mut Input| input.deleted_rows = Some(Arc::new(deleted.clone()));

        let outcome = rewrite_with(
            std::slice::from_ref(&file),
            shape(&schema),
            delete,
            |_, _| {},
        );

        let outcome = outcome.unwrap();
        let live =
            UInt64Array::from_iter_values((0..rows as u64).filter(|it| !deleted.contains(*it)));
        let expected: ArrayRef = files::read(&file, &schema).column(0).clone();
        let expected = arrow_select::take::take(&expected, &live, None).unwrap();
        let written = &outcome.outputs[0].0;
        assert!(
            read_rows(written, 0..live.len()).column(0) == &expected,
            "seed {seed}"
        );
        let last = live.len() - 1;
        assert!(read_rows(written, last..last + 1).column(0) == &expected.slice(last, 1));
        assert_eq!(outcome.chunks.decoded, 0);

        // The same in stretches, which end anywhere in a page.
        let memory = dredger_base::Memory(random.u64(60..200) * rows as u64);
        let inputs = std::slice::from_ref(&file);
        let outcome =
            rewrite_with(inputs, shape(&schema), delete, |it, _| it.memory = memory).unwrap();
        assert!(outcome.chunks.decoded > 0, "seed {seed}");
        assert!(
            read_rows(&outcome.outputs[0].0, 0..live.len()).column(0) == &expected,
            "seed {seed}"
        );
    }
}

#[test]
fn leaves_that_disagree_on_a_list_do_not_shift_the_rows_of_other_files() {
    let schema = lists_of_pairs();
    let sound = handmade::lists_of_pairs([&[2, 1], &[2, 1]], 100);
    let damaged = handmade::lists_of_pairs([&[3, 1], &[1, 1]], 100);

    let outcome = rewrite(&[damaged, sound.clone()], shape(&schema), |_, _| {}).unwrap();

    assert_eq!(outcome.skipped[0].0, 0);
    assert!(files::read(&outcome.outputs[0].0, &schema) == files::read(&sound, &schema));
}

#[test]
fn damage_to_a_nested_file_never_reaches_its_neighbours() {
    // Text is left out: merging does not check that it is UTF-8, and the reader here does.
    let mut leaf_types = nested::leaf_types();
    leaf_types.retain(|leaf| *leaf != DataType::Utf8);
    let mut merged = 0;
    for seed in 0..cases(1_500) {
        let mut random = Rng::with_seed(seed);
        let schema = nested::schema(&mut random, &leaf_types);
        let batch = nested::batch(&mut random, &schema, 20);
        let plainly = properties(&mut random).set_compression(Compression::UNCOMPRESSED);
        let good = files::write(&batch, plainly.set_bloom_filter_enabled(false));
        let inputs = [good.clone(), mutate(&mut random, &good), good];
        let delete = |input: &mut Input| {
            if input.id == 1 && seed % 2 == 0 {
                input.deleted_rows = Some(Arc::new(RoaringTreemap::from([0, 7, 19])));
            }
        };

        let outcome = rewrite_with(&inputs, shape(&schema), delete, |_, _| {});

        let outcome = outcome.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(
            outcome.skipped.iter().all(|(id, _)| *id == 1),
            "seed {seed}"
        );
        merged += u64::from(outcome.skipped.is_empty());
        let reference = rewrite(&inputs[..1], shape(&schema), |_, _| {}).unwrap();
        let written = SerializedFileReader::new(outcome.outputs[0].0.clone()).unwrap();
        let rows = written.metadata().file_metadata().num_rows() as usize;
        let written = read_rows(&outcome.outputs[0].0, 0..rows);
        let expected = read_rows(&reference.outputs[0].0, 0..20);
        // A null that damage put into a required field makes that field optional.
        if written.schema() == expected.schema() {
            assert!(written.slice(0, 20) == expected, "seed {seed}");
            assert!(written.slice(rows - 20, 20) == expected, "seed {seed}");
        }
    }
    assert!(merged > cases(1_500) / 10);
}
