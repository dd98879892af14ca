//! The files of `_delta_log`, sorted into commits and checkpoints by their names.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use dredger_base::{Error, MIB, Result};
use dredger_store::{Listing, Meta, file_name};
use dredger_table::{CONVERSION_LOG, Table};
use serde_json::Value;

use super::paths::{LOG_FOLDER, log_key};

const VERSION_DIGITS: usize = 20;

pub fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

/// A log file's version, and the rest of its name.
pub fn split_version(name: &str) -> Option<(u64, &str)> {
    let (digits, rest) = name.split_at_checked(VERSION_DIGITS)?;
    let version = digits
        .parse::<i64>()
        .ok()
        .filter(|_| digits.bytes().all(|digit| digit.is_ascii_digit()))?;
    Some((version.unsigned_abs(), rest))
}

pub fn commit_version(key: &str) -> Option<u64> {
    split_version(file_name(key))
        .filter(|(_, rest)| *rest == ".json")
        .map(|(version, _)| version)
}

/// The prefix of the table whose commit `key` is, if it is one.
pub fn table_of_commit(key: &str) -> Option<&str> {
    commit_version(key)?;
    let table = key.strip_suffix(file_name(key))?.strip_suffix(LOG_FOLDER)?;
    (table.is_empty() || table.ends_with('/')).then_some(table)
}

/// The log's files from some version on.
#[derive(Debug, Default)]
pub struct LogListing {
    pub commits: BTreeMap<u64, Meta>,
    /// The files of one complete checkpoint for each version that has one.
    pub checkpoints: BTreeMap<u64, Vec<Meta>>,
    /// Every versioned file that is not a commit: all checkpoint files, checksums and compacted logs.
    pub others: Vec<Meta>,
    pub has_conversion_log: bool,
}

impl LogListing {
    /// The log from `version` on.
    pub async fn from_version(table: &Table, version: u64) -> Result<Self> {
        let after = (version > 0).then(|| log_key(table, &format!("{version:020}")));
        let files = table
            .store()
            .files(Listing::children(log_key(table, "")).after(after))
            .await?;
        let mut listing = Self::default();
        let mut parts: BTreeMap<(u64, usize), BTreeMap<usize, Meta>> = BTreeMap::new();
        for file in files {
            listing.has_conversion_log |= file_name(&file.key) == CONVERSION_LOG;
            let Some((version, rest)) = split_version(file_name(&file.key)) else {
                continue;
            };
            if rest == ".json" {
                listing.commits.insert(version, file);
                continue;
            }
            if let Some((part, count)) = checkpoint_part(rest).filter(|_| file.size > 0) {
                parts
                    .entry((version, count))
                    .or_default()
                    .insert(part, file.clone());
            }
            listing.others.push(file);
        }
        for ((version, count), found) in parts {
            if found.len() == count {
                listing
                    .checkpoints
                    .entry(version)
                    .or_insert_with(|| found.into_values().collect());
            }
        }
        Ok(listing)
    }

    /// The log from its latest checkpoint on. `_last_checkpoint` is only a hint.
    pub async fn recent(table: &Table) -> Result<Self> {
        if let Some(version) = read_hint(table).await? {
            let listing = Self::from_version(table, version).await?;
            if !listing.checkpoints.is_empty() {
                return Ok(listing);
            }
        }
        Self::from_version(table, 0).await
    }

    pub fn has_checkpoint(&self, version: u64) -> bool {
        self.checkpoints.contains_key(&version)
    }

    pub fn latest_version(&self) -> Result<u64> {
        let latest_commit = self.commits.keys().next_back();
        let latest = latest_commit.max(self.checkpoints.keys().next_back());
        latest.copied().ok_or_else(|| {
            Error::not_a_table("it is not a Delta table: _delta_log has no commits")
                .with_remedy("check the path")
        })
    }

    /// Whether the file that `version` was read from is still there, unchanged.
    pub fn holds(&self, version: u64, etag: &str) -> bool {
        let parts = self.checkpoints.get(&version).into_iter().flatten();
        let mut files = self.commits.get(&version).into_iter().chain(parts);
        files.any(|file| file.etag == etag)
    }

    /// The first of `versions` that has no commit.
    pub fn first_gap(&self, mut versions: RangeInclusive<u64>) -> Option<u64> {
        versions.find(|version| !self.commits.contains_key(version))
    }

    pub fn require(&self, versions: RangeInclusive<u64>) -> Result<Vec<Meta>> {
        match self.first_gap(versions.clone()) {
            Some(gap) => Err(Error::damaged(format!(
                "the log has a gap: {} is missing",
                commit_name(gap)
            ))
            .with_remedy("restore it")),
            None => Ok(versions
                .filter_map(|version| self.commits.get(&version).cloned())
                .collect()),
        }
    }

    /// Whether a commit is missing after the latest checkpoint. A listing taken during writes can look so.
    pub fn has_gap(&self) -> bool {
        let latest_checkpoint = self.checkpoints.keys().next_back();
        let first = latest_checkpoint.or(self.commits.keys().next());
        first
            .zip(self.commits.keys().next_back())
            .is_some_and(|(first, last)| self.first_gap(first + 1..=*last).is_some())
    }
}

/// Which part of how many a checkpoint file is. Classic and UUID-named checkpoints have one.
pub fn checkpoint_part(after_version: &str) -> Option<(usize, usize)> {
    match after_version
        .strip_prefix(".checkpoint.")?
        .split('.')
        .collect::<Vec<_>>()[..]
    {
        ["parquet"] => Some((1, 1)),
        [id, "parquet" | "json"] if uuid::Uuid::try_parse(id).is_ok() => Some((1, 1)),
        [part, count, "parquet"] => {
            Some((part.parse().ok()?, count.parse().ok()?)).filter(|(n, of)| (1..=*of).contains(n))
        }
        _ => None,
    }
}

pub const LAST_CHECKPOINT: &str = "_last_checkpoint";

/// The version that the hint names, if it exists and can be read.
pub async fn read_hint(table: &Table) -> Result<Option<u64>> {
    let object = match table
        .store()
        .get(&log_key(table, LAST_CHECKPOINT), 16 * MIB)
        .await
    {
        Err(error) if error.is_permanent() => None,
        other => other?,
    };
    let hint = object.and_then(|object| serde_json::from_slice::<Value>(&object.bytes).ok());
    Ok(hint.and_then(|hint| hint["version"].as_u64()))
}
