//! Files that are joined inside the store, against the same files merged in the ordinary way.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use arrow_array::{ArrayRef, BinaryArray, Float64Array, Int64Array, RecordBatch, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use dredger_base::{Deadline, MIB};
use dredger_sim_world::World;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelector,
};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use uuid::Uuid;

use super::{files, plain_rewrite, shape};
use crate::chunk::ChunkCounts;
use crate::job::{Event, Rewrite};
use crate::raw::RemoteFile;
use crate::read::Input;
use crate::schema::ColumnStatistics;
use crate::shape::{Codec, OutputSchema};

/// With their cells, this many rows take about 6 MiB.
const ROWS: usize = 100_000;
const CELL_BYTES: usize = 48;
const LEAVES: u64 = 4;

fn owner_fields() -> Fields {
    vec![Field::new("age", DataType::Int64, true)].into()
}

fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("id", DataType::Int64, true),
        Field::new("score", DataType::Float64, true),
        Field::new("owner", DataType::Struct(owner_fields()), true),
        Field::new("cell", DataType::Binary, true),
    ]))
}

fn output_schema() -> OutputSchema {
    let mut output = shape(&schema());
    output.codec = Codec::Uncompressed;
    output
}

/// The second file has a NaN.
fn batch(file: usize, rows: usize) -> RecordBatch {
    let ids = || (file * ROWS..file * ROWS + rows).map(|id| id as i64);
    let score = |id: i64| match id % 7 {
        _ if id == ROWS as i64 + 5 => Some(f64::NAN),
        0 => None,
        rest => Some(rest as f64),
    };
    let ages: Int64Array = ids().map(|id| (id % 3 > 0).then_some(id % 90)).collect();
    let ages: ArrayRef = Arc::new(ages);
    let has_owner = NullBuffer::from(ids().map(|id| id % 5 > 0).collect::<Vec<bool>>());
    let cells = ids().map(|id| id.to_be_bytes().repeat(CELL_BYTES / 8));
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(ids())),
        Arc::new(ids().map(score).collect::<Float64Array>()),
        Arc::new(StructArray::new(
            owner_fields(),
            vec![ages],
            Some(has_owner),
        )),
        Arc::new(BinaryArray::from_iter_values(cells)),
    ];
    RecordBatch::try_new(schema(), columns).unwrap()
}

fn foreign_file(file: usize, rows: usize) -> Bytes {
    let properties = WriterProperties::builder().set_column_bloom_filter_enabled("id".into(), true);
    files::write(&batch(file, rows), properties)
}

/// Three outputs of ours, each with a bloom filter.
static OURS: LazyLock<Vec<Bytes>> = LazyLock::new(|| {
    let rewritten = |file: usize| {
        let inputs = [foreign_file(file, ROWS)];
        let mut outcome = super::rewrite(&inputs, output_schema(), |_, _| {}).unwrap();
        outcome.outputs.remove(0).0
    };
    (0..3).map(rewritten).collect()
});

#[derive(Default)]
struct Merged {
    files: Vec<Bytes>,
    statistics: Vec<Vec<ColumnStatistics>>,
    chunks: ChunkCounts,
    skipped: Vec<usize>,
    unchanged: usize,
    requests: Vec<String>,
}

impl Merged {
    fn count(&self, verb: &str) -> usize {
        self.requests
            .iter()
            .filter(|request| request.starts_with(verb))
            .count()
    }
}

fn key_of(id: usize) -> String {
    format!("files/dredger-{}.parquet", Uuid::from_u128(id as u128))
}

/// Merges `inputs`, which are all named like outputs of ours.
fn merge(inputs: &[Bytes], adjust: impl FnOnce(&mut Rewrite, &World)) -> Merged {
    dredger_sim_world::run(async {
        let world = World::new(0);
        let folder = world.folder("files");
        let mut opened = Vec::new();
        for (id, bytes) in inputs.iter().enumerate() {
            world.lock().plant(&key_of(id), bytes.clone());
            let file = RemoteFile::new(folder.store.clone(), key_of(id), bytes.len() as u64);
            opened.push(Arc::new(Input::new(id, file)));
        }
        let mut rewrite = plain_rewrite(&world, &folder, output_schema());
        adjust(&mut rewrite, &world);
        let merged = Mutex::new(Merged::default());
        let collect = |event: Event| {
            let mut merged = merged.lock().unwrap();
            match event {
                Event::Finished(result) => {
                    merged.chunks += result.chunks;
                    for output in result.outputs {
                        let file = world.lock().objects[&folder.key(&output.name)].0.clone();
                        assert_eq!(file.len() as u64, output.size);
                        merged.files.push(file);
                        merged.statistics.push(output.statistics);
                    }
                }
                Event::Skipped(id, _) => merged.skipped.push(id),
                Event::Unchanged => merged.unchanged += 1,
                _ => {}
            }
        };
        rewrite.run(opened, &collect).await.unwrap();
        let mut merged = merged.into_inner().unwrap();
        merged.requests = world.lock().requests.clone();
        merged
    })
}

