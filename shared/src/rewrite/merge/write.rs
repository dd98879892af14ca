//! Compresses a merged column's pages, on all cores, and joins them into a chunk.

use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

use super::codec::{Effort, compress};
use super::index::{ChunkIndex, PageFacts};
use super::merger::Bounds;
use crate::error::Result;
use crate::rewrite::chunk::Chunk;

/// Pages wait until there is this much to compress, so that idle cores can help with a heavy column.
const BATCH_BYTES: usize = 2 << 20;
/// Compression that saves less than one byte in this many is not worth its time.
const WORTHWHILE_SAVING: usize = 32;

/// Takes a merged column's pages, and makes its chunk.
pub struct ChunkWriter {
    descriptor: ColumnDescPtr,
    codec: Compression,
    effort: Effort,
    waiting: Vec<(Vec<u8>, PageFacts)>,
    packed: Vec<(CompressedPage, PageFacts)>,
}

fn pack(
    codec: Compression,
    effort: Effort,
    (page, facts): (Vec<u8>, PageFacts),
) -> Result<(CompressedPage, PageFacts)> {
    let length = page.len();
    let page = Page::DataPage {
        buf: compress(codec, effort, page)?.into(),
        num_values: facts.rows as u32,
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
            descriptor,
            codec,
            effort: Effort::Full,
            waiting: Vec::new(),
            packed: Vec::new(),
        }
    }

    pub fn is_nullable(&self) -> bool {
        self.descriptor.max_def_level() > 0
    }

    pub fn add_page(&mut self, page: Vec<u8>, facts: PageFacts) -> Result<()> {
        self.waiting.push((page, facts));
        if self
            .waiting
            .iter()
            .map(|(page, _)| page.len())
            .sum::<usize>()
            >= BATCH_BYTES
        {
            self.compress_waiting()?;
        }
        Ok(())
    }

    /// The first page of each batch gets the full effort, and what that gains decides the effort for the next batch.
    fn compress_waiting(&mut self) -> Result<()> {
        let codec = self.codec;
        let effort = self.effort;
        let pages = std::mem::take(&mut self.waiting)
            .into_par_iter()
            .enumerate()
            .with_max_len(1);
        let packed =
            pages.map(|(at, page)| pack(codec, if at == 0 { Effort::Full } else { effort }, page));
        let packed = packed.collect::<Result<Vec<_>>>()?;
        if let Some((first, _)) = packed.first() {
            let before = first.uncompressed_size();
            let after = first.compressed_size();
            self.effort = if after + before / WORTHWHILE_SAVING < before {
                Effort::Full
            } else {
                Effort::Token
            };
        }
        self.packed.extend(packed);
        Ok(())
    }

    pub fn finish(
        mut self,
        dictionary: Option<(Vec<u8>, usize)>,
        bounds: Option<Bounds>,
    ) -> Result<Chunk> {
        self.compress_waiting()?;
        let dictionary_bytes = dictionary.as_ref().map_or(0, |(page, _)| page.len() + 64);
        let capacity = dictionary_bytes
            + self
                .packed
                .iter()
                .map(|(page, _)| page.compressed_size() + 32)
                .sum::<usize>();
        let mut index = ChunkIndex::new(self.descriptor, self.codec);
        let mut bytes = TrackedWrite::new(Vec::with_capacity(capacity));
        let mut writer = SerializedPageWriter::new(&mut bytes);
        if let Some((page, entries)) = dictionary {
            let length = page.len();
            let buf = compress(self.codec, Effort::Full, page)?.into();
            let page = Page::DictionaryPage {
                buf,
                num_values: entries as u32,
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
        index.finish(bytes.into_inner()?.into(), bounds)
    }
}
