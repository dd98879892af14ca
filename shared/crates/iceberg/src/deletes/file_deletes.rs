//! A data file with its delete files, and whether all readers agree on those.

use std::sync::Arc;

use dredger_base::{Error, Result};
use dredger_parquet::{Input, RemoteFile};

use crate::manifests::{DeleteFile, DeleteIndex, Target};
use crate::metadata::Literal;
use crate::version::Version;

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
            let ids = record.equality_ids.iter().flatten();
            let mut keys = ids.filter_map(|id| metadata.leaf(*id));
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
    pub(crate) fn as_input(&self, version: &Version) -> Result<Input> {
        let key = version.paths.key(&self.record.path)?;
        Ok(Input::new(
            0,
            RemoteFile::new(version.table.root.store.clone(), key, self.record.size),
        ))
    }
}

pub fn ambiguous_path(delete: &DeleteFile) -> Error {
    let path = &delete.record.path;
    let cause = format!(
        "{path} names it under another scheme, host or partition, or outside its own bounds, so readers disagree on its rows"
    );
    Error::refused(cause).with_remedy("rewrite it with the engine that wrote it")
}
