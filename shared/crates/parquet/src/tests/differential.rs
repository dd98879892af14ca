use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use dredger_base::Memory;
use fastrand::Rng;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;

use super::{files, oracle, rewrite, shape};
use crate::chunk::ChunkCounts;
use crate::job::Layout;
use crate::shape::{BloomFilter, Codec, LeafOptions, Order, OrderKind, OutputSchema};

/// Every page's entry in the indexes must be true of its rows.
fn check_page_indexes(file: &Bytes, rows: &RecordBatch) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Optional);
    let reader =
        ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let (metadata, groups) = (
        reader.metadata(),
        Vec::from_iter(0..reader.metadata().num_row_groups()),
    );
    let Some((bounds, offsets)) = metadata.column_index().zip(metadata.offset_index()) else {
        return;
    };
    let is_exact = |field: &Field| {
        !field.data_type().is_nested()
            && !field.data_type().is_floating()
            && !field.data_type().is_temporal()
    };
    for (field, column) in rows
        .schema_ref()
        .fields()
        .iter()
        .zip(rows.columns())
        .filter(|(field, _)| is_exact(field))
    {
        let pages =
            StatisticsConverter::try_new(field.name(), reader.schema(), reader.parquet_schema())
                .unwrap();
        let (mins, maxes) = (
            pages.data_page_mins(bounds, offsets, &groups).unwrap(),
            pages.data_page_maxes(bounds, offsets, &groups).unwrap(),
        );
        let nulls = pages
            .data_page_null_counts(bounds, offsets, &groups)
            .unwrap();
        let lengths = pages
            .data_page_row_counts(offsets, metadata.row_groups(), &groups)
            .unwrap()
            .unwrap();
        let converter = RowConverter::new(vec![SortField::new(field.data_type().clone())]).unwrap();
        let [values, mins, maxes] = [column, &mins, &maxes].map(|array| {
            converter
                .convert_columns(std::slice::from_ref(array))
                .unwrap()
        });
        let mut start = 0;
        for (page, length) in lengths.values().iter().enumerate() {
            let present: Vec<usize> = (start..start + *length as usize)
                .filter(|row| column.is_valid(*row))
                .collect();
            assert_eq!(nulls.value(page), length - present.len() as u64);
            assert!(
                present
                    .iter()
                    .all(|row| (mins.row(page)..=maxes.row(page)).contains(&values.row(*row)))
            );
            start += *length as usize;
        }
        assert_eq!(start, rows.num_rows());
    }
}

/// The footer must say which kinds of page each chunk holds.
fn check_page_types(file: &Bytes) {
    let options = ReadOptionsBuilder::new()
        .with_encoding_stats_as_mask(false)
        .build();
    let reader = SerializedFileReader::new_with_options(file.clone(), options).unwrap();
    for group in (0..reader.num_row_groups()).map(|group| reader.get_row_group(group).unwrap()) {
        for (column, chunk) in group.metadata().columns().iter().enumerate() {
            let declared = chunk
                .page_encoding_stats()
                .unwrap()
                .iter()
                .map(|pages| pages.page_type);
            let stored = group
                .get_column_page_reader(column)
                .unwrap()
                .map(|page| page.unwrap().page_type());
            assert_eq!(BTreeSet::from_iter(declared), BTreeSet::from_iter(stored));
        }
    }
}

/// In rows.
fn longest_page(file: &Bytes) -> u64 {
    let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
    let footer = reader.parse_and_finish(file).unwrap();
    let mut longest = 0;
    for (group, chunks) in footer
        .row_groups()
        .iter()
        .zip(footer.offset_index().unwrap())
    {
        for chunk in chunks {
            let starts = chunk
                .page_locations()
                .iter()
                .map(|page| page.first_row_index);
            let starts: Vec<i64> = starts.chain([group.num_rows()]).collect();
            longest = starts
                .windows(2)
                .map(|pair| pair[1] - pair[0])
                .fold(longest, i64::max);
        }
    }
    longest as u64
}

/// Whatever a table can ask of its files.
fn choose_options(random: &mut Rng, output: &mut OutputSchema) {
    use Codec::{Brotli, Gzip, Lz4, Snappy, Uncompressed, Zstd};
    output.codec = random
        .choice([Zstd, Zstd, Snappy, Uncompressed, Gzip, Lz4, Brotli])
        .unwrap();
    output.uses_v2_pages = random.u8(..3) == 0;
    let mut now_and_then = |most: u64| (random.u8(..5) == 0).then(|| random.u64(1..most));
    output.options.page_rows = now_and_then(3_000);
    output.options.page_bytes = now_and_then(20_000);
    output.options.dictionary_bytes = now_and_then(2_000);
    output.options.compression_level = now_and_then(5).map(|level| level as i32);
    for leaf in output
        .parquet
        .columns()
        .iter()
        .filter(|_| now_and_then(2).is_some())
    {
        let bloom_filter = BloomFilter::On {
            false_positives: 0.01,
            most_bytes: 4_096,
        };
        output.options.leaves.insert(
            leaf.path().clone(),
            LeafOptions {
                bloom_filter,
                forbids_dictionary: true,
            },
        );
    }
}

