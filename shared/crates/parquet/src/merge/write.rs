//! Compresses a merged column's pages, on all cores, and joins them into a chunk.

use dredger_base::Result;
use parquet::basic::{Compression, Encoding, Type as PhysicalType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::index::{ChunkIndex, PageFacts, as_parquet_wants};
use super::pages::{Effort, Levels, compress};
use super::values::MergedValues;
use crate::chunk::Chunk;

/// Pages wait until there is this much to compress, so that idle cores can help with a heavy column.
const BATCH_BYTES: usize = 2 << 20;

/// Takes a merged column's pages, and makes its chunk.
pub struct ChunkWriter {
    index: ChunkIndex,
    physical: PhysicalType,
    codec: Compression,
    effort: Effort,
    waiting: Vec<(Vec<u8>, PageFacts)>,
    packed: Vec<(CompressedPage, PageFacts)>,
    packed_bytes: u64,
}

fn pack(
    codec: Compression,
    effort: Effort,
    (page, facts): (Vec<u8>, PageFacts),
) -> Result<(CompressedPage, PageFacts)> {
    let length = page.len();
    let page = Page::DataPage {
        buf: compress(codec, effort, page)?.into(),
        num_values: facts.entries as u32,
        encoding: facts.encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    Ok((CompressedPage::new(page, length), facts))
}

impl ChunkWriter {
    pub fn new(descriptor: ColumnDescPtr, codec: Compression) -> Self {
        Self {
            physical: descriptor.physical_type(),
            index: ChunkIndex::new(descriptor, codec),
            codec,
            effort: Effort::Ordinary,
            waiting: Vec::new(),
            packed: Vec::new(),
            packed_bytes: 0,
        }
    }

    pub fn packed_bytes(&self) -> u64 {
        self.packed_bytes
    }

    pub fn add_page(&mut self, page: Vec<u8>, mut facts: PageFacts, levels: &Levels) -> Result<()> {
        self.index.count_levels(levels);
        facts.bounds = facts
            .bounds
            .map(|bounds| as_parquet_wants(bounds, self.physical));
        self.waiting.push((page, facts));
        let waiting_bytes: usize = self.waiting.iter().map(|(page, _)| page.len()).sum();
        if waiting_bytes >= BATCH_BYTES {
            self.compress_waiting()?;
        }
        Ok(())
    }

    /// The first page of each batch gets more than a token effort, and what that gains decides the effort for the next batch.
    fn compress_waiting(&mut self) -> Result<()> {
        let codec = self.codec;
        let effort = self.effort;
        let first_effort = effort.max(Effort::Ordinary);
        let pages = std::mem::take(&mut self.waiting)
            .into_par_iter()
            .enumerate()
            .with_max_len(1);
        let packed =
            pages.map(|(at, page)| pack(codec, if at == 0 { first_effort } else { effort }, page));
        let packed = packed.collect::<Result<Vec<_>>>()?;
        if let Some((first, _)) = packed.first() {
            self.effort = Effort::suited_to(first.uncompressed_size(), first.compressed_size());
        }
        self.packed_bytes += packed
            .iter()
            .map(|(page, _)| page.compressed_size() as u64)
            .sum::<u64>();
        self.packed.extend(packed);
        Ok(())
    }

    pub fn finish(mut self, mut values: MergedValues) -> Result<Chunk> {
        self.compress_waiting()?;
        let dictionary = values.dictionary.take();
        let dictionary_bytes = dictionary.as_ref().map_or(0, |it| it.bytes.len());
        let header_bytes = 32 * (self.packed.len() + 2);
        let capacity = dictionary_bytes + self.packed_bytes as usize + header_bytes;
        let mut index = self.index;
        let mut bytes = TrackedWrite::new(Vec::with_capacity(capacity));
        let mut writer = SerializedPageWriter::new(&mut bytes);
        if let Some(dictionary) = dictionary {
            let length = dictionary.bytes.len();
            let buf = compress(self.codec, Effort::Ordinary, dictionary.bytes)?.into();
            let page = Page::DictionaryPage {
                buf,
                num_values: dictionary.entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            let written = writer.write_page(CompressedPage::new(page, length))?;
            index.add_dictionary(written.compressed_size, written.uncompressed_size);
        }
        for (page, facts) in self.packed {
            let written = writer.write_page(page)?;
            index.add_page(facts, written.compressed_size, written.uncompressed_size);
        }
        index.finish(bytes.into_inner()?.into(), values)
    }
}
