//! Brings manifests up to date with the log.
//!
//! Other writers do the same after their commits, and an older list must never replace a newer.
//! So a round reads the manifests first and the log second, and replaces only what it has read.
//! If a manifest or the log has changed meanwhile, another round follows.

use std::collections::{BTreeMap, BTreeSet};

use dredger_base::{Error, Failure, Result};
use dredger_store::{Meta, Put, PutMode, StoreId};
use dredger_table::{Partition, Table};
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_128;

use super::names::{FOLDER, checksum_key, manifest_key, usual_key};
use super::read::{MANIFESTS_AT_ONCE, list_manifests, read_manifests};
use crate::log::{Add, Location, locate};
use crate::schema::MANIFESTS_PROPERTY;
use crate::snapshot::{DeltaSnapshot, partition_of};

const MAX_ROUNDS: usize = 5;
/// The lines of about this many files are held at once.
const FILES_PER_STEP: u64 = 200_000;

/// Stands for a set of files, in whatever order and under whatever scheme they are named.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Contents {
    files: u64,
    sum_of_hashes: u128,
}

impl Contents {
    fn add(&mut self, location: &Location) {
        let (Location::Key(name) | Location::Elsewhere(name)) = location;
        self.files += 1;
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(xxh3_128(name.as_bytes()));
    }
}

/// One manifest, as it is and as it should be.
#[derive(Default)]
struct Comparison {
    /// Where it is, since its readers know it there. `None` if it is absent.
    key: Option<String>,
    /// `None` if it is absent.
    etag: Option<String>,
    /// `None` if it is absent or unreadable.
    found: Option<Contents>,
    /// `None` if it should be absent.
    wanted: Option<Contents>,
}

impl Comparison {
    fn is_stale(&self) -> bool {
        self.found != self.wanted || self.etag.is_some() != self.wanted.is_some()
    }
}

struct Refresh<'a> {
    table: &'a Table,
    snapshot: DeltaSnapshot,
    /// The keys of the manifests to look at. `None` for all.
    scope: Option<BTreeSet<String>>,
    /// What comes before a key in a line, once a manifest has shown it.
    line_start: Option<String>,
}

/// Does nothing unless the table asks for manifests.
pub async fn refresh_manifests(
    table: &Table,
    snapshot: &DeltaSnapshot,
    partitions: Option<&[Partition]>,
) -> Result<()> {
    let metadata = &snapshot.state.metadata;
    if !metadata.configuration.is_on(MANIFESTS_PROPERTY) {
        return Ok(());
    }
    let key_of = |partition| manifest_key(table, &metadata.partition_columns, partition);
    let mut refresh = Refresh {
        table,
        snapshot: snapshot.clone(),
        scope: partitions.map(|partitions| partitions.iter().map(key_of).collect()),
        line_start: None,
    };
    refresh.run().await.map_err(|error| error.about(FOLDER))
}

