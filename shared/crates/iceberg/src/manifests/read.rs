//! Reads a table's manifest lists and manifests, within a budget of memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use dredger_base::{Error, ErrorKind, MIB, Result, blocking, limits};
use dredger_store::{Protection, Store};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::avro::Datum;
use super::entry::{Entry, Status};
use super::kept::Kept;
use super::layout::Partitioning;
use super::list::{Manifest, UNKNOWN_SNAPSHOT, decode_list};
use super::parser::{ENTRIES_AT_ONCE, Parser, open};
use super::tally::Tally;
use crate::metadata::{Metadata, Paths, SnapshotRecord, missing_metadata};

/// Manifests are fetched together up to this size.
const FETCHED_BYTES: u64 = 16 * MIB;
/// What a manifest is taken to need at least, whatever its list says.
const LEAST_MANIFEST_BYTES: u64 = 4 * limits::KIB;

/// Reads the manifests of one table.
pub struct ManifestReader {
    store: Arc<dyn Store>,
    paths: Paths,
    partitionings: BTreeMap<i32, Result<Arc<Partitioning>>>,
    kept: Arc<Mutex<Kept>>,
    protection: OnceLock<Protection>,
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
            protection: OnceLock::new(),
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
    pub fn protection(&self) -> Protection {
        self.protection.get().cloned().unwrap_or_default()
    }

    async fn fetch(&self, path: &str) -> Result<Bytes> {
        let object = self
            .store
            .get(&self.paths.key(path)?, limits::MANIFEST_BYTES)
            .await?;
        // Another engine may have expired the snapshot since it was loaded.
        let missing = || missing_metadata(path);
        let object = object.ok_or_else(missing)?;
        self.protection.get_or_init(|| object.protection);
        Ok(object.bytes)
    }

    async fn fetch_manifest(&self, path: String) -> Result<Bytes> {
        if let Some(bytes) = self.kept.lock().file(&path) {
            return Ok(bytes);
        }
        let bytes = self.fetch(&path).await?;
        self.kept.lock().offer_file(path, &bytes);
        Ok(bytes)
    }

    pub async fn list(&self, snapshot: &SnapshotRecord) -> Result<Vec<Manifest>> {
        let path = match (&snapshot.manifest_list, &snapshot.manifests) {
            (Some(path), _) => path,
            (None, Some(paths)) => {
                let manifests = stream::iter(paths.clone()).map(|path| self.unlisted(path));
                return manifests
                    .buffered(self.store.capabilities().concurrency)
                    .try_collect()
                    .await;
            }
            (None, None) => {
                return Err(Error::damaged(format!(
                    "its snapshot {} has no manifest list",
                    snapshot.id
                )));
            }
        };
        let bytes = self.fetch(path).await?;
        blocking(move || decode_list(bytes))
            .await?
            .map_err(|error| about_file(error, path))
    }

    /// A manifest that a snapshot names itself. Only its own header says which spec it has.
    async fn unlisted(&self, path: String) -> Result<Manifest> {
        let spec_id = match Vec::from_iter(self.partitionings.keys().copied())[..] {
            [only] => only,
            _ => {
                let file = open(
                    self.fetch_manifest(path.clone()).await?,
                    &Partitioning::none(),
                )?;
                let text = file
                    .header("partition-spec-id")
                    .map(String::from_utf8_lossy);
                text.and_then(|text| text.parse().ok()).unwrap_or(0)
            }
        };
        Ok(Manifest {
            path,
            spec_id,
            added_by: UNKNOWN_SNAPSHOT,
            ..Manifest::default()
        })
    }

    /// The status and the path of each entry. It needs to know nothing of the manifest or its table.
    pub async fn paths_in(&self, path: &str) -> Result<Vec<(Status, String)>> {
        let bytes = self.fetch_manifest(path.into()).await?;
        let parse = move || {
            let mut file = open(bytes, &Partitioning::none())?;
            let read = |item: Datum| {
                let status = Status::of(item)?;
                Ok((status, item.required(2, Some)?.required(100, Datum::text)?))
            };
            std::iter::from_fn(|| file.next(read).transpose()).collect::<Result<_>>()
        };
        blocking(parse)
            .await?
            .map_err(|error| about_file(error, path))
    }

    pub(crate) fn note_tally(&self, manifest: &Manifest, tally: Tally) {
        self.kept
            .lock()
            .tallies
            .insert(manifest.path.clone(), tally);
    }

    /// Each of `manifests` as its entries show it, with their sums. It reads those that have not been read.
    pub async fn tallied(&self, manifests: &[Manifest]) -> Result<Vec<(Manifest, Tally)>> {
        let unread = manifests
            .iter()
            .filter(|it| !self.kept.lock().tallies.contains_key(&it.path));
        let mut entries = self.entries(unread);
        while entries.next().await?.is_some() {}
        let tallies = &self.kept.lock().tallies;
        let with_tally =
            |listed: &Manifest| (tallies[&listed.path].correct(listed), tallies[&listed.path]);
        Ok(manifests.iter().map(with_tally).collect())
    }

    /// The same without the sums.
    pub async fn counted(&self, manifests: &[Manifest]) -> Result<Vec<Manifest>> {
        let tallied = self.tallied(manifests).await?;
        Ok(tallied.into_iter().map(|(manifest, _)| manifest).collect())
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

/// The entries of some manifests, each read to its end.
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
        let entries = self.fetched.iter().map(|(_, it)| it.likely_entries());
        let count = leading(entries, ENTRIES_AT_ONCE as u64);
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
            if parser.has_more() {
                entries.extend(parsed.into_iter().map(|entry| (manifest, entry)));
                self.fetched.push_front((manifest, parser));
                continue;
            }
            self.reader.note_tally(manifest, parser.tally);
            if parser.tally.entries() == parsed.len() as u64 {
                self.reader.kept.lock().offer_entries(manifest, &parsed);
            }
            entries.extend(parsed.into_iter().map(|entry| (manifest, entry)));
        }
        Ok(Some(entries))
    }

    async fn fetch_more(&mut self) -> Result<()> {
        let reader = self.reader;
        let lengths = self.unfetched.iter().map(|manifest| manifest.length);
        let count = leading(
            lengths.map(|it| it.max(LEAST_MANIFEST_BYTES)),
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
            let partitioning = reader.partitioning(manifest.spec_id)?;
            let parsed_before = reader.kept.lock().entries(manifest);
            let parser = Parser::new(manifest, partitioning, bytes, parsed_before);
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
