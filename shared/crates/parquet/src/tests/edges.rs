//! Rare files and values, which the seeded tests do not make.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Decimal128Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use bytes::Bytes;
use dredger_base::Memory;
use fastrand::Rng;
use parquet::arrow::arrow_writer::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::Int64Type;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use roaring::RoaringTreemap;

use super::handmade::{self, NumberPage};
use super::{files, oracle, rewrite, rewrite_with, shape};
use crate::read::Input;
use crate::shape::Codec;

fn batch_of(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("n", values, true)]).unwrap()
}

fn plain_file(batch: &RecordBatch) -> Bytes {
    files::write(batch, WriterProperties::builder())
}

fn schema_of(data_type: DataType, is_nullable: bool) -> Arc<Schema> {
    Arc::new(Schema::new(vec![Field::new("n", data_type, is_nullable)]))
}

fn footer_of(file: &Bytes) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
    reader.parse_and_finish(file).unwrap()
}

fn noise(random: &mut Rng, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    random.fill(&mut noise);
    noise
}

#[test]
fn a_decimal_with_too_many_digits_is_not_cut_short() {
    let stored = parse_message_type("message m { required int64 n (DECIMAL(9, 2)); }").unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), stored.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<Int64Type>()
        .write_batch(&[3_000_000_000], None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let sound = Decimal128Array::from(vec![999_999_999]).with_precision_and_scale(9, 2);
    let sound = batch_of(Arc::new(sound.unwrap()));
    let inputs = [file.into_inner().unwrap().into(), plain_file(&sound)];

    let outcome = rewrite(&inputs, shape(&sound.schema()), |_, _| {}).unwrap();

    assert_eq!(outcome.skipped[0].0, 0);
    assert_eq!(files::read(&outcome.outputs[0].0, &sound.schema()), sound);
}

#[test]
fn a_forbidden_null_does_no_harm_in_a_deleted_row() {
    let stored = batch_of(Arc::new(Int64Array::from(vec![Some(1), None, Some(3)])));
    let schema = schema_of(DataType::Int64, false);
    let purge = |row: u64| {
        let delete =
            |input: &mut Input| input.deleted_rows = Some(Arc::new(RoaringTreemap::from([row])));
        rewrite_with(&[plain_file(&stored)], shape(&schema), delete, |_, _| {}).unwrap()
    };

    let written = files::read(&purge(1).outputs[0].0, &schema);

    assert_eq!(written.column(0).as_ref(), &Int64Array::from(vec![1, 3]));
    assert_eq!(purge(0).skipped.len(), 1);
}

#[test]
fn a_second_dictionary_is_damage() {
    let dictionary = || NumberPage::Dictionary(vec![7]);
    let file = handmade::numbers(&[dictionary(), dictionary(), NumberPage::Plain(vec![1])], 1);

    let outcome = rewrite(
        &[file],
        shape(&schema_of(DataType::Int32, false)),
        |_, _| {},
    );

    assert_eq!(outcome.unwrap().skipped.len(), 1);
}

#[test]
fn a_page_without_rows_stays_out_of_the_page_index() {
    let pages = [vec![1; 100_000], Vec::new(), vec![2]].map(NumberPage::Plain);
    let mut output = shape(&schema_of(DataType::Int32, false));
    output.codec = Codec::Uncompressed;

    let outcome = rewrite(&[handmade::numbers(&pages, 100_001)], output, |_, _| {}).unwrap();

    let footer = footer_of(&outcome.outputs[0].0);
    let pages = footer.offset_index().unwrap()[0][0].page_locations();
    assert_eq!(footer.file_metadata().num_rows(), 100_001);
    assert!(pages.is_sorted_by(|a, b| a.first_row_index < b.first_row_index));
}

#[test]
fn leading_nulls_do_not_win_a_dictionary_for_values_that_never_repeat() {
    let mut random = Rng::with_seed(1);
    let nulls = batch_of(Arc::new(BinaryArray::new_null(30_000)));
    let cells = (0..15_000).map(|_| noise(&mut random, 100));
    let unique = batch_of(Arc::new(BinaryArray::from_iter_values(cells)));
    let inputs = [plain_file(&nulls), plain_file(&unique)];

    let outcome = rewrite(&inputs, shape(&nulls.schema()), |_, _| {}).unwrap();

    let file = &outcome.outputs[0].0;
    let footer = footer_of(file);
    let chunk = footer.row_group(0).column(0);
    let dictionary_bytes = chunk.data_page_offset() - chunk.dictionary_page_offset().unwrap();
    assert!(dictionary_bytes < 100, "{dictionary_bytes}");
    assert!(files::read(file, &nulls.schema()).slice(30_000, 15_000) == unique);
}

#[test]
fn a_large_row_starts_a_file_of_its_own() {
    const TARGET: usize = 100_000;
    let mut random = Rng::with_seed(1);
    let batches = [TARGET * 85 / 100, TARGET * 135 / 100].map(|bytes| {
        batch_of(Arc::new(BinaryArray::from_iter_values([noise(
            &mut random,
            bytes,
        )])))
    });
    let inputs = batches.each_ref().map(plain_file);

    let outcome = rewrite(&inputs, shape(&batches[0].schema()), |rewrite, _| {
        rewrite.target_size = TARGET as u64;
        rewrite.small_size = TARGET as u64;
    });

    let outputs = outcome.unwrap().outputs;
    assert_eq!(outputs.len(), 2);
    for ((file, _), batch) in outputs.iter().zip(&batches) {
        assert!(file.len() < 2 * TARGET);
        assert!(&files::read(file, &batch.schema()) == batch);
    }
}