impl Refresh<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut last_round = Put::Lost;
        for _ in 0..MAX_ROUNDS {
            let mut manifests = self.read_found().await?;
            self.snapshot.update(self.table, |_, _| {}).await?;
            self.add_wanted(&mut manifests).await?;
            manifests.retain(|_, manifest| manifest.is_stale());
            if manifests.is_empty() {
                return Ok(());
            }
            last_round = self.rewrite(manifests).await?;
            let latest = self.snapshot.confirm(self.table).await?.latest_version()?;
            if last_round == Put::Written && latest == self.snapshot.version {
                return Ok(());
            }
        }
        match last_round {
            // The commits that keep coming are their own writers' to list.
            Put::Written => Ok(()),
            Put::Lost => Err(Error::transient(
                "other writers kept changing a manifest, or hold a lease on it",
            )),
        }
    }

    fn covers(&self, key: &str) -> bool {
        self.scope.as_ref().is_none_or(|keys| keys.contains(key))
    }

    async fn read_found(&mut self) -> Result<BTreeMap<String, Comparison>> {
        let mut files = list_manifests(self.table).await?;
        if files.is_empty() {
            // As in Spark, a table without any gets them all.
            self.scope = None;
        }
        // One is read in any case, to learn how they spell a URL.
        let sample = files
            .iter()
            .find(|file| file.size > 0)
            .map(|it| it.key.clone());
        files.retain(|file: &Meta| {
            self.covers(&usual_key(self.table, &file.key)) || Some(&file.key) == sample.as_ref()
        });

        let mut found = BTreeMap::new();
        let mut manifests = read_manifests(self.table, files);
        while let Some(manifest) = manifests.try_next().await? {
            let lines = manifest.lines(self.table).ok();
            let comparison = Comparison {
                found: lines.map(|lines| self.take_in(&lines)),
                key: Some(manifest.key.clone()),
                etag: Some(manifest.etag),
                wanted: None,
            };
            let key = usual_key(self.table, &manifest.key);
            if !self.covers(&key) {
                continue;
            }
            if let Some(Comparison {
                key: Some(twin), ..
            }) = found.insert(key, comparison)
            {
                return Err(Error::refused(format!(
                    "{} and {} are of one partition",
                    self.table.relative(&twin),
                    self.table.relative(&manifest.key)
                ))
                .with_remedy("delete the one that no reader uses"));
            }
        }
        Ok(found)
    }

    fn take_in(&mut self, lines: &[(&str, Location)]) -> Contents {
        let mut contents = Contents::default();
        for (line, location) in lines {
            contents.add(location);
            if let (None, Location::Key(key)) = (&self.line_start, location) {
                self.line_start = line.strip_suffix(key).map(String::from);
            }
        }
        contents
    }

    /// Shows `visit` each live file, with the key of its manifest.
    async fn scan(&self, mut visit: impl FnMut(String, Add) -> Result<()>) -> Result<()> {
        let columns = &self.snapshot.state.metadata.partition_columns;
        let with_key = |add: Add| {
            let partition = partition_of(&add.partition_values, columns);
            let key = manifest_key(self.table, columns, &partition);
            if self.covers(&key) {
                visit(key, add)
            } else {
                Ok(())
            }
        };
        self.snapshot.for_each_file(self.table, with_key).await
    }

    async fn add_wanted(&self, manifests: &mut BTreeMap<String, Comparison>) -> Result<()> {
        if self.snapshot.state.metadata.partition_columns.is_empty() {
            // An empty table without partitions keeps an empty manifest.
            let key = manifest_key(self.table, &[], &Partition::new());
            manifests.entry(key).or_default().wanted = Some(Contents::default());
        }
        let add_file = |key: String, add: Add| {
            if add.deletion_vector.is_some() {
                return Err(
                    Error::refused("a manifest cannot show a file's deleted rows")
                        .with_remedy("purge them with dredger compact --all")
                        .about(&add.path),
                );
            }
            let wanted = &mut manifests.entry(key).or_default().wanted;
            wanted
                .get_or_insert_default()
                .add(&locate(self.table, &add.path)?);
            Ok(())
        };
        self.scan(add_file).await
    }

    /// Returns [`Put::Lost`] if any of them had changed since it was read.
    async fn rewrite(&self, mut stale: BTreeMap<String, Comparison>) -> Result<Put> {
        let mut outcome = Put::Written;
        while !stale.is_empty() {
            let mut step = BTreeMap::new();
            let mut files = 0;
            while files < FILES_PER_STEP
                && let Some((key, manifest)) = stale.pop_first()
            {
                files += manifest.wanted.unwrap_or_default().files;
                step.insert(key, (manifest, String::new()));
            }
            let add_line = |key: String, add: Add| {
                if let Some((_, text)) = step.get_mut(&key) {
                    text.push_str(&self.line_of(&add)?);
                }
                Ok(())
            };
            self.scan(add_line).await?;
            let writes: Vec<_> = step
                .into_iter()
                .map(|(key, (manifest, text))| self.write(key, manifest, text))
                .collect();
            let results = stream::iter(writes).buffered(MANIFESTS_AT_ONCE);
            if results
                .try_collect::<Vec<Put>>()
                .await?
                .contains(&Put::Lost)
            {
                outcome = Put::Lost;
            }
        }
        Ok(outcome)
    }

    fn line_of(&self, add: &Add) -> Result<String> {
        let store = self.table.store();
        let url = match (locate(self.table, &add.path)?, &self.line_start) {
            (Location::Elsewhere(url), _) => url,
            (Location::Key(key), Some(start)) => format!("{start}{key}"),
            (Location::Key(key), None) if *store.id() == StoreId::Local => format!("file:/{key}"),
            (Location::Key(key), None) => store.url(&key),
        };
        if url.contains(['\n', '\r']) {
            return Err(Error::refused(
                "a manifest cannot name a file with a line break in its path",
            )
            .with_remedy("rewrite it with the engine that wrote it")
            .about(&add.path));
        }
        Ok(url + "\n")
    }

    async fn write(&self, key: String, manifest: Comparison, text: String) -> Result<Put> {
        let store = self.table.store();
        let key = manifest.key.unwrap_or(key);
        if *store.id() == StoreId::Local {
            self.delete(checksum_key(&key)).await?;
        }
        if manifest.wanted.is_none() {
            self.delete(key).await?;
            return Ok(Put::Written);
        }
        let mode = manifest.etag.map_or(PutMode::Create, PutMode::Replace);
        store
            .write(&key, text.into(), mode, &self.snapshot.protection)
            .await
    }

    async fn delete(&self, key: String) -> Result<()> {
        match self.table.store().delete(&[key]).await?.pop() {
            Some(Failure { file, error, .. }) => {
                Err(Error::transient(format!("cannot delete {file}: {error}")))
            }
            None => Ok(()),
        }
    }
}
