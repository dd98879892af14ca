//! Finds a version and some of its files again, in another process.
//!
//! A catalog gives only the current metadata, and a writer may have deleted the file that held the planned one. But
//! manifests never change. So while the table's definition stays the same, the planned version is the current one with
//! its main branch set back. No commit rests on that: each attempt asks the catalog afresh (see `commit/landing.rs`).

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use dredger_base::{Error, Result};
use dredger_table::DataFile;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::data_file::LiveFile;
use super::scan::Scanner;
use crate::version::{Pointer, Version};

#[derive(Serialize, Deserialize)]
struct VersionPin {
    fingerprint: u64,
    last_sequence_number: i64,
    metadata_path: String,
    /// The main branch's snapshot without its summary, since a catalog may stop showing it.
    head: Value,
}

/// The path of a file's manifest, and its own.
type FilePin = (String, String);

impl LiveFile {
    pub fn to_pin(&self) -> Result<String> {
        Ok(serde_json::to_string(&(&self.manifest.0, self.path()))?)
    }
}

impl Version {
    pub fn to_pin(&self) -> Result<String> {
        let head = self.metadata.head().map(|head| {
            json!({
                "snapshot-id": head.id,
                "parent-snapshot-id": head.parent,
                "sequence-number": head.sequence_number,
                "timestamp-ms": head.timestamp_ms,
                "manifest-list": head.manifest_list,
                "manifests": head.manifests,
            })
        });
        Ok(serde_json::to_string(&VersionPin {
            fingerprint: self.fingerprint(),
            last_sequence_number: self.metadata.last_sequence_number,
            metadata_path: self.pointer.metadata_path.clone(),
            head: head.unwrap_or_default(),
        })?)
    }

    /// The earlier version that gave `pin`. `None` if the table has been replaced or redefined since.
    pub fn set_back_to(&self, pin: &str) -> Result<Option<Arc<Self>>> {
        let pin: VersionPin = serde_json::from_str(pin)?;
        if pin.fingerprint != self.fingerprint() {
            return Ok(None);
        }
        let metadata = self
            .metadata
            .set_back_to(&pin.head, pin.last_sequence_number)?;
        let pointer = Pointer {
            metadata_path: pin.metadata_path,
            ..Pointer::default()
        };
        let registry = self.registry.clone();
        Self::new(&self.table, registry, Arc::new(metadata), pointer, None).map(Some)
    }

    /// It reads only the manifests that hold them.
    pub async fn pinned_files(self: &Arc<Self>, pins: Vec<String>) -> Result<Vec<LiveFile>> {
        let count = pins.len();
        let mut manifests = HashSet::new();
        let mut positions = HashMap::new();
        for (position, pin) in pins.into_iter().enumerate() {
            let (manifest, path): FilePin = serde_json::from_str(&pin)?;
            manifests.insert(manifest);
            positions.insert(path, position);
        }
        let mut found: Vec<(usize, LiveFile)> = Vec::new();
        let mut keep = |_, mut file: LiveFile| {
            if let Some(position) = positions.remove(file.path()) {
                file.slim_down(found.last().map(|(_, neighbour)| neighbour as _));
                found.push((position, file));
            }
        };
        let mut wanted = self.data_manifests().await?;
        wanted.retain(|manifest| manifests.contains(&manifest.path));
        let scanner = Scanner::new(self, self.deletes().await?.clone(), &[]);
        scanner.scan_manifests(wanted, &mut keep).await?;
        if found.len() != count {
            let error = Error::damaged("a planned file is not in its manifest");
            return Err(error.with_remedy("run the job again"));
        }
        found.sort_unstable_by_key(|(position, _)| *position);
        let files: Vec<LiveFile> = found.into_iter().map(|(_, file)| file).collect();
        prepare_deletes(files.iter().collect()).await?;
        Ok(files)
    }
}

/// Finds out which deletes these files of one scan must be judged by.
pub async fn prepare_deletes(files: Vec<&LiveFile>) -> Result<()> {
    let targets: Vec<_> = files.iter().map(|file| &file.target).collect();
    match files.first() {
        Some(first) => first.origin.deletes.prepare(&targets, i64::MAX).await,
        None => Ok(()),
    }
}