fn compare_paths(seed: u64, sizes: &[usize], same_codec: bool) -> ChunkCounts {
    let mut random = Rng::with_seed(seed);
    let schema = files::schema(&mut random);
    let batches: Vec<_> = sizes
        .iter()
        .map(|rows| files::batch(&mut random, &schema, *rows))
        .collect();
    let mut write = |batch| match files::properties(&mut random, &schema) {
        properties if same_codec => files::write(
            batch,
            properties
                .set_compression(Compression::SNAPPY)
                .set_max_row_group_row_count(None),
        ),
        properties => files::write(batch, properties),
    };
    let inputs: Vec<Bytes> = batches.iter().map(&mut write).collect();
    let mut output = shape(&schema);
    output.codec = Codec::Snappy;
    if !same_codec {
        choose_options(&mut random, &mut output);
    }
    let page_rows = output.options.page_rows;
    let fast = rewrite(&inputs, output, |_, _| {}).unwrap();
    assert!(fast.skipped.is_empty(), "seed {seed}: {:?}", fast.skipped);

    let expected = concat_batches(&schema, &batches).unwrap();
    assert_eq!(
        fast.outputs.len(),
        usize::from(expected.num_rows() > 0),
        "seed {seed}"
    );
    for ((fast, stats), (_, true_stats)) in fast
        .outputs
        .iter()
        .zip(oracle::output(&expected, &shape(&schema)))
    {
        assert!(files::read(fast, &schema) == expected, "seed {seed}");
        assert_eq!(*stats, true_stats, "seed {seed}");
        assert!(
            page_rows.is_none_or(|most| longest_page(fast) <= most),
            "seed {seed}"
        );
        check_page_indexes(fast, &expected);
        check_page_types(fast);
    }
    fast.chunks
}

#[test]
fn merged_pages_equal_decoded_rows() {
    let mut total = ChunkCounts::default();
    for seed in 0..200 {
        let mut random = Rng::with_seed(!seed);
        let largest = if seed % 10 == 0 { 30_000 } else { 600 };
        total += compare_paths(
            seed,
            &Vec::from_iter(
                (0..random.usize(1..7)).map(|_| random.usize(..largest) >> random.u8(..2)),
            ),
            false,
        );
    }
    assert!(total.merged > 500 && total.decoded == 0, "{total:?}");
}

#[test]
fn copied_row_groups_equal_decoded_rows() {
    let copied: u64 = (0..12)
        .map(|seed| compare_paths(seed, &[100_000, 100_001, 50], true).copied)
        .sum();
    assert!(copied > 10, "{copied}");
}

fn numbered(files: i64, rows: i64) -> (Arc<Schema>, Vec<RecordBatch>) {
    let schema = Arc::new(Schema::new(
        ["key", "arrival"]
            .map(|name| Field::new(name, DataType::Int64, true))
            .to_vec(),
    ));
    let mut random = Rng::with_seed(1);
    let batch = |file: i64| {
        let keys = arrow_array::Int64Array::from_iter_values(
            (0..rows).map(|_| random.i64(-50..50) * 0x1234_5678_9abc),
        );
        let arrivals = arrow_array::Int64Array::from_iter_values(file * rows..(file + 1) * rows);
        RecordBatch::try_new(schema.clone(), vec![Arc::new(keys), Arc::new(arrivals)]).unwrap()
    };
    let batches = (0..files).map(batch).collect();
    (schema, batches)
}

#[test]
fn tiny_memory_and_targets_change_no_row_and_leave_at_most_one_small_file() {
    let (schema, batches) = numbered(5, 30_000);
    let inputs: Vec<_> = batches
        .iter()
        .map(|batch| files::write(batch, Default::default()))
        .collect();
    for (memory, target) in [
        (1 << 20, 1 << 30),
        (1 << 30, 40_000),
        (1 << 30, 400_000),
        (1 << 21, 100_000),
    ] {
        let outcome = rewrite(&inputs, shape(&schema), |rewrite, _| {
            (
                rewrite.memory,
                rewrite.target_size,
                rewrite.small_size,
                rewrite.verify,
            ) = (Memory(memory), target, target / 2, true);
        });
        let outputs = outcome.unwrap().outputs;
        let read: Vec<_> = outputs
            .iter()
            .map(|(file, _)| files::read(file, &schema))
            .collect();
        assert!(
            concat_batches(&schema, &read).unwrap() == concat_batches(&schema, &batches).unwrap()
        );
        let sizes: Vec<u64> = outputs.iter().map(|(file, _)| file.len() as u64).collect();
        assert!(
            sizes[..sizes.len() - 1]
                .iter()
                .all(|size| (target / 2..target * 3 / 2).contains(size)),
            "{sizes:?}"
        );
    }
}

