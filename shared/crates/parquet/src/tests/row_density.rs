//! Decoded batches stay small where large rows sit together, however the pages hide their size.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use bytes::Bytes;
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use super::damage::{cases, mutate};
use super::files;
use crate::raw::{Footer, SchemaCache, Source, densest_row_bytes, survey_chunk};

const LARGE_ROW_BYTES: usize = 40_000;

/// `None` if the file fails the checks that come first.
fn densest(file: &Bytes) -> Option<u64> {
    let footer = Footer::parse(file, &SchemaCache::default()).ok()?;
    let group = footer.metadata.row_groups().first()?;
    let source = Source::in_memory(file.clone(), 0);
    let survey = survey_chunk(&source, group.columns().first()?).ok()?;
    Some(densest_row_bytes(
        &source,
        group.column(0),
        &survey,
        group.num_rows().max(1) as u64,
    ))
}

fn write(column: ArrayRef, properties: WriterPropertiesBuilder) -> Bytes {
    let batch = RecordBatch::try_from_iter([("value", column)]).unwrap();
    files::write(&batch, properties.set_write_batch_size(8))
}

fn texts(small_rows: usize, large_rows: usize) -> ArrayRef {
    let small = std::iter::repeat_n("a".to_owned(), small_rows);
    let large = (0..large_rows).map(|row| format!("{}{}", "x".repeat(LARGE_ROW_BYTES), row % 3));
    Arc::new(StringArray::from_iter_values(small.chain(large)))
}

fn with_prefixes() -> WriterPropertiesBuilder {
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    properties.set_encoding(Encoding::DELTA_BYTE_ARRAY)
}

#[test]
fn a_burst_of_large_rows_is_found_in_every_encoding() {
    let mut lists = ListBuilder::new(Int64Builder::new());
    for row in 0..30_300 {
        let length = if row < 30_000 { 1 } else { LARGE_ROW_BYTES / 8 };
        lists.append_value((0..length as i64).map(Some));
    }
    let lists: ArrayRef = Arc::new(lists.finish());
    let plain = || WriterProperties::builder().set_dictionary_enabled(false);
    let files = [
        write(texts(30_000, 300), plain()),
        write(texts(30_000, 300), WriterProperties::builder()),
        write(texts(30_000, 300), with_prefixes()),
        write(
            texts(30_000, 300),
            with_prefixes().set_writer_version(WriterVersion::PARQUET_2_0),
        ),
        write(lists, plain()),
    ];
    // The average row is a hundredth of a large one.
    let likely = LARGE_ROW_BYTES as u64 / 3..LARGE_ROW_BYTES as u64 * 3;
    for (case, file) in files.iter().enumerate() {
        let found = densest(file).unwrap();
        assert!(likely.contains(&found), "case {case}: {found}");
    }
}

#[test]
fn damaged_prefix_lengths_give_an_answer() {
    let file = write(
        texts(300, 3),
        with_prefixes().set_compression(Compression::UNCOMPRESSED),
    );
    let answers =
        (0..cases(2_000)).filter_map(|seed| densest(&mutate(&mut Rng::with_seed(seed), &file)));
    let sound = densest(&file).unwrap();
    assert!(answers.filter(|answer| *answer != sound).count() > 10);
}
