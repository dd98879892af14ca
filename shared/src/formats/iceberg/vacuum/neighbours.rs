//! Looks for signs that the table's folder is shared, so that files which look unneeded may be another's.
//!
//! The signs are metadata files that the table's own log of them does not have. Most of those are harmless: they have
//! dropped out of the log, or their commit failed.

use std::collections::HashSet;
use std::io::Read;

use flate2::read::GzDecoder;
use futures::{StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::formats::iceberg::catalogs::read_metadata_file;
use crate::formats::iceberg::format::{METADATA_FOLDER, is_metadata_file};
use crate::formats::iceberg::metadata::Metadata;
use crate::formats::iceberg::version::{Version, file_number};
use crate::host::{DAY, age};
use crate::limits::KIB;
use crate::storage::{Listing, Meta};

const FILES_AT_ONCE: usize = 16;
/// Writers put the table's id near the start.
const START_BYTES: u64 = 4 * KIB;

/// The metadata files in the table's folder. List them before loading the version to judge them by, or a writer's new
/// commits would look like another catalog's.
pub async fn metadata_files(version: &Version) -> Result<Vec<Meta>> {
    let table = &version.table;
    let mut pages = table
        .store()
        .list(Listing::children(table.root.key(METADATA_FOLDER)));
    let mut files = Vec::new();
    while let Some(page) = pages.try_next().await? {
        files.extend(
            page.objects
                .into_iter()
                .filter(|file| is_metadata_file(&file.key)),
        );
    }
    Ok(files)
}

/// Judges the metadata files beside one version.
pub struct Neighbours<'a> {
    version: &'a Version,
    /// The keys of its own file and of those in its log.
    own: HashSet<String>,
    /// When the oldest of those was written, in milliseconds.
    log_start: i64,
}

impl<'a> Neighbours<'a> {
    pub fn of(version: &'a Version) -> Self {
        let log = &version.metadata.metadata_log;
        let paths = log
            .iter()
            .map(|it| &it.metadata_file)
            .chain([&version.pointer.metadata_path]);
        Self {
            version,
            own: paths
                .filter_map(|path| version.paths.locate(path))
                .collect(),
            log_start: log
                .first()
                .map_or(version.metadata.last_updated_ms, |first| first.timestamp_ms),
        }
    }

    /// Fails if another catalog has this same table, and has gone on with it. Otherwise returns any reason to keep
    /// untracked files. Only a vacuum that `wants_orphans` needs that, and so reads the old files too.
    pub async fn judge(&self, mut files: Vec<Meta>, wants_orphans: bool) -> Result<Option<String>> {
        files.retain(|file| !self.own.contains(&file.key) && (wants_orphans || !self.is_old(file)));
        let mut doubts = stream::iter(files)
            .map(|file| self.judge_file(file))
            .buffered(FILES_AT_ONCE);
        let mut first_doubt = None;
        while let Some(doubt) = doubts.try_next().await? {
            first_doubt = first_doubt.or(doubt);
        }
        Ok(first_doubt)
    }

    fn is_old(&self, file: &Meta) -> bool {
        let is_numbered_higher =
            file_number(&file.key) > file_number(&self.version.pointer.metadata_path);
        file.modified.timestamp_millis() < self.log_start && !is_numbered_higher
    }

    async fn judge_file(&self, file: Meta) -> Result<Option<String>> {
        // A streaming table has thousands of these, each of megabytes.
        if self.is_old(&file) && self.begins_with_our_id(&file.key).await? {
            return Ok(None);
        }
        let table = &self.version.table;
        let name = table.relative(&file.key);
        let other = match read_metadata_file(table, &file.key, None).await {
            Ok(Some((other, _))) => other,
            Ok(None) => return Ok(None),
            Err(error) if error.is_permanent() => {
                return Ok(Some(format!(
                    "{name} cannot be read, and may be another table's"
                )));
            }
            Err(error) => return Err(error),
        };
        if other.table_uuid != self.version.metadata.table_uuid {
            return Ok(Some(format!(
                "{name} is of another table in the same folder"
            )));
        }
        if self.has_gone_on_without_us(&other, &file) {
            let cause = format!(
                "{name} carries the table on beyond what this catalog knows, so another may have it"
            );
            let remedy = "name the table in the catalog that its writers use; if no catalog has that file, delete it";
            return Err(Error::refused(cause).with_remedy(remedy));
        }
        Ok(None)
    }

    /// A commit that failed follows one of our files, which another then followed instead.
    fn has_gone_on_without_us(&self, other: &Metadata, file: &Meta) -> bool {
        let Some(parent) = other.metadata_log.last() else {
            return false;
        };
        let paths = &self.version.paths;
        let parent_key = paths.locate(&parent.metadata_file);
        if parent_key == paths.locate(&self.version.pointer.metadata_path) {
            return age(file.modified, self.version.table.host.now()) > DAY;
        }
        parent.timestamp_ms > self.log_start
            && parent_key.is_none_or(|key| !self.own.contains(&key))
    }

    async fn begins_with_our_id(&self, key: &str) -> Result<bool> {
        let Some(uuid) = &self.version.metadata.table_uuid else {
            return Ok(false);
        };
        let Some(start) = self
            .version
            .table
            .store()
            .get_range(key, 0..START_BYTES)
            .await?
        else {
            return Ok(false);
        };
        // This fails if the file is not compressed, and else where it was cut off.
        let mut unpacked = Vec::new();
        let _ = GzDecoder::new(&start.bytes[..])
            .take(START_BYTES)
            .read_to_end(&mut unpacked);
        let text = String::from_utf8_lossy(if unpacked.is_empty() {
            &start.bytes
        } else {
            &unpacked
        });
        let value = text
            .split_once("\"table-uuid\"")
            .and_then(|(_, rest)| rest.split('"').nth(1));
        Ok(value == Some(uuid))
    }
}
