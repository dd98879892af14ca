//! Random Parquet files: any flat type, encoding, page version, codec and pattern of nulls.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};

pub fn schema(random: &mut Rng) -> SchemaRef {
    use DataType::{
        Binary, Boolean, Date32, Decimal128, Float32, Float64, Int8, Int32, Int64, Utf8,
    };
    let list = DataType::new_list(Int32, true);
    let instant = DataType::Timestamp(arrow_schema::TimeUnit::Microsecond, Some("+00:00".into()));
    let types = [
        Boolean,
        Int8,
        Int32,
        Int64,
        Float32,
        Float64,
        Utf8,
        Utf8,
        Binary,
        Date32,
        instant,
        Decimal128(15, 2),
        Decimal128(30, 3),
        DataType::FixedSizeBinary(5),
        list,
    ];
    let count = random.usize(1..6);
    let field = |n| {
        let data_type = random.choice(types.clone()).unwrap();
        Field::new(
            format!("c{n}"),
            data_type.clone(),
            data_type.is_nested() || random.u8(..4) > 0,
        )
    };
    Arc::new(Schema::new((0..count).map(field).collect::<Vec<_>>()))
}

pub fn column(random: &mut Rng, field: &Field, rows: usize) -> ArrayRef {
    let null_share = if field.is_nullable() {
        random.choice([0.0, 0.0, 0.1, 0.9, 1.0]).unwrap()
    } else {
        0.0
    };
    let (distinct, run) = (
        random.choice([1, 3, 300, 70_000, u64::MAX]).unwrap(),
        random.choice([1, 1, 5, 100]).unwrap(),
    );
    let has_specials = random.u8(..4) == 0;
    let mut draw = || {
        (random.f64() >= null_share)
            .then(|| random.u64(..distinct).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64)
    };
    let numbers: Vec<Option<i64>> = std::iter::repeat_with(|| std::iter::repeat_n(draw(), run))
        .flatten()
        .take(rows)
        .collect();
    let map = |convert: &dyn Fn(i64) -> i64| {
        numbers
            .iter()
            .map(|number| number.map(convert))
            .collect::<Int64Array>()
    };
    let cast = |array: &dyn arrow_array::Array| arrow_cast::cast(array, field.data_type()).unwrap();
    let float = |n: i64| match n.rem_euclid(if has_specials { 9 } else { 900_000 }) {
        0 => -0.0,
        1 if has_specials => f64::NAN,
        2 if has_specials => f64::NEG_INFINITY,
        _ => n as f64 / 1e9,
    };
    let text = |n: i64| {
        ["", "é", "\u{10ffff}", "abcdefgh"][n.rem_euclid(4) as usize].repeat(if n % 50 == 0 {
            90
        } else {
            1
        }) + &(n / 4).to_string()
    };
    let values = numbers.iter().copied();
    match field.data_type() {
        DataType::Boolean => Arc::new(values.map(|n| n.map(|n| n < 0)).collect::<BooleanArray>()),
        DataType::Int8 => cast(&map(&|n| n >> 56)),
        DataType::Int32 => cast(&map(&|n| n >> 32)),
        DataType::Timestamp(arrow_schema::TimeUnit::Millisecond, _) => cast(&map(&|n| n >> 16)),
        DataType::Date32 => cast(&map(&|n| n >> 45)),
        DataType::Float32 => Arc::new(
            values
                .map(|n| n.map(|n| float(n) as f32))
                .collect::<Float32Array>(),
        ),
        DataType::Float64 => Arc::new(values.map(|n| n.map(float)).collect::<Float64Array>()),
        DataType::Utf8 => Arc::new(values.map(|n| n.map(text)).collect::<StringArray>()),
        DataType::Binary => Arc::new(
            values
                .map(|n| n.map(|n| n.to_be_bytes().repeat(n.rem_euclid(23) as usize / 11 * 11)))
                .collect::<BinaryArray>(),
        ),
        DataType::FixedSizeBinary(width) => {
            let cells = values.map(|n| n.map(|n| n.to_be_bytes()[..*width as usize].to_vec()));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(cells, *width).unwrap())
        }
        DataType::Decimal128(..) => Arc::new(
            values
                .map(|n| n.map(|n| i128::from(n >> 16)))
                .collect::<Decimal128Array>()
                .with_data_type(field.data_type().clone()),
        ),
        DataType::List(_) => Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
            values.map(|n| n.map(|n| vec![Some(n as i32); n.rem_euclid(3) as usize])),
        )),
        _ => cast(&map(&|n| n)),
    }
}

