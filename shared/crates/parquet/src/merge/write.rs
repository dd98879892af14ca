//! Joins a leaf's compressed pages into a chunk.

use bytes::Bytes;
use dredger_base::Result;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::compress::{Body, Compressor};
use super::index::{ChunkIndex, PageFacts, as_parquet_wants};
use super::pages::Levels;
use super::plan::LeafPlan;
use super::values::MergedValues;
use crate::chunk::Chunk;

/// About the most that the header of one of our pages takes.
const HEADER_BYTES: usize = 48;

/// Takes a leaf's pages, and makes its chunk.
pub struct ChunkWriter {
    index: ChunkIndex,
    physical: PhysicalType,
    compressor: Compressor,
    facts: Vec<PageFacts>,
}

fn with_header(body: Body, facts: &PageFacts) -> CompressedPage {
    let page = match body.v2_levels {
        None => Page::DataPage {
            buf: body.bytes.into(),
            num_values: facts.entries as u32,
            encoding: facts.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        },
        Some([repetition_bytes, definition_bytes]) => Page::DataPageV2 {
            buf: body.bytes.into(),
            num_values: facts.entries as u32,
            encoding: facts.encoding,
            num_nulls: (facts.entries - facts.present) as u32,
            num_rows: facts.rows as u32,
            def_levels_byte_len: definition_bytes as u32,
            rep_levels_byte_len: repetition_bytes as u32,
            is_compressed: true,
            statistics: None,
        },
    };
    CompressedPage::new(page, body.unpacked_bytes)
}

impl ChunkWriter {
    pub fn new(plan: &LeafPlan) -> Self {
        Self {
            physical: plan.descriptor.physical_type(),
            index: ChunkIndex::new(plan.descriptor.clone(), plan.codec),
            compressor: Compressor::new(plan.codec, plan.zstd_level),
            facts: Vec::new(),
        }
    }

    pub fn packed_bytes(&self) -> u64 {
        self.compressor.packed_bytes
    }

    pub fn add_page(&mut self, body: Body, mut facts: PageFacts, levels: &Levels) -> Result<()> {
        self.index.count_levels(levels);
        facts.bounds = facts
            .bounds
            .map(|bounds| as_parquet_wants(bounds, self.physical));
        if self
            .facts
            .last()
            .is_some_and(|last| last.encoding != facts.encoding)
        {
            self.compressor.start_afresh()?;
        }
        self.facts.push(facts);
        self.compressor.add(body)
    }

    pub fn finish(self, mut values: MergedValues) -> Result<Chunk> {
        let mut dictionary_page = None;
        if let Some(dictionary) = values.dictionary.take() {
            let page = Page::DictionaryPage {
                buf: self
                    .compressor
                    .compress_dictionary(&dictionary.bytes)?
                    .into(),
                num_values: dictionary.entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            dictionary_page = Some(CompressedPage::new(page, dictionary.bytes.len()));
        }
        let mut index = self.index;
        let mut pages = Vec::new();
        if let Some(page) = dictionary_page {
            let (bytes, unpacked_bytes) = serialize(page)?;
            index.add_dictionary(bytes.len(), unpacked_bytes);
            pages.push(bytes);
        }
        for (body, facts) in self.compressor.finish()?.into_iter().zip(self.facts) {
            let (bytes, unpacked_bytes) = serialize(with_header(body, &facts))?;
            index.add_page(facts, bytes.len(), unpacked_bytes);
            pages.push(bytes);
        }
        index.finish(pages, values)
    }
}

/// The page behind its header, and what both take without compression.
fn serialize(page: CompressedPage) -> Result<(Bytes, usize)> {
    let mut bytes = TrackedWrite::new(Vec::with_capacity(HEADER_BYTES + page.compressed_size()));
    let written = SerializedPageWriter::new(&mut bytes).write_page(page)?;
    Ok((bytes.into_inner()?.into(), written.uncompressed_size))
}
