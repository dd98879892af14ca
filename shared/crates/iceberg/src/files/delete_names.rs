//! Which data files the position delete files really name. What their manifests say of that is a hint, which some
//! readers follow and others do not.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use dredger_base::{Error, Result};
use dredger_table::FileIdentity;
use futures::{StreamExt, TryStreamExt, stream};

use super::data_file::identity_of;
use crate::deletes::{ambiguous_path, named_paths};
use crate::manifests::{DeleteFile, DeleteId, DeleteIndex, Target};
use crate::version::Version;

const FILES_AT_ONCE: usize = 8;

impl DeleteIndex {
    /// The files of positions that are worth reading before `targets` are rewritten: those of the same partitions, and
    /// those of others whose bounds do not rule the targets out.
    pub fn that_may_name(&self, targets: &[&Target]) -> Vec<Arc<DeleteFile>> {
        let of_positions = self.files().filter(|it| it.lists_positions());
        let mut files: Vec<_> = of_positions.cloned().collect();
        if files.is_empty() {
            return files;
        }
        let places: HashSet<_> = targets.iter().map(|it| &*it.place).collect();
        let paths: BTreeSet<&String> = targets.iter().map(|it| &it.path).collect();
        files.retain(|file| match (&file.only_for, &file.path_bounds) {
            _ if places.contains(&file.place) => true,
            (Some(path), _) => paths.contains(path),
            (None, Some((lower, upper))) => {
                paths.range::<&String, _>(lower..=upper).next().is_some()
            }
            (None, None) => true,
        });
        files.sort_by_key(|file| file.id);
        files
    }

    /// Reads those of `files` that have not been read. One that never can be is passed over, and so is never dropped.
    pub async fn read_names(
        &self,
        version: &Version,
        mut files: Vec<Arc<DeleteFile>>,
    ) -> Result<()> {
        files.retain(|file| file.names.get().is_none());
        let read = |file: Arc<DeleteFile>| async move {
            let paths = match named_paths(version, self, &file).await {
                Err(error) if error.is_permanent() => return Ok::<_, Error>(()),
                other => other.map_err(|error| error.about(&file.record.path))?,
            };
            file.is_misdescribed.store(
                paths.iter().any(|path| file.rules_out(path)),
                Ordering::Relaxed,
            );
            let mut named_by = self.named_by.lock();
            for name in file
                .names
                .get_or_init(|| paths.iter().map(|path| identity_of(path)).collect())
            {
                named_by.entry(*name).or_default().push(file.clone());
            }
            Ok(())
        };
        let readings = stream::iter(files).map(read).buffered(FILES_AT_ONCE);
        readings.try_collect().await
    }

    /// Of the files that have been read.
    pub fn naming(&self, data_file: FileIdentity) -> Vec<Arc<DeleteFile>> {
        let named_by = self.named_by.lock();
        named_by.get(&data_file).cloned().unwrap_or_default()
    }

    /// Refuses a data file that a delete file names without being among those `applying` to it.
    pub fn check_undisputed(&self, target: &Target, applying: &[Arc<DeleteFile>]) -> Result<()> {
        // Some readers apply such a file to what it names, but load it only for the sake of this one.
        if let Some(delete) = applying
            .iter()
            .find(|it| it.is_misdescribed.load(Ordering::Relaxed))
        {
            let cause = format!(
                "its delete file {} names other files than its manifest says, so readers disagree on their rows",
                delete.record.path
            );
            return Err(
                Error::refused(cause).with_remedy("rewrite it with the engine that wrote it")
            );
        }
        // Every reader takes a deletion vector alone.
        if applying.iter().any(|it| it.record.is_deletion_vector()) {
            return Ok(());
        }
        let mut naming = self.naming(identity_of(&target.path));
        naming.retain(|it| {
            it.sequence >= target.sequence && applying.iter().all(|other| other.id != it.id)
        });
        naming
            .first()
            .map_or(Ok(()), |delete| Err(ambiguous_path(delete)))
    }

    /// Takes out of `dropped` each file of positions that cannot be read, or that names a live data file of `base`
    /// other than the `rewritten` ones.
    pub async fn keep_those_in_use(
        &self,
        base: &Version,
        dropped: &mut BTreeSet<DeleteId>,
        rewritten: &HashSet<FileIdentity>,
    ) -> Result<()> {
        let of_positions = self.files().filter(|it| it.lists_positions());
        let to_drop = of_positions.filter(|it| dropped.contains(&it.id));
        let mut files: Vec<_> = to_drop.cloned().collect();
        files.sort_by_key(|file| file.id);
        self.read_names(base, files.clone()).await?;
        let mut names_others = false;
        for file in files {
            match file.names.get() {
                Some(names) => names_others |= names.iter().any(|name| !rewritten.contains(name)),
                None => drop(dropped.remove(&file.id)),
            }
        }
        if !names_others {
            return Ok(());
        }

        let mut entries = base.manifests.entries(base.data_manifests().await?);
        while let Some(batch) = entries.next().await? {
            let live = batch
                .iter()
                .filter(|(_, it)| it.is_live())
                .map(|(_, it)| identity_of(&it.file.path));
            for delete in live
                .filter(|it| !rewritten.contains(it))
                .flat_map(|it| self.naming(it))
            {
                dropped.remove(&delete.id);
            }
        }
        Ok(())
    }
}