#[test]
fn small_files_are_not_rewritten_into_as_many_small_files() {
    // With so many columns and so little memory, a footer is full at two row groups.
    let column = |number| {
        (
            format!("c{number}"),
            Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef,
        )
    };
    let batch = RecordBatch::try_from_iter((0..1_000).map(column)).unwrap();
    let file = || {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let mut file =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        for _ in 0..3 {
            file.write(&batch).unwrap();
            file.flush().unwrap();
        }
        Bytes::from(file.into_inner().unwrap())
    };
    let outputs = |rewrite_alone: bool| {
        let describe = |input: &mut Input| input.rewrite_alone = rewrite_alone;
        let outcome = rewrite_with(
            &[file(), file()],
            shape(&batch.schema()),
            describe,
            |rewrite, _| rewrite.memory = Memory(1 << 16),
        );
        outcome.unwrap().outputs.len()
    };

    assert!(outputs(true) >= 2);
    assert_eq!(outputs(false), 0);
}

#[test]
fn a_large_page_is_carried_over_unless_it_holds_a_deleted_row() {
    use Encoding::{DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, PLAIN};
    use WriterVersion::{PARQUET_1_0, PARQUET_2_0};
    for (data_type, version, encoding) in [
        (DataType::Int64, PARQUET_1_0, PLAIN),
        (DataType::Int64, PARQUET_2_0, PLAIN),
        (DataType::Int64, PARQUET_2_0, DELTA_BINARY_PACKED),
        (DataType::Float64, PARQUET_2_0, PLAIN),
        (DataType::Utf8, PARQUET_2_0, DELTA_BYTE_ARRAY),
    ] {
        let mut random = Rng::with_seed(1);
        let numbers =
            (0..60_000).map(|row| (row % 9 > 0).then(|| random.i64(0..1 << 30) << random.u8(..12)));
        let batch =
            batch_of(arrow_cast::cast(&Int64Array::from_iter(numbers), &data_type).unwrap());
        // Dredger would not compress at this level.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(9).unwrap()))
            .set_writer_version(version)
            .set_dictionary_enabled(false)
            .set_encoding(encoding)
            .set_data_page_row_count_limit(60_000);
        let file = files::write(&batch, properties);
        let (start, length) = footer_of(&file).row_group(0).column(0).byte_range();
        let body = &file[start as usize + 100..(start + length) as usize];
        let copies = |deleted: Option<u64>| {
            let rows = deleted.map(|row| Arc::new(RoaringTreemap::from([row])));
            let delete = |input: &mut Input| input.deleted_rows = rows.clone().map(|it| it as _);
            let (inputs, output) = (vec![file.clone(); 2], shape(&batch.schema()));
            let expected = oracle::rows(&inputs, &output, delete);
            let (_, statistics) = oracle::output(&expected, &output).unwrap();
            let (written, stated) = rewrite_with(&inputs, output, delete, |_, _| {})
                .unwrap()
                .outputs
                .remove(0);
            assert!(
                files::read(&written, &batch.schema()) == expected && stated == statistics,
                "{encoding}"
            );
            written.windows(body.len()).filter(|it| *it == body).count()
        };

        // The first is the trial of a dictionary.
        assert_eq!((copies(None), copies(Some(1))), (1, 0), "{encoding}");
    }
}

#[test]
fn pages_that_compress_well_are_not_taken_for_the_indices_before_them() {
    let mut random = Rng::with_seed(1);
    // A dictionary serves the first rows, and is given up for the rest.
    let short = (0..40_000).map(|_| vec![random.u8(..)]);
    let long = (0..2_000u32).map(|row| [&row.to_le_bytes()[..], &[0; 2_000]].concat());
    let batch = batch_of(Arc::new(BinaryArray::from_iter_values(short.chain(long))));
    let file = files::write(
        &batch,
        WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_write_batch_size(100),
    );

    let outcome = rewrite(&[file], shape(&batch.schema()), |_, _| {}).unwrap();

    assert!(
        outcome.outputs[0].0.len() < 70_000,
        "{}",
        outcome.outputs[0].0.len()
    );
}

#[test]
fn arrow_takes_over_from_stretches_where_rows_become_too_large_for_them() {
    let mut random = Rng::with_seed(1);
    let cells = (0..20_000).map(|row| {
        noise(
            &mut random,
            if (15_000..15_400).contains(&row) {
                10_000
            } else {
                8
            },
        )
    });
    let batch = batch_of(Arc::new(BinaryArray::from_iter_values(cells)));
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_write_batch_size(10);
    let file = files::write(&batch, properties.set_data_page_size_limit(20_000));
    let delete =
        |input: &mut Input| input.deleted_rows = Some(Arc::new(RoaringTreemap::from([0, 1])));

    let outcome = rewrite_with(&[file], shape(&batch.schema()), delete, |it, _| {
        it.memory = Memory(3 << 20)
    });

    assert!(files::read(&outcome.unwrap().outputs[0].0, &batch.schema()) == batch.slice(2, 19_998));
}

#[test]
fn pages_that_begin_to_compress_well_halfway_through_a_chunk_are_compressed() {
    let mut random = Rng::with_seed(1);
    let noise = (0..40_000).map(|_| random.i64(0..250));
    let batch = batch_of(Arc::new(Int64Array::from_iter_values(
        noise.chain((0..800_000).map(|row| row % 250)),
    )));
    let file = files::write(
        &batch,
        WriterProperties::builder().set_max_row_group_row_count(Some(20_000)),
    );

    let outcome = rewrite(&[file], shape(&batch.schema()), |_, _| {}).unwrap();

    assert!(
        outcome.outputs[0].0.len() < 80_000,
        "{}",
        outcome.outputs[0].0.len()
    );
}
