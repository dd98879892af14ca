//! What the log says of each file: needed by a retained version, or expired.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Doomed, Kind, progress};
use crate::error::{Error, Result};
use crate::host::Time;

use crate::log::actions::{Action, DeletionVector, Remove};
use crate::log::{Detail, Entry, History, Location, LogFile, Prepared, Snapshot, Table, normalize, read_commits};

fn hash(key: &str) -> u128 {
    xxh3_128(key.as_bytes())
}

/// The key with its escapes undone until none is left, which is equal however many times a writer encoded it.
fn fully_decoded(key: &str) -> String {
    let mut key = key.to_owned();
    for _ in 0..4 {
        key = percent_decode_str(&key).decode_utf8_lossy().into_owned();
    }
    key
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Keys are held as hashes, so that millions fit in memory.
pub struct Evidence {
    table: Table,
    cutoff: Time,
    needed: HashSet<u128>,
    /// Names of needed files that lie elsewhere, which may be this folder under another name.
    needed_names: HashSet<u128>,
    /// Names of needed files in a local table, where a link or a case-blind disk gives one folder two names.
    local_names: HashSet<u64>,
    /// Needed keys that hold escapes, fully decoded.
    decoded_keys: HashSet<u64>,
    expired: HashMap<u128, Kind>,
    /// The expired files themselves, for a vacuum that does not list.
    pub expired_files: Option<Vec<Doomed>>,
    /// Whether the log goes back far enough to show that an unmentioned file is not needed.
    pub reaches_cutoff: bool,
    pub oldest_readable: u64,
    /// Every file removed up to this version has expired.
    pub expired_through: Option<u64>,
    pub last_vacuumed: Option<u64>,
}

impl Evidence {
    /// Files that are untracked and older than `untracked_cutoff` expire without any evidence.
    pub async fn gather(
        table: &Table,
        prepared: &Prepared,
        cutoff: Time,
        untracked_cutoff: Time,
        lite: bool,
    ) -> Result<Self> {
        let (latest, history) =
            (&prepared.snapshot, History::load(table, &prepared.snapshot, &prepared.features).await?);
        let (commits, last_vacuumed) = (&history.listing.commits, progress::last_vacuumed(table, latest).await?);
        let at_cutoff = history.version_at(table, cutoff).await?;
        let base = at_cutoff.unwrap_or(0).max(history.oldest_loadable());
        history.listing.require(base + 1..=latest.version)?;
        let mut evidence = Self {
            table: table.clone(),
            cutoff,
            needed: HashSet::new(),
            needed_names: HashSet::new(),
            local_names: HashSet::new(),
            decoded_keys: HashSet::new(),
            expired: HashMap::new(),
            expired_files: lite.then(Vec::new),
            reaches_cutoff: at_cutoff == Some(base) || commits.contains_key(&0),
            oldest_readable: base.max(last_vacuumed.unwrap_or(0)),
            expired_through: at_cutoff,
            last_vacuumed,
        };

        // Needed: all that was live at the cutoff, and all that has been mentioned since.
        let base = match base == latest.version {
            true => latest.clone(),
            false => Snapshot::at(table, &history.listing, base, table.host.now()).await?,
        };
        let note = |entry| match entry {
            Entry::Live(add) => evidence.need(&add.path, add.deletion_vector.as_deref()),
            Entry::Removed(remove) => evidence.note_remove(&remove, cutoff, !lite),
        };
        base.scan(table, Detail::FilesAndTombstones, note).await?;
        if latest.checkpoint_version > Some(base.version) {
            // Readers go by the latest checkpoint, even if it rests on a commit that has since been overwritten.
            latest.for_each_file(table, |add| evidence.need(&add.path, add.deletion_vector.as_deref())).await?;
        }
        let after = |version: Option<u64>| version.map_or(0, |version| version + 1);
        let files = |from: u64, to: u64| {
            commits.range(from..to.max(from)).map(|(_, file)| file.clone().into()).collect::<Vec<LogFile>>()
        };
        read_commits(table, &files(after(at_cutoff), u64::MAX), |_, action| evidence.note_recent(&action)).await?;

        // Checkpoints shed tombstones, so some expired files are known only from the commits that removed them.
        let from = after(if lite {
            last_vacuumed
        } else {
            last_vacuumed.min(history.version_at(table, untracked_cutoff).await?)
        });
        if let Some(gap) = at_cutoff.filter(|_| lite).and_then(|last| history.listing.first_gap(from..=last)) {
            return Err(Error::refused(format!(
                "a lite vacuum needs commit {gap}, which is gone; run a full vacuum first"
            )));
        }
        let note = |file: &LogFile, action| match action {
            Action::Remove(remove) => evidence.note_remove(&remove, file.meta.modified, true),
            Action::Cdc(file) => evidence.expire(&file.path, file.size, Kind::ChangeData),
            _ => Ok(()),
        };
        read_commits(table, &files(from, after(at_cutoff)), note).await?;
        Ok(evidence)
    }

    /// Takes in an action that was committed after the cutoff.
    pub fn note_recent(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Add(add) => self.need(&add.path, add.deletion_vector.as_deref()),
            Action::Remove(remove) => self.need(&remove.path, remove.deletion_vector.as_deref()),
            Action::Cdc(file) => self.need(&file.path, None),
            _ => Ok(()),
        }
    }

    fn note_remove(&mut self, remove: &Remove, committed: Time, may_expire: bool) -> Result<()> {
        let vector = remove.deletion_vector.as_deref();
        if remove.deletion_timestamp.unwrap_or(committed.timestamp_millis()) > self.cutoff.timestamp_millis() {
            self.expired_through = None;
            return self.need(&remove.path, vector);
        } else if !may_expire {
            return Ok(());
        } else if let Some(vector) = vector
            && let Some(path) = vector.file_path()?
        {
            self.expire(&path, Some(vector.size_in_bytes.into()), Kind::DeletionVector)?;
        }
        self.expire(&remove.path, remove.size, Kind::Removed)
    }

    fn need(&mut self, path: &str, vector: Option<&DeletionVector>) -> Result<()> {
        let vector_path =
            vector.map(DeletionVector::file_path).transpose().map_err(|error| error.about(path))?.flatten();
        for path in [Some(path), vector_path.as_deref()].into_iter().flatten() {
            // Some writers forget to encode a path, so it is kept under that spelling too.
            if path.contains('%') {
                let undecoded = normalize(&self.table.root.key(path));
                self.needed.insert(hash(&undecoded));
                self.decoded_keys.insert(xxh3_64(fully_decoded(&undecoded).as_bytes()));
            }
            match self.table.locate(path)? {
                Location::Key(key) if normalize(&key).starts_with(&self.table.root.prefix) => {
                    if self.table.store().bucket().is_none() {
                        self.local_names.insert(xxh3_64(name_of(&key).as_bytes()));
                    }
                    self.needed.insert(hash(&normalize(&key)))
                }
                Location::Key(key) | Location::Elsewhere(key) => self.needed_names.insert(hash(name_of(&key))),
            };
        }
        Ok(())
    }

    fn expire(&mut self, path: &str, size: Option<u64>, kind: Kind) -> Result<()> {
        if let Location::Key(key) = self.table.locate(path)?
            && key.starts_with(&self.table.root.prefix)
            && key == normalize(&key)
            && self.expired.insert(hash(&key), kind).is_none()
            && let Some(files) = &mut self.expired_files
        {
            files.push(Doomed { key, size: size.unwrap_or(0), kind, is_tracked: true });
        }
        Ok(())
    }

    pub fn is_needed(&self, key: &str) -> bool {
        self.needed.contains(&hash(&normalize(key))) || self.needed_names.contains(&hash(name_of(key)))
    }

    /// Whether a file that the log does not mention could be a needed one, listed under its folder's other name or
    /// encoded once too often.
    pub fn may_be_needed(&self, key: &str) -> bool {
        self.local_names.contains(&xxh3_64(name_of(key).as_bytes()))
            || (key.contains('%') && self.decoded_keys.contains(&xxh3_64(fully_decoded(key).as_bytes())))
    }

    pub fn expired_kind(&self, key: &str) -> Option<Kind> {
        self.expired.get(&hash(key)).copied()
    }
}
