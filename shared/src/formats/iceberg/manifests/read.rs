//! Reads a table's manifest lists and manifests, within a budget of memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rayon::prelude::*;

use super::avro::AvroFile;
use super::entry::{Content, Entry};
use super::kept::Kept;
use super::layout::Partitioning;
use super::list::{Manifest, decode_list};
use super::tags::{ManifestTags, TAGS_KEY};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::iceberg::metadata::{Metadata, SnapshotRecord};
use crate::formats::iceberg::paths::{Paths, file_name};
use crate::formats::iceberg::refusals::unsupported;
use crate::host::blocking;
use crate::limits::{self, MIB};
use crate::storage::{Encryption, Store};

/// Manifests are fetched together up to this size.
const FETCHED_BYTES: u64 = 16 * MIB;
/// About as many entries as this are parsed and held at once.
const ENTRIES_AT_ONCE: usize = 4_000;

/// Reads the manifests of one table.
pub struct ManifestReader {
    store: Arc<dyn Store>,
    paths: Paths,
    partitionings: BTreeMap<i32, Result<Arc<Partitioning>>>,
    kept: Arc<Mutex<Kept>>,
    encryption: OnceLock<Encryption>,
}

impl ManifestReader {
    pub fn new(
        store: Arc<dyn Store>,
        paths: Paths,
        metadata: &Metadata,
        earlier: Option<&Self>,
    ) -> Self {
        let specs = metadata.partition_specs.iter();
        Self {
            store,
            paths,
            partitionings: specs
                .map(|spec| (spec.id, Partitioning::new(metadata, spec).map(Arc::new)))
                .collect(),
            kept: earlier.map(|it| it.kept.clone()).unwrap_or_default(),
            encryption: OnceLock::new(),
        }
    }

    pub fn partitioning(&self, spec_id: i32) -> Result<Arc<Partitioning>> {
        let unknown = || {
            Err(Error::damaged(format!(
                "a manifest has the unknown partition spec {spec_id}"
            )))
        };
        self.partitionings
            .get(&spec_id)
            .cloned()
            .unwrap_or_else(unknown)
    }

    /// That of the first file read, for new ones to have too.
    pub fn encryption(&self) -> Encryption {
        self.encryption.get().cloned().unwrap_or_default()
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn fetch(&self, path: &str) -> Result<Bytes> {
        let object = self
            .store
            .get(&self.paths.key(path)?, limits::MANIFEST_BYTES)
            .await?;
        // Another engine may have expired the snapshot since it was loaded.
        let missing = || {
            Error::transient("it is missing")
                .with_remedy("if it stays so, restore it")
                .about(path)
        };
        let object = object.ok_or_else(missing)?;
        self.encryption.get_or_init(|| object.encryption);
        Ok(object.bytes)
    }

    async fn fetch_manifest(&self, path: String) -> Result<Bytes> {
        if let Some(bytes) = self.kept().file(&path) {
            return Ok(bytes);
        }
        let bytes = self.fetch(&path).await?;
        self.kept().offer_file(path, &bytes);
        Ok(bytes)
    }

    pub async fn list(&self, snapshot: &SnapshotRecord) -> Result<Vec<Manifest>> {
        let no_list = || unsupported(format!("its snapshot {} has no manifest list", snapshot.id));
        let path = snapshot.manifest_list.as_ref().ok_or_else(no_list)?;
        let bytes = self.fetch(path).await?;
        blocking(move || decode_list(bytes))
            .await?
            .map_err(|error| about_file(error, path))
    }

    pub fn entries<'a>(&'a self, manifests: impl IntoIterator<Item = &'a Manifest>) -> Entries<'a> {
        Entries {
            reader: self,
            unfetched: manifests.into_iter().collect(),
            fetched: VecDeque::new(),
        }
    }
}

fn about_file(error: Error, path: &str) -> Error {
    match error.kind() {
        ErrorKind::Damaged => error
            .about(path)
            .with_remedy("restore it, or roll the table back"),
        _ => error,
    }
}

/// The entries of some manifests, in their order.
pub struct Entries<'a> {
    reader: &'a ManifestReader,
    unfetched: VecDeque<&'a Manifest>,
    fetched: VecDeque<(&'a Manifest, Parser)>,
}

impl<'a> Entries<'a> {
    /// Some more entries, of one manifest or of several. `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Vec<(&'a Manifest, Entry)>>> {
        if self.fetched.is_empty() {
            self.fetch_more().await?;
        }
        let count = leading(
            self.fetched.iter().map(|(_, parser)| parser.entries_left()),
            ENTRIES_AT_ONCE as u64,
        );
        let (manifests, mut parsers): (Vec<_>, Vec<_>) = self.fetched.drain(..count).unzip();
        if manifests.is_empty() {
            return Ok(None);
        }
        let parse = move || {
            let parsed: Vec<_> = parsers.par_iter_mut().map(Parser::parse_some).collect();
            (parsed, parsers)
        };
        let (parsed, parsers) = blocking(parse).await?;
        let mut entries = Vec::new();
        for ((manifest, parsed), parser) in manifests.into_iter().zip(parsed).zip(parsers) {
            let parsed = parsed.map_err(|error| about_file(error, &manifest.path))?;
            if parser.entries_left() == 0 && parser.entries_read == parsed.len() as u64 {
                self.reader.kept().offer_entries(manifest, &parsed);
            }
            entries.extend(parsed.into_iter().map(|entry| (manifest, entry)));
            // Only a manifest that was taken alone can be unfinished.
            if parser.entries_left() > 0 {
                self.fetched.push_front((manifest, parser));
            }
        }
        Ok(Some(entries))
    }

