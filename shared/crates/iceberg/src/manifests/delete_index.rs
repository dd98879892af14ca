//! Which delete files apply to a data file.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use dredger_base::{Result, budget};
use dredger_store::file_name;
use dredger_table::{FileIdentity, Partition};
use roaring::RoaringTreemap;
use tokio::sync::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::entry::{Content, Entry, FileRecord, Metrics};
use super::list::Manifest;
use super::read::ManifestReader;
use crate::metadata::bare;

pub const PATH_FIELD_ID: i32 = 2_147_483_546;

/// Tells one delete file, or one vector in a file of several, from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeleteId(u128);

impl DeleteId {
    pub fn of(entry: &Entry) -> Self {
        let identity = format!(
            "{:?} {:?} {}",
            entry.sequence, entry.file.content_offset, entry.file.path
        );
        Self(xxh3_128(identity.as_bytes()))
    }
}

/// A spec, and the values of its fields.
pub type Place = (i32, Partition);

/// What decides the deletes that apply to a data file.
#[derive(Clone, Debug)]
pub struct Target {
    pub path: String,
    pub place: Arc<Place>,
    pub sequence: i64,
    pub file_sequence: Option<i64>,
}

impl Target {
    pub fn of(entry: &Entry, manifest: &Manifest, reader: &ManifestReader) -> Result<Self> {
        let partition = reader
            .partitioning(manifest.spec_id)?
            .describe(&entry.file.partition);
        Ok(Self {
            path: entry.file.path.clone(),
            place: Arc::new((manifest.spec_id, partition)),
            sequence: entry.sequence.unwrap_or(0),
            file_sequence: entry.file_sequence,
        })
    }
}

/// What has been read from a delete file, for the next data file that needs it.
#[derive(Default)]
pub struct Contents {
    /// By the path of the data file.
    pub positions: Option<HashMap<String, RoaringTreemap>>,
    /// Hashes of the deleted keys, sorted.
    pub keys: Option<Vec<u128>>,
}

/// A live delete file.
pub struct DeleteFile {
    pub id: DeleteId,
    /// Without its metrics.
    pub record: FileRecord,
    pub place: Place,
    pub sequence: i64,
    file_sequence: Option<i64>,
    /// The only data file that it names, if the manifest says so.
    pub only_for: Option<String>,
    /// The least and the greatest path that it names.
    pub(crate) path_bounds: Option<(String, String)>,
    /// The data files that it names, once it has been read.
    pub(crate) names: OnceLock<Vec<FileIdentity>>,
    /// Whether any of those is one that its manifest rules out.
    pub(crate) is_misdescribed: AtomicBool,
    /// Whether it applies in every partition.
    pub is_global: bool,
    pub contents: Mutex<Contents>,
}

/// The scheme and the host.
fn origin(path: &str) -> &str {
    &path[..path.len() - bare(path).len()]
}

impl DeleteFile {
    fn new(mut entry: Entry, manifest: &Manifest, reader: &ManifestReader) -> Result<Self> {
        let partitioning = reader.partitioning(manifest.spec_id)?;
        let id = DeleteId::of(&entry);
        let is_equality = entry.file.content == Content::EqualityDeletes;
        let metrics: Metrics = std::mem::take(&mut entry.file.metrics);
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).ok();
        let path_bounds = metrics
            .bounds(PATH_FIELD_ID)
            .filter(|(lower, upper)| lower <= upper)
            .and_then(|(lower, upper)| text(lower).zip(text(upper)));
        let bounded_to = path_bounds
            .clone()
            .filter(|(lower, upper)| lower == upper)
            .map(|(path, _)| path);
        Ok(Self {
            id,
            place: (
                manifest.spec_id,
                partitioning.describe(&entry.file.partition),
            ),
            sequence: entry.sequence.unwrap_or(0),
            file_sequence: entry.file_sequence,
            only_for: entry
                .file
                .referenced_data_file
                .clone()
                .or(bounded_to)
                .filter(|_| !is_equality),
            path_bounds,
            is_global: is_equality && partitioning.spec.is_unpartitioned(),
            record: entry.file,
            contents: Mutex::default(),
            names: OnceLock::new(),
            is_misdescribed: AtomicBool::new(false),
        })
    }

    pub fn is_equality(&self) -> bool {
        self.record.content == Content::EqualityDeletes
    }

    pub(crate) fn lists_positions(&self) -> bool {
        !self.is_equality() && !self.record.is_deletion_vector()
    }

    /// Whether its manifest says that it does not name `path`.
    pub(crate) fn rules_out(&self, path: &String) -> bool {
        self.only_for.as_ref().is_some_and(|only| only != path)
            || self
                .path_bounds
                .as_ref()
                .is_some_and(|(lower, upper)| !(lower..=upper).contains(&path))
    }

    /// For a file of the target's partition, or one that names the target.
    fn may_apply_to(&self, target: &Target) -> bool {
        if self.is_equality() {
            return target.sequence < self.sequence;
        }
        target.sequence <= self.sequence && (self.only_for.is_some() || self.may_name(target))
    }

    fn may_name(&self, target: &Target) -> bool {
        // An output of ours keeps an old sequence number, but its name is new, so no older file can hold it.
        let is_ours = file_name(&target.path).starts_with("dredger-");
        let is_newer = target
            .file_sequence
            .zip(self.file_sequence)
            .is_some_and(|(data, delete)| data > delete);
        let is_out_of_bounds = self.path_bounds.as_ref().is_some_and(|(lower, upper)| {
            let is_spelled_alike =
                origin(lower) == origin(&target.path) && origin(upper) == origin(&target.path);
            is_spelled_alike && !(lower..=upper).contains(&&target.path)
        });
        !(is_ours && is_newer || is_out_of_bounds)
    }
}

