//! What to do with each listed file. Pure.

use super::Kind;
use super::evidence::Evidence;
use crate::host::Time;
use crate::log::{LOG_FOLDER, Prepared};
use crate::storage::Meta;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    /// The log removed it before the cutoff.
    Expired(Kind),
    /// The log removed it before the cutoff, but the file is dated after that.
    NotYet,
    /// The log does not mention it, and it is old.
    Untracked(Kind),
    /// Not Delta's, so kept and reported.
    Foreign,
    /// It would be an orphan, but the log does not go back far enough to be sure.
    Unproven,
}

pub struct Judge {
    root: String,
    /// Starts of folder names that look hidden but hold the table's files.
    visible: Vec<String>,
    keeps_iceberg_metadata: bool,
    cutoff: Time,
    untracked_cutoff: Time,
}

/// Hadoop's local filesystem keeps the checksum of `name` in `.name.crc`.
pub fn checksummed_key(key: &str) -> Option<String> {
    let (folder, name) = key.split_at(key.rfind('/').map_or(0, |slash| slash + 1));
    Some(format!("{folder}{}", name.strip_prefix('.')?.strip_suffix(".crc")?))
}

/// Databricks keeps the bloom filter of `folder/name` in `folder/_delta_index/name.index.v1.parquet`. An index shares
/// the fate of its file, and one that is named in another way is kept.
fn is_index_to_keep(key: &str, evidence: &Evidence) -> bool {
    let Some((folder, name)) = key.rsplit_once("_delta_index/") else { return false };
    let Some((indexed, _)) = name.rsplit_once(".index.") else { return true };
    evidence.is_needed(&format!("{folder}{indexed}"))
}

impl Judge {
    pub fn new(root: &str, prepared: &Prepared, cutoff: Time, untracked_cutoff: Time) -> Self {
        let features = &prepared.features;
        let columns = features.partition_columns.iter().chain(&prepared.snapshot.state.metadata.partition_columns);
        let visible =
            columns.map(|name| format!("{name}=")).chain(["_change_data".into(), "_delta_index".into()]).collect();
        let keeps_iceberg_metadata = (1..=3).any(|version| features.has(&format!("icebergCompatV{version}")));
        Self { root: root.into(), visible, keeps_iceberg_metadata, cutoff, untracked_cutoff }
    }

    pub fn is_in_a_log(&self, key: &str) -> bool {
        let relative = key.strip_prefix(&self.root).unwrap_or(key);
        relative.starts_with(LOG_FOLDER) || relative.contains("/_delta_log/")
    }

    fn is_hidden(&self, relative: &str) -> bool {
        let is_hidden =
            |name: &str| name.starts_with(['_', '.']) && !self.visible.iter().any(|start| name.starts_with(start));
        relative.split('/').any(is_hidden) || (self.keeps_iceberg_metadata && relative.starts_with("metadata/"))
    }

    pub fn verdict(&self, file: &Meta, evidence: &Evidence) -> Verdict {
        // A checksum shares the fate of its file.
        let checksummed = checksummed_key(&file.key);
        let key = checksummed.as_deref().unwrap_or(&file.key);
        let Some(relative) = key.strip_prefix(&self.root) else { return Verdict::Keep };
        let is_folder_marker = relative.is_empty() || relative.ends_with('/') || relative.ends_with("_$folder$");
        if is_folder_marker || self.is_in_a_log(key) || evidence.is_needed(key) || evidence.is_needed(&file.key) {
            return Verdict::Keep;
        } else if let Some(kind) = evidence.expired_kind(key) {
            let kind = if checksummed.is_some() { Kind::Orphan } else { kind };
            return if file.modified <= self.cutoff { Verdict::Expired(kind) } else { Verdict::NotYet };
        } else if self.is_hidden(relative) || evidence.may_be_needed(key) || is_index_to_keep(key, evidence) {
            return Verdict::Keep;
        }
        let name = relative.rsplit('/').next().unwrap_or(relative);
        let kind = match () {
            () if name.starts_with("deletion_vector_") && name.ends_with(".bin") => Kind::DeletionVector,
            () if !name.ends_with(".parquet") => {
                return if checksummed.is_some() { Verdict::Keep } else { Verdict::Foreign };
            }
            () if relative.starts_with("_change_data/") => Kind::ChangeData,
            () => Kind::Orphan,
        };
        match () {
            () if file.modified > self.untracked_cutoff => Verdict::Keep,
            () if !evidence.reaches_cutoff => Verdict::Unproven,
            () => Verdict::Untracked(if checksummed.is_some() { Kind::Orphan } else { kind }),
        }
    }
}