#[test]
fn a_sort_that_spills_is_stable_and_complete() {
    let (schema, batches) = numbered(12, 5_000);
    let inputs: Vec<_> = batches
        .iter()
        .map(|batch| files::write(batch, Default::default()))
        .collect();
    let pairs = |batch: &RecordBatch| {
        let column = |at| {
            arrow_array::cast::as_primitive_array::<arrow_array::types::Int64Type>(batch.column(at))
                .values()
                .to_vec()
        };
        column(0).into_iter().zip(column(1)).collect::<Vec<_>>()
    };
    let mut expected: Vec<_> = batches.iter().flat_map(pairs).collect();
    expected.sort_unstable();
    for memory in [4 << 20, 1 << 30] {
        let order = Some(Order::new(OrderKind::Sort, vec![vec!["key".into()]]));
        let outcome = rewrite(&inputs, shape(&schema), |rewrite, _| {
            (rewrite.memory, rewrite.layout) = (
                Memory(memory),
                Some(Layout {
                    order,
                    vorder: false,
                    maps_rows: true,
                    shared: None,
                }),
            )
        });
        assert!(pairs(&files::read(&outcome.unwrap().outputs[0].0, &schema)) == expected);
    }
}

#[test]
fn verify_notices_an_output_that_changed() {
    let (schema, batches) = numbered(2, 100);
    let inputs: Vec<_> = batches
        .iter()
        .map(|batch| files::write(batch, Default::default()))
        .collect();
    let mut shape = shape(&schema);
    shape.codec = Codec::Uncompressed;
    let outcome = rewrite(&inputs, shape, |rewrite, world| {
        rewrite.verify = true;
        world.lock().hooks.push((
            "GET files/dredger-",
            Box::new(|inner| {
                let (bytes, _) = inner
                    .objects
                    .values_mut()
                    .find(|(_, meta)| meta.key.contains("dredger-"))
                    .unwrap();
                let mut changed = bytes.to_vec();
                changed[bytes
                    .windows(8)
                    .position(|value| value == 77i64.to_le_bytes())
                    .unwrap()] = 78;
                *bytes = changed.into();
            }),
        ));
    });
    assert!(
        outcome
            .err()
            .unwrap()
            .to_string()
            .contains("verification found")
    );
}

#[test]
fn a_dictionary_that_expands_hugely_is_cut_into_ordinary_pages() {
    let schema = Arc::new(Schema::new(vec![Field::new("text", DataType::Utf8, true)]));
    let batch = |texts: Vec<String>| {
        RecordBatch::try_new(
            schema.clone(),
            vec![Arc::new(arrow_array::StringArray::from(texts))],
        )
        .unwrap()
    };
    let batches = [
        batch((0..60_000).map(|n| format!("{n:030}")).collect()),
        batch(vec!["long".repeat(5_000); 2_000]),
    ];
    let inputs: Vec<_> = batches
        .iter()
        .map(|batch| files::write(batch, Default::default()))
        .collect();
    let outcome = rewrite(&inputs, shape(&schema), |_, _| {}).unwrap();
    assert_eq!(
        outcome.chunks,
        ChunkCounts {
            decoded: 1,
            ..ChunkCounts::default()
        }
    );
    assert!(
        files::read(&outcome.outputs[0].0, &schema) == concat_batches(&schema, &batches).unwrap()
    );
}

#[test]
fn many_files_that_fail_halfway_cost_one_restart() {
    let (schema, batches) = numbered(1, 10);
    let nulls = RecordBatch::try_new(
        schema.clone(),
        vec![arrow_array::new_null_array(&DataType::Int64, 3); 2],
    )
    .unwrap();
    let inputs: Vec<_> = [&batches[0], &nulls]
        .iter()
        .cycle()
        .take(40)
        .map(|batch| files::write(batch, Default::default()))
        .collect();
    let strict = Schema::new(
        ["key", "arrival"]
            .map(|name| Field::new(name, DataType::Int64, false))
            .to_vec(),
    );
    let mut store = None;
    let outcome = rewrite(&inputs, shape(&strict), |_, world| {
        store = Some(world.clone())
    })
    .unwrap();
    assert_eq!(
        (
            outcome.skipped.len(),
            files::read(&outcome.outputs[0].0, &schema).num_rows()
        ),
        (20, 200)
    );
    let world = store.unwrap();
    let of_the_output = world.lock().count("GET files/dredger-");
    assert_eq!(world.lock().count("GET") - of_the_output, 40 + 39);
}
