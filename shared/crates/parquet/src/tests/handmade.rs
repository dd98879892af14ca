//! Files that are put together page by page, since the `parquet` crate would not write them.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;

use crate::raw::rle;

const SCHEMA: &str = "message m { required group pairs (LIST) { repeated group list {
    required group element { required int32 a; required int32 b; } } } }";

#[derive(Clone, Copy)]
struct Entry {
    repetition: u8,
    value: Option<i32>,
}

fn entries(lengths: &[usize]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for length in lengths {
        for position in 0..(*length).max(1) {
            entries.push(Entry {
                repetition: u8::from(position > 0),
                value: (*length > 0).then_some(entries.len() as i32),
            });
        }
    }
    entries
}

fn page(entries: &[Entry]) -> CompressedPage {
    let repetitions: Vec<u8> = entries.iter().map(|it| it.repetition).collect();
    let definitions: Vec<u8> = entries.iter().map(|it| it.value.is_some().into()).collect();
    let mut body = Vec::new();
    for levels in [repetitions, definitions] {
        let mut encoded = Vec::new();
        rle::encode_levels(&levels, 1, &mut encoded);
        body.extend((encoded.len() as u32).to_le_bytes());
        body.extend(encoded);
    }
    body.extend(
        entries
            .iter()
            .filter_map(|it| it.value)
            .flat_map(i32::to_le_bytes),
    );
    let length = body.len();
    let page = Page::DataPage {
        buf: body.into(),
        num_values: entries.len() as u32,
        encoding: Encoding::PLAIN,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    CompressedPage::new(page, length)
}

/// A column of lists of pairs. Each of its two leaves has its own `lengths` for the lists, and a
/// page ends after `page_entries`, wherever that is.
pub fn lists_of_pairs(lengths: [&[usize]; 2], page_entries: usize) -> Bytes {
    let chunk = |lengths: &[usize]| {
        let entries = entries(lengths);
        (
            entries.chunks(page_entries).map(page).collect(),
            entries.len(),
        )
    };
    file_of(SCHEMA, lengths.map(chunk).into(), lengths[0].len())
}

/// Each chunk is its pages and its number of entries.
fn file_of(schema: &str, chunks: Vec<(Vec<CompressedPage>, usize)>, rows: usize) -> Bytes {
    let schema = parse_message_type(schema).unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let leaves = file.schema_descr().columns().to_vec();
    let mut group = file.next_row_group().unwrap();
    for (leaf, (own_pages, entries)) in leaves.into_iter().zip(chunks) {
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut pages = SerializedPageWriter::new(&mut chunk);
        for page in own_pages {
            pages.write_page(page).unwrap();
        }
        let chunk = Bytes::from(chunk.into_inner().unwrap());
        let metadata = ColumnChunkMetaData::builder(leaf)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(entries as i64)
            .set_total_compressed_size(chunk.len() as i64)
            .set_total_uncompressed_size(chunk.len() as i64);
        let close = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows as u64,
            metadata: metadata.build().unwrap(),
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, close).unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

/// A page of one column of required numbers.
pub enum NumberPage {
    Dictionary(Vec<i32>),
    Plain(Vec<i32>),
}

/// Its footer claims `rows`.
pub fn numbers(pages: &[NumberPage], rows: usize) -> Bytes {
    let page = |page: &NumberPage| {
        let (NumberPage::Dictionary(values) | NumberPage::Plain(values)) = page;
        let buf: Bytes = values.iter().flat_map(|it| it.to_le_bytes()).collect();
        let length = buf.len();
        let num_values = values.len() as u32;
        let encoding = Encoding::PLAIN;
        let page = match page {
            NumberPage::Dictionary(_) => Page::DictionaryPage {
                buf,
                num_values,
                encoding,
                is_sorted: false,
            },
            NumberPage::Plain(_) => Page::DataPage {
                buf,
                num_values,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            },
        };
        CompressedPage::new(page, length)
    };
    let chunk = (pages.iter().map(page).collect(), rows);
    file_of("message m { required int32 n; }", vec![chunk], rows)
}
