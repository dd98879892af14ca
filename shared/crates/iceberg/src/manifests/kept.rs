//! The manifests that have been read. They never change, so they serve later versions of the table too.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use dredger_base::budget;

use super::entry::Entry;
use super::list::Manifest;
use super::tally::Tally;

/// As many as fit in the budget, by path.
#[derive(Default)]
pub struct Kept {
    files: HashMap<String, Bytes>,
    file_bytes: u64,
    /// A commit copies the manifests that its plan has parsed.
    parsed: HashMap<String, (Manifest, Arc<[Entry]>)>,
    parsed_bytes: u64,
    /// Of all that have been read to their end or written. These are small, so none is left out.
    pub tallies: HashMap<String, Tally>,
}

impl Kept {
    pub fn file(&self, path: &str) -> Option<Bytes> {
        self.files.get(path).cloned()
    }

    pub fn offer_file(&mut self, path: String, bytes: &Bytes) {
        let total = self.file_bytes + bytes.len() as u64;
        if total <= budget::KEPT_METADATA_BYTES {
            self.file_bytes = total;
            self.files.insert(path, bytes.clone());
        }
    }

    /// Entries inherit from what a list says of their manifest, so another list must say just the same.
    pub fn entries(&self, manifest: &Manifest) -> Option<Arc<[Entry]>> {
        let (parsed_as, entries) = self.parsed.get(&manifest.path)?;
        (parsed_as == manifest).then(|| entries.clone())
    }

    /// `entries` are all that the manifest has.
    pub fn offer_entries(&mut self, manifest: &Manifest, entries: &[Entry]) {
        if self.parsed.contains_key(&manifest.path) {
            return;
        }
        let of_entries: u64 = entries.iter().map(Entry::bytes).sum();
        let of_manifest = (manifest.bytes() + manifest.path.len()) as u64;
        let total = self.parsed_bytes + of_entries + of_manifest;
        if total <= budget::KEPT_ENTRIES_BYTES {
            self.parsed_bytes = total;
            self.parsed
                .insert(manifest.path.clone(), (manifest.clone(), entries.into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifests::entry::{FileRecord, Status};

    fn entry(path_bytes: u64) -> Entry {
        Entry {
            status: Status::Added,
            snapshot_id: 1,
            sequence: Some(1),
            file_sequence: Some(1),
            file: FileRecord {
                path: "p".repeat(path_bytes as usize),
                ..FileRecord::default()
            },
            tags: Default::default(),
        }
    }

    #[test]
    fn entries_do_not_serve_a_list_that_gives_their_manifest_row_ids() {
        let (mut kept, manifest) = (Kept::default(), Manifest::default());
        kept.offer_entries(&manifest, &[entry(1)]);
        let numbered = Manifest {
            first_row_id: Some(0),
            ..manifest.clone()
        };
        assert!(kept.entries(&manifest).is_some());
        assert!(kept.entries(&numbered).is_none());
    }

    #[test]
    fn a_manifests_own_record_counts_toward_the_budget() {
        let mut kept = Kept::default();
        let manifest = Manifest {
            path: "m".repeat(budget::KEPT_ENTRIES_BYTES as usize),
            ..Manifest::default()
        };
        kept.offer_entries(&manifest, &[entry(1)]);
        assert!(kept.entries(&manifest).is_none());
    }

    #[test]
    fn entries_past_the_budget_are_not_kept() {
        let (mut kept, manifest) = (Kept::default(), Manifest::default());
        kept.offer_entries(&manifest, &[entry(budget::KEPT_ENTRIES_BYTES)]);
        assert!(kept.entries(&manifest).is_none());
    }
}