/// The live delete files of a snapshot.
#[derive(Default)]
pub struct DeleteIndex {
    /// Those for one data file, by its path without scheme and host.
    by_path: HashMap<String, Vec<Arc<DeleteFile>>>,
    by_place: HashMap<Place, Vec<Arc<DeleteFile>>>,
    global: Vec<Arc<DeleteFile>>,
    /// By each data file that they name, those that have been read.
    pub(crate) named_by: parking_lot::Mutex<HashMap<FileIdentity, Vec<Arc<DeleteFile>>>>,
    /// What the files' contents take.
    kept_bytes: AtomicU64,
}

impl DeleteIndex {
    pub async fn load(reader: &ManifestReader, manifests: Vec<&Manifest>) -> Result<Self> {
        let mut index = Self::default();
        let mut entries = reader.entries(manifests);
        while let Some(batch) = entries.next().await? {
            for (manifest, entry) in batch.into_iter().filter(|(_, entry)| entry.is_live()) {
                let file = DeleteFile::new(entry, manifest, reader)?;
                let list = match &file.only_for {
                    Some(path) => index.by_path.entry(bare(path).into()).or_default(),
                    None if file.is_global => &mut index.global,
                    None => index.by_place.entry(file.place.clone()).or_default(),
                };
                list.push(Arc::new(file));
            }
        }
        Ok(index)
    }

    pub fn is_empty(&self) -> bool {
        self.by_path.is_empty() && !self.has_shared_files()
    }

    /// Whether any may apply to several data files.
    pub fn has_shared_files(&self) -> bool {
        !self.by_place.is_empty() || !self.global.is_empty()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Arc<DeleteFile>> {
        let groups = self.by_path.values().chain(self.by_place.values());
        let files = groups.flatten();
        files.chain(&self.global)
    }

    pub fn ids(&self) -> BTreeSet<DeleteId> {
        self.files().map(|file| file.id).collect()
    }

    /// Every file that any reader may apply to `target`.
    pub fn applying_to(&self, target: &Target) -> Vec<Arc<DeleteFile>> {
        let own = self.by_path.get(bare(&target.path)).into_iter().flatten();
        let shared = self.by_place.get(&*target.place).into_iter().flatten();
        let candidates = own.chain(shared).chain(&self.global);
        let mut files: Vec<_> = candidates
            .filter(|file| file.may_apply_to(target))
            .cloned()
            .collect();
        if files.iter().any(|file| file.record.is_deletion_vector()) {
            files.retain(|file| file.is_equality() || file.record.is_deletion_vector());
        }
        files
    }

    /// Takes `bytes` from the memory for contents, if it has them.
    pub fn may_keep(&self, bytes: u64) -> bool {
        let add = |kept: u64| {
            kept.checked_add(bytes)
                .filter(|total| *total <= budget::KEPT_DELETES_BYTES)
        };
        self.kept_bytes
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_ok()
    }
}
