//! Parses one manifest to its end, some entries at a time.

use std::sync::Arc;

use bytes::Bytes;
use dredger_base::{Error, Result};
use dredger_store::file_name;

use super::avro::AvroFile;
use super::entry::{Content, Entry};
use super::layout::Partitioning;
use super::list::Manifest;
use super::stored_entry::entry_schema;
use super::tags::{ManifestTags, TAGS_KEY};
use super::tally::Tally;
use crate::metadata::LATEST_FORMAT_VERSION;

/// About as many entries as this are parsed and held at once.
pub const ENTRIES_AT_ONCE: usize = 4_000;
/// What an entry is taken to need at least, whatever its list says.
const LEAST_ENTRY_BYTES: u64 = 100;

pub fn open(manifest: Bytes, partitioning: &Partitioning) -> Result<AvroFile> {
    AvroFile::open(manifest, || {
        entry_schema(LATEST_FORMAT_VERSION as u8, partitioning)
    })
}

/// One manifest, part of the way through.
pub struct Parser {
    manifest: Manifest,
    partitioning: Arc<Partitioning>,
    parsed_before: Option<Arc<[Entry]>>,
    unopened: Bytes,
    /// `None` before the first entry, and after the last.
    opened: Option<(AvroFile, ManifestTags)>,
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
            unopened: bytes,
            opened: None,
            next_row_id: manifest.first_row_id,
        }
    }

    /// Ask it after [`Self::parse_some`].
    pub fn has_more(&self) -> bool {
        self.opened.is_some()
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
        let (mut file, mut tags) = match self.opened.take() {
            Some(opened) => opened,
            None => {
                let file = open(std::mem::take(&mut self.unopened), &self.partitioning)?;
                let tags = ManifestTags::parse(file.header(TAGS_KEY));
                (file, tags)
            }
        };
        let mut entries = Vec::new();
        while entries.len() < ENTRIES_AT_ONCE {
            let entry = file.next(|item| Entry::read(item, &self.manifest, &self.partitioning))?;
            let Some(mut entry) = entry else {
                self.check_whole()?;
                return Ok(entries);
            };
            if (entry.file.content != Content::Data) != self.manifest.holds_deletes {
                return Err(Error::damaged("it mixes data files with delete files"));
            }
            entry.tags = tags
                .files
                .remove(file_name(&entry.file.path))
                .unwrap_or_default();
            self.take_in(&mut entry);
            entries.push(entry);
        }
        self.opened = Some((file, tags));
        Ok(entries)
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