    async fn fetch_more(&mut self) -> Result<()> {
        let reader = self.reader;
        let count = leading(
            self.unfetched.iter().map(|manifest| manifest.length),
            FETCHED_BYTES,
        );
        let manifests: Vec<&Manifest> = self.unfetched.drain(..count).collect();
        let paths: Vec<String> = manifests
            .iter()
            .map(|manifest| manifest.path.clone())
            .collect();
        let requests = stream::iter(paths).map(|path| reader.fetch_manifest(path));
        let files: Vec<Bytes> = requests
            .buffered(reader.store.capabilities().concurrency)
            .try_collect()
            .await?;
        for (manifest, bytes) in manifests.into_iter().zip(files) {
            let parser = Parser {
                partitioning: reader.partitioning(manifest.spec_id)?,
                manifest: manifest.clone(),
                parsed_before: reader.kept().entries(manifest),
                unopened: bytes,
                opened: None,
                entries_read: 0,
                live_entries_read: 0,
                next_row_id: manifest.first_row_id,
            };
            self.fetched.push_back((manifest, parser));
        }
        Ok(())
    }
}

/// How many of the first `sizes` fit in `limit` together. The very first always does.
fn leading(sizes: impl Iterator<Item = u64>, limit: u64) -> usize {
    let mut total = 0u64;
    let fits = |(position, size): &(usize, u64)| {
        total = total.saturating_add(*size);
        *position == 0 || total <= limit
    };
    sizes.enumerate().take_while(fits).count()
}

/// One manifest, part of the way through.
struct Parser {
    manifest: Manifest,
    partitioning: Arc<Partitioning>,
    parsed_before: Option<Arc<[Entry]>>,
    unopened: Bytes,
    opened: Option<(AvroFile, ManifestTags)>,
    entries_read: u64,
    live_entries_read: u64,
    next_row_id: Option<i64>,
}

impl Parser {
    fn entries_left(&self) -> u64 {
        let listed = self
            .manifest
            .live_files()
            .saturating_add(self.manifest.deleted.files);
        listed - self.entries_read
    }

    /// A manifest that was cut short at the end of a block is valid Avro, so its entries are counted against its list.
    fn parse_some(&mut self) -> Result<Vec<Entry>> {
        if let Some(entries) = self.parsed_before.take() {
            self.entries_read = entries.len() as u64;
            return Ok(entries.to_vec());
        }
        let miscounted =
            || Error::damaged("it does not hold the number of files that its manifest list says");
        let (mut file, mut tags) = match self.opened.take() {
            Some(opened) => opened,
            None => {
                let file = AvroFile::open(std::mem::take(&mut self.unopened))?;
                let tags = ManifestTags::parse(file.header(TAGS_KEY));
                (file, tags)
            }
        };
        let mut entries = Vec::new();
        while self.entries_left() > 0 && entries.len() < ENTRIES_AT_ONCE {
            let entry = file.next(|item| Entry::read(item, &self.manifest, &self.partitioning))?;
            let mut entry = entry.ok_or_else(miscounted)?;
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
        if self.entries_left() > 0 {
            self.opened = Some((file, tags));
        } else if self.live_entries_read != self.manifest.live_files()
            || file.next(|_| Ok(()))?.is_some()
        {
            return Err(miscounted());
        }
        Ok(entries)
    }

    fn take_in(&mut self, entry: &mut Entry) {
        self.entries_read += 1;
        self.live_entries_read += u64::from(entry.is_live());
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