pub fn batch(random: &mut Rng, schema: &SchemaRef, rows: usize) -> RecordBatch {
    RecordBatch::try_new(
        schema.clone(),
        schema
            .fields()
            .iter()
            .map(|field| column(random, field, rows))
            .collect(),
    )
    .unwrap()
}

/// Those that need no dictionary.
fn encodings_for(data_type: &DataType) -> &'static [Encoding] {
    use Encoding::{
        BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY, PLAIN,
    };
    match data_type {
        DataType::Boolean | DataType::List(_) => &[],
        DataType::Float32 | DataType::Float64 => &[PLAIN, BYTE_STREAM_SPLIT],
        DataType::Utf8 | DataType::Binary => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        DataType::FixedSizeBinary(_) | DataType::Decimal128(19.., _) => {
            &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]
        }
        _ => &[PLAIN, PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
    }
}

pub fn properties(random: &mut Rng, schema: &Schema) -> WriterPropertiesBuilder {
    let is_odd = |random: &mut Rng| random.u8(..25) == 0;
    let codecs = [
        Compression::SNAPPY,
        Compression::ZSTD(Default::default()),
        Compression::UNCOMPRESSED,
        Compression::GZIP(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
    ];
    let mut properties = WriterProperties::builder()
        .set_writer_version(if random.bool() {
            WriterVersion::PARQUET_1_0
        } else {
            WriterVersion::PARQUET_2_0
        })
        .set_compression(if is_odd(random) {
            Compression::BROTLI(Default::default())
        } else {
            random.choice(codecs).unwrap()
        })
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(random.choice([200, 1 << 20]).unwrap())
        .set_write_batch_size(random.choice([37, 1_024]).unwrap())
        .set_data_page_row_count_limit(random.choice([100, 3_001, 50_000]).unwrap())
        .set_max_row_group_row_count(random.choice([Some(2_500), None]).unwrap())
        .set_write_page_header_statistics(random.bool())
        .set_statistics_enabled(if is_odd(random) {
            EnabledStatistics::None
        } else {
            EnabledStatistics::Page
        });
    for field in schema.fields() {
        if let Some(encoding) = random.choice(encodings_for(field.data_type())) {
            properties = properties.set_column_encoding(field.name().as_str().into(), *encoding);
        }
    }
    properties
}

pub fn write(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Bytes {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

pub fn row_count(file: &Bytes) -> usize {
    let footer = parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(file);
    footer.unwrap().file_metadata().num_rows() as usize
}

pub fn read(file: &Bytes, schema: &SchemaRef) -> RecordBatch {
    let retype = |batch: Result<RecordBatch, _>| {
        let columns = batch
            .unwrap()
            .into_parts()
            .1
            .into_iter()
            .zip(schema.fields());
        let columns = columns.map(|(column, field)| match field.data_type() {
            // Casting between zones by name needs a database, so this goes through the bare numbers.
            to @ DataType::Timestamp(..) => {
                arrow_cast::cast(&arrow_cast::cast(&column, &DataType::Int64).unwrap(), to).unwrap()
            }
            to => arrow_cast::cast(&column, to).unwrap(),
        });
        RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()
    };
    concat_batches(
        schema,
        &ParquetRecordBatchReader::try_new(file.clone(), 50_000)
            .unwrap()
            .map(retype)
            .collect::<Vec<_>>(),
    )
    .unwrap()
}
