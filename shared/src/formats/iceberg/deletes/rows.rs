//! Gathers the deleted rows of one data file from all its delete files.

use std::sync::Arc;

use async_trait::async_trait;
use roaring::RoaringTreemap;

use super::equality::{KEY_BYTES, KEYS_AT_ONCE, rows_with_deleted_keys};
use super::index::{DeleteFile, DeleteIndex, Target};
use super::positions::{ambiguous_path, listed_positions};
use super::vector::read_vector;
use crate::columnar::RemoteFile;
use crate::error::{Error, Result};
use crate::formats::iceberg::values::Literal;
use crate::formats::iceberg::version::Version;
use crate::limits::MIB;
use crate::rewrite::{DeletedRows, Input};

/// A data file, and the delete files of its snapshot.
pub struct FileDeletes {
    pub version: Arc<Version>,
    pub index: Arc<DeleteIndex>,
    pub target: Target,
    pub partition: Vec<Option<Literal>>,
    pub file: RemoteFile,
    pub rows: u64,
    pub has_equality_deletes: bool,
}

impl FileDeletes {
    /// Refuses the data file unless all readers agree on its deletes, and Dredger can read them.
    pub fn check(&self, deletes: &[Arc<DeleteFile>]) -> Result<()> {
        for delete in deletes {
            let record = &delete.record;
            if !record.is_parquet() && !record.is_deletion_vector() {
                let cause = format!(
                    "its delete file {} is {}, not Parquet",
                    record.path, record.format
                );
                return Err(
                    Error::refused(cause).with_remedy("rewrite it with the engine that wrote it")
                );
            }
            let metadata = &self.version.metadata;
            let mut keys = record
                .equality_ids
                .iter()
                .flatten()
                .filter_map(|id| metadata.leaf(*id));
            if keys.any(|leaf| leaf.path().len() > 1) {
                let cause = format!(
                    "{} deletes by a field of a struct, which some readers miss",
                    record.path
                );
                return Err(
                    Error::refused(cause).with_remedy("rewrite it with the engine that wrote it")
                );
            }
            let is_in_place = delete.is_global || delete.place == *self.target.place;
            if !is_in_place
                || delete
                    .only_for
                    .as_ref()
                    .is_some_and(|path| *path != self.target.path)
            {
                return Err(ambiguous_path(delete));
            }
        }
        if deletes
            .iter()
            .filter(|delete| delete.record.is_deletion_vector())
            .count()
            > 1
        {
            return Err(Error::damaged("it has several deletion vectors"));
        }
        Ok(())
    }
}

impl DeleteFile {
    pub(super) fn as_input(&self, version: &Version) -> Result<Input> {
        let key = version.paths.key(&self.record.path)?;
        Ok(Input::new(
            0,
            RemoteFile::new(version.table.root.store.clone(), key, self.record.size),
        ))
    }
}

#[async_trait]
impl DeletedRows for FileDeletes {
    fn bytes(&self) -> u64 {
        const MOST_READ_AT_ONCE: u64 = 32 * MIB;
        let bitmap = self.rows / 8;
        if !self.has_equality_deletes {
            return bitmap;
        }
        bitmap
            + self.rows.min(KEYS_AT_ONCE as u64) * KEY_BYTES
            + self.file.size.min(MOST_READ_AT_ONCE)
    }

    async fn load(&self) -> Result<RoaringTreemap> {
        let deletes = self.index.applying_to(&self.target);
        let (equality, by_position): (Vec<_>, Vec<_>) =
            deletes.into_iter().partition(|it| it.is_equality());
        let mut deleted = rows_with_deleted_keys(self, equality).await?;
        for delete in by_position {
            let positions = match delete.record.is_deletion_vector() {
                true => read_vector(&self.version, &delete.record).await,
                false => listed_positions(self, &delete).await,
            };
            deleted |= positions
                .map_err(|error| error.about(format!("its delete file {}", delete.record.path)))?;
        }
        Ok(deleted)
    }
}
