//! Parses one manifest to its end, some entries at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use dredger_base::{Error, Result};
use dredger_store::file_name;
use rayon::prelude::*;

use super::avro::{AvroFile, Parts};
use super::entry::{Content, Entry};
use super::layout::Partitioning;
use super::list::Manifest;
use super::stored_entry::entry_schema;
use super::tags::{ManifestTags, TAGS_KEY};
use super::tally::Tally;
use crate::metadata::LATEST_FORMAT_VERSION;

/// About as many entries as this are parsed and held at once.
pub const ENTRIES_AT_ONCE: usize = 4_000;
const PARTS_AT_ONCE: usize = 4;
/// Most parts have fewer.
const ENTRIES_PER_PART: usize = ENTRIES_AT_ONCE / 2;
/// What an entry is taken to need at least, whatever its list says.
const LEAST_ENTRY_BYTES: u64 = 100;

pub fn open(manifest: Bytes, partitioning: &Partitioning) -> Result<AvroFile> {
    AvroFile::open(manifest, || {
        entry_schema(LATEST_FORMAT_VERSION as u8, partitioning)
    })
}

/// Some blocks of a manifest.
#[derive(Default)]
struct Part {
    unopened: Bytes,
    file: Option<AvroFile>,
    /// Parsed, but not handed on yet.
    entries: Vec<Entry>,
    is_done: bool,
}

impl Part {
    fn parse_up_to(
        &mut self,
        count: usize,
        manifest: &Manifest,
        partitioning: &Partitioning,
    ) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(open(std::mem::take(&mut self.unopened), partitioning)?),
        };
        while !self.is_done && self.entries.len() < count {
            match file.next(|item| Entry::read(item, manifest, partitioning))? {
                Some(entry) => self.entries.push(entry),
                None => self.is_done = true,
            }
        }
        Ok(())
    }
}

/// One manifest, part of the way through.
pub struct Parser {
    manifest: Manifest,
    partitioning: Arc<Partitioning>,
    parsed_before: Option<Arc<[Entry]>>,
    unopened: Parts,
    /// The parts that are being parsed side by side, in order.
    opened: VecDeque<Part>,
    tags: Option<ManifestTags>,
    has_more: bool,
    pub tally: Tally,
    next_row_id: Option<i64>,
}

impl Parser {
    pub fn new(
        manifest: &Manifest,
        partitioning: Arc<Partitioning>,
        bytes: Bytes,
        parsed_before: Option<Arc<[Entry]>>,
    ) -> Self {
        Self {
            manifest: manifest.clone(),
            partitioning,
            parsed_before,
            tally: Tally::of_length(bytes.len() as u64),
            unopened: Parts::of(bytes),
            opened: VecDeque::new(),
            tags: None,
            has_more: false,
            next_row_id: manifest.first_row_id,
        }
    }

    /// Ask it after [`Self::parse_some`].
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    pub fn likely_entries(&self) -> u64 {
        self.manifest
            .entries()
            .max(self.tally.length / LEAST_ENTRY_BYTES)
    }

    pub fn parse_some(&mut self) -> Result<Vec<Entry>> {
        if let Some(entries) = self.parsed_before.take() {
            entries.iter().for_each(|entry| self.tally.take_in(entry));
            return Ok(entries.to_vec());
        }
        let mut entries = Vec::new();
        self.open_more();
        while !self.opened.is_empty() && entries.len() < ENTRIES_AT_ONCE {
            self.parse_opened(&mut entries)?;
            self.open_more();
        }
        for entry in &mut entries {
            if (entry.file.content != Content::Data) != self.manifest.holds_deletes {
                return Err(Error::damaged("it mixes data files with delete files"));
            }
            let tags = self
                .tags
                .as_mut()
                .and_then(|tags| tags.files.remove(file_name(&entry.file.path)));
            entry.tags = tags.unwrap_or_default();
            self.take_in(entry);
        }
        self.has_more = !self.opened.is_empty();
        if !self.has_more {
            self.check_whole()?;
        }
        Ok(entries)
    }

    fn open_more(&mut self) {
        let wanted = PARTS_AT_ONCE - self.opened.len();
        let part = |unopened| Part {
            unopened,
            ..Part::default()
        };
        self.opened
            .extend(self.unopened.by_ref().take(wanted).map(part));
    }

    /// Adds the next entries, as far as they are known without a gap.
    fn parse_opened(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        let parse = |part: &mut Part| {
            part.parse_up_to(ENTRIES_PER_PART, &self.manifest, &self.partitioning)
        };
        let results: Vec<Result<()>> = self.opened.par_iter_mut().map(parse).collect();
        results.into_iter().collect::<Result<()>>()?;
        while let Some(part) = self.opened.front_mut() {
            let header = || part.file.as_ref()?.header(TAGS_KEY);
            self.tags
                .get_or_insert_with(|| ManifestTags::parse(header()));
            entries.append(&mut part.entries);
            if !part.is_done {
                break;
            }
            self.opened.pop_front();
        }
        Ok(())
    }

    /// A manifest that was cut short at the end of a block is valid Avro. Its list may be wrong about its length or its
    /// entries, but if it falls short in both, it was cut.
    fn check_whole(&self) -> Result<()> {
        if self.tally.length < self.manifest.length
            && self.tally.entries() < self.manifest.entries()
        {
            return Err(Error::damaged(
                "it has fewer bytes and fewer files than its manifest list says",
            ));
        }
        Ok(())
    }

    fn take_in(&mut self, entry: &mut Entry) {
        self.tally.take_in(entry);
        match self.next_row_id {
            None => entry.file.first_row_id = None,
            Some(next) if entry.is_live() && entry.file.first_row_id.is_none() => {
                entry.file.first_row_id = Some(next);
                self.next_row_id = Some(next.saturating_add_unsigned(entry.file.rows));
            }
            Some(_) => {}
        }
    }
}