/// Reads a few rows of each input, finding their pages by the offset index.
fn read_by_page_index(file: &Bytes) -> RecordBatch {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let selectors = [RowSelector::skip(ROWS - 10), RowSelector::select(10)].repeat(3);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options)
        .unwrap()
        .with_row_selection(RowSelection::from(selectors))
        .build()
        .unwrap();
    let batches: Vec<RecordBatch> = reader.map(|batch| batch.unwrap()).collect();
    concat_batches(&batches[0].schema(), &batches).unwrap()
}

#[test]
fn a_joined_file_equals_the_ordinary_one() {
    let joined = merge(&OURS, |rewrite, _| rewrite.verify = true);
    let ordinary = merge(&OURS, |_, world| world.lock().refuses_copies = true);

    let all_in_store = ChunkCounts {
        copied_in_store: 3 * LEAVES,
        ..ChunkCounts::default()
    };
    assert_eq!(joined.chunks, all_in_store);
    assert_eq!(ordinary.chunks.copied_in_store, 0);
    assert_eq!((joined.count("ABORT"), ordinary.count("ABORT")), (0, 1));
    assert_eq!(joined.statistics, ordinary.statistics);
    let found = &joined.files[0];
    let wanted = &ordinary.files[0];
    assert!(files::read(found, &schema()) == files::read(wanted, &schema()));
    assert_eq!(read_by_page_index(found), read_by_page_index(wanted));

    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(found)
        .unwrap();
    for (position, group) in footer.row_groups().iter().enumerate() {
        assert_eq!(group.ordinal(), Some(position as i16));
        assert!(group.column(0).column_index_offset().is_some());
        let filter = Sbbf::read_from_column_chunk(group.column(0), found)
            .unwrap()
            .unwrap();
        let first_id = (position * ROWS) as i64;
        assert!((first_id..first_id + 100).all(|id| filter.check(&id)));
    }
}

#[test]
fn a_joined_file_can_be_joined_again() {
    let first = merge(&OURS[..2], |_, _| {});
    let second = merge(&[first.files[0].clone(), OURS[2].clone()], |_, _| {});
    assert!(second.files == merge(&OURS, |_, _| {}).files);
    assert_eq!(second.chunks.copied_in_store, 3 * LEAVES);
}

#[test]
fn a_replaced_source_is_left_out() {
    let merged = merge(&OURS, |_, world| {
        // It is a sound file of the same size, so only its ETag gives it away.
        let mut replacement = OURS[1].to_vec();
        replacement[0] ^= 1;
        world.lock().hooks.push((
            "COPY",
            Box::new(move |inner| inner.plant(&key_of(1), replacement)),
        ));
    });
    assert_eq!(merged.skipped, [1]);
    assert_eq!(merged.count("ABORT"), 1);
    assert_eq!(
        files::read(&merged.files[0], &schema()).num_rows(),
        2 * ROWS
    );
}

#[test]
fn a_slow_copy_is_aborted_in_time_for_an_ordinary_merge() {
    // The simulated store takes a second over a copy.
    let merged = merge(&OURS[..2], |rewrite, _| {
        rewrite.deadline = Deadline::after(Some(Duration::from_millis(1_900)));
    });
    assert_eq!(merged.count("ABORT"), 1);
    assert_eq!((merged.files.len(), merged.chunks.copied_in_store), (1, 0));
}

#[test]
fn files_that_are_only_named_like_ours_are_not_copied() {
    let merged = merge(&[foreign_file(0, ROWS), foreign_file(1, ROWS)], |_, _| {});
    assert_eq!((merged.files.len(), merged.count("COPY")), (1, 0));
}

#[test]
fn outputs_without_the_mark_of_computed_bounds_are_not_copied() {
    let without_mark = |file: &Bytes| {
        let key = b"dredger.bounds";
        let mut bytes = file.to_vec();
        let start = bytes
            .windows(key.len())
            .rposition(|window| window == key)
            .unwrap();
        bytes[start] = b'x';
        Bytes::from(bytes)
    };
    let merged = merge(&[without_mark(&OURS[0]), without_mark(&OURS[1])], |_, _| {});
    assert_eq!((merged.files.len(), merged.count("COPY")), (1, 0));
}

#[test]
fn a_small_file_is_not_left_beside_a_joined_one_that_had_room_for_it() {
    let inputs = [OURS[0].clone(), OURS[1].clone(), foreign_file(2, 10)];
    let merged = merge(&inputs, |rewrite, _| {
        rewrite.small_size = 10 * MIB;
        rewrite.target_size = 30 * MIB;
    });
    assert_eq!((merged.files.len(), merged.unchanged), (1, 0));
    assert_eq!(merged.count("COPY"), 0);
}

#[test]
fn a_joined_file_ends_at_the_target() {
    let target_size = (OURS[0].len() + OURS[1].len()) as u64;
    let merged = merge(&OURS, |rewrite, _| {
        rewrite.small_size = target_size / 4 * 3;
        rewrite.target_size = target_size;
    });
    assert_eq!((merged.files.len(), merged.unchanged), (1, 1));
    assert_eq!(merged.chunks.copied_in_store, 2 * LEAVES);
}
