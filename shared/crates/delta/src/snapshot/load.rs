//! A table at one version. It holds no list of files: those are streamed from the log on demand.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use dredger_base::{Error, ErrorKind, MIB, Result, Time, age, budget};
use dredger_store::{Meta, Protection, Put, PutMode};
use dredger_table::{
    CONVERSION_LOG, RECENT_ROW_CHANGES, RowChange, Table, XTABLE_MARKS, xtable_mark_in,
};
use tokio::time::Instant;

use crate::log::{
    Action, Add, Author, CommitInfo, Detail, Entry, ForeignCommit, LogFile, LogListing, Metadata,
    Protocol, Replay, Txn, commit_version, log_key, read_checkpoint, read_commits, row_change,
};

/// Everything in the log but files.
#[derive(Clone, Debug, Default)]
pub struct TableState {
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub domains: BTreeMap<String, String>,
    pub transactions: BTreeMap<String, Txn>,
    /// What shows, outside the properties, that a converter writes this log.
    converters_mark: Option<&'static str>,
}

impl TableState {
    pub fn mark_of_a_mirror(&self) -> Option<&'static str> {
        xtable_mark_in(&self.metadata.configuration).or(self.converters_mark)
    }
    fn apply(&mut self, action: Action) {
        match action {
            Action::Protocol(protocol) => self.protocol = protocol,
            Action::Metadata(metadata) => self.metadata = metadata,
            Action::Txn(txn) => drop(self.transactions.insert(txn.app_id.clone(), txn)),
            Action::DomainMetadata(domain) if domain.removed => {
                drop(self.domains.remove(&domain.domain))
            }
            Action::DomainMetadata(domain) => {
                drop(self.domains.insert(domain.domain, domain.configuration))
            }
            _ => {}
        }
    }
}

/// One version of a Delta table: its state, and the log files that its data files are read from.
#[derive(Clone, Debug)]
pub struct DeltaSnapshot {
    pub version: u64,
    pub state: TableState,
    /// The file that this version was read from. If its ETag changes, the table's history has been replaced.
    pub head: Meta,
    pub head_info: CommitInfo,
    pub checkpoint_version: Option<u64>,
    /// The latest few, of the commits since the checkpoint.
    pub row_changes: Vec<RowChange>,
    /// Commits of ours that were young enough, when read, to be overwritten still.
    pub unsettled: Vec<Meta>,
    /// By version, for the commits since the checkpoint that have a `commitInfo`.
    pub authors: BTreeMap<u64, Author>,
    /// The latest commit of another writer, of those since the checkpoint.
    pub last_foreign: Option<ForeignCommit>,
    /// The same of a release of delta-rs that may use a lock.
    pub last_by_old_delta_rs: Option<ForeignCommit>,
    /// How the latest commit is encrypted, which is how we encrypt what we add to the log.
    pub protection: Protection,
    checkpoint: Vec<LogFile>,
    /// Those after the checkpoint, oldest first.
    pub commits: Vec<LogFile>,
    spare_bytes: u64,
}

pub fn history_changed() -> Error {
    Error::transient("its log was overwritten, or the table replaced, during the work")
        .with_remedy("try again")
}

impl DeltaSnapshot {
    pub async fn load(table: &Table) -> Result<Self> {
        let started = Instant::now();
        let mut listing = LogListing::recent(table).await?;
        if listing.has_gap() {
            listing = LogListing::recent(table).await?;
        }
        let listed_at = table.store_time_at(started).await?;
        let version = listing.latest_version().map_err(|error| {
            if table.root.prefix.contains("%20") {
                return error.with_remedy("write a space as a space, not as %20");
            }
            error
        })?;
        Self::at(table, &listing, version, listed_at).await
    }

    /// Updates an earlier snapshot, reading only the new commits, unless a fresh load is needed or cheaper.
    pub async fn refresh(table: &Table, earlier: Option<Self>) -> Result<Self> {
        if let Some(mut snapshot) =
            earlier.filter(|earlier| earlier.unsettled.is_empty() && earlier.spare_bytes > MIB)
        {
            let started = Instant::now();
            let listing = LogListing::from_version(table, snapshot.version).await?;
            let listed_at = table.store_time_at(started).await?;
            let has_new_checkpoint =
                listing.checkpoints.keys().next_back() > snapshot.checkpoint_version.as_ref();
            if snapshot.confirm_in(&listing).is_ok() && !has_new_checkpoint {
                snapshot
                    .advance(table, &listing, listed_at, |_, _| {})
                    .await?;
                return Ok(snapshot);
            }
        }
        Self::load(table).await
    }

    /// `listed_at` is when the listing began. It must be by the store's clock if the snapshot is to settle.
    pub async fn at(
        table: &Table,
        listing: &LogListing,
        version: u64,
        listed_at: Time,
    ) -> Result<Self> {
        let (checkpoint_version, parts) = listing.checkpoints.range(..=version).next_back().unzip();
        let commits =
            listing.require(checkpoint_version.map_or(0, |version| version + 1)..=version)?;
        let head = listing
            .commits
            .get(&version)
            .or(parts.and_then(|parts| parts.first()));
        let mut spare_bytes = budget::KEPT_METADATA_BYTES;
        let mut snapshot = Self {
            version,
            state: TableState {
                converters_mark: listing.has_conversion_log.then_some(CONVERSION_LOG),
                ..TableState::default()
            },
            head: head.ok_or_else(history_changed)?.clone(),
            head_info: CommitInfo::default(),
            checkpoint_version: checkpoint_version.copied(),
            row_changes: Vec::new(),
            unsettled: Vec::new(),
            authors: BTreeMap::new(),
            last_foreign: None,
            last_by_old_delta_rs: None,
            protection: Protection::default(),
            checkpoint: parts
                .into_iter()
                .flatten()
                .map(|part| LogFile::keeping(part.clone(), &mut spare_bytes))
                .collect(),
            commits: Vec::new(),
            spare_bytes,
        };
        let state = &mut snapshot.state;
        let apply = |action| {
            state.apply(action);
            Ok(())
        };
        read_checkpoint(table, &snapshot.checkpoint, &Detail::State, apply).await?;
        if let Some(own_commit) =
            checkpoint_version.and_then(|version| listing.commits.get(version))
        {
            // The checkpoint has its actions, but not its commitInfo.
            let note = |file: &LogFile, action| {
                if let Action::CommitInfo(info) = action {
                    snapshot.note(file, info, listed_at);
                }
                Ok(())
            };
            read_commits(table, &[own_commit.clone().into()], note).await?;
        }
        snapshot
            .append(table, commits, listed_at, |_, _| {})
            .await?;
        if snapshot.state.protocol.min_reader_version == 0 || snapshot.state.metadata.id.is_empty()
        {
            return Err(
                Error::damaged("its log has no protocol or no metaData action")
                    .with_remedy("repair or restore the log"),
            );
        }
        Ok(snapshot)
    }

    /// It knows nothing of the commits before its checkpoint.
    pub fn is_ours(&self, version: u64) -> bool {
        matches!(self.authors.get(&version), Some(Author::Dredger(_)))
    }

    pub fn confirm_in(&self, listing: &LogListing) -> Result<()> {
        if listing.holds(self.version, &self.head.etag) {
            Ok(())
        } else {
            Err(history_changed())
        }
    }

    /// Lists the log from this version on, and fails if it is no longer the log that was read.
    pub async fn confirm(&self, table: &Table) -> Result<LogListing> {
        let listing = LogListing::from_version(table, self.version).await?;
        self.confirm_in(&listing).map(|()| listing)
    }

    /// Moves to the latest version, showing `observe` each new action.
    pub async fn update(
        &mut self,
        table: &Table,
        observe: impl FnMut(&Meta, &Action),
    ) -> Result<()> {
        let started = Instant::now();
        let listing = self.confirm(table).await?;
        let listed_at = table.store_time_at(started).await?;
        self.advance(table, &listing, listed_at, observe).await
    }

    async fn advance(
        &mut self,
        table: &Table,
        listing: &LogListing,
        listed_at: Time,
        observe: impl FnMut(&Meta, &Action),
    ) -> Result<()> {
        let versions = self.version + 1..=listing.latest_version()?;
        let commits = listing
            .require(versions.clone())
            .map_err(Error::wrap(ErrorKind::Transient))?;
        // A failure halfway must not leave a snapshot that is part old and part new.
        let mut next = self.clone();
        next.append(table, commits, listed_at, observe).await?;
        *self = Self {
            version: self.version.max(*versions.end()),
            ..next
        };
        Ok(())
    }

    async fn append(
        &mut self,
        table: &Table,
        commits: Vec<Meta>,
        listed_at: Time,
        mut observe: impl FnMut(&Meta, &Action),
    ) -> Result<()> {
        if let Some(head) = commits.last() {
            self.head = head.clone();
            self.head_info = CommitInfo::default();
        }
        let commits: Vec<_> = commits
            .into_iter()
            .map(|commit| LogFile::keeping(commit, &mut self.spare_bytes))
            .collect();
        let mut apply = |file: &LogFile, action| {
            observe(&file.meta, &action);
            match action {
                Action::CommitInfo(info) => self.note(file, info, listed_at),
                other => self.state.apply(other),
            }
            Ok(())
        };
        // The latest is read from the log itself, since a digest does not show its protection.
        let undigested = if table.cache.is_some() {
            commits.len().saturating_sub(1)
        } else {
            0
        };
        read_commits(table, &commits[..undigested], &mut apply).await?;
        read_commits(table, &commits[undigested..], apply).await?;
        if let Some(protection) = commits.last().and_then(LogFile::protection) {
            self.protection = protection.clone();
        }
        self.commits.extend(commits);
        Ok(())
    }

    fn note(&mut self, file: &LogFile, info: CommitInfo, listed_at: Time) {
        let commit = &file.meta;
        self.authors
            .extend(commit_version(&commit.key).map(|version| (version, Author::of(file, &info))));
        let tagged = XTABLE_MARKS
            .into_iter()
            .find(|mark| info.0["tags"].get(mark).is_some());
        self.state.converters_mark = self.state.converters_mark.or(tagged);
        if let Some(foreign) = ForeignCommit::of(commit, &info).filter(|_| !info.is_ours()) {
            if foreign.is_by_old_delta_rs {
                self.last_by_old_delta_rs = Some(foreign.clone());
            }
            self.last_foreign = Some(foreign);
        }
        let change = row_change(commit, &info, &self.state.metadata.partition_columns);
        self.row_changes.extend(change);
        if self.row_changes.len() > RECENT_ROW_CHANGES {
            self.row_changes.remove(0);
        }
        if info.is_ours() && time_to_settle(commit, listed_at, budget::SETTLING_TIME).is_some() {
            self.unsettled.push(commit.clone());
        }
        if commit.key == self.head.key {
            self.head_info = info;
            self.protection = file.protection().cloned().unwrap_or_default();
        }
    }

    /// Shows `visit` the latest action on each file, newest commit first. A file that one commit both adds and removes
    /// is shown as both live and removed, because readers disagree on which it is.
    pub async fn scan(
        &self,
        table: &Table,
        detail: Detail,
        mut visit: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut replay = Replay::default();
        let newest_first: Vec<LogFile> = self.commits.iter().rev().cloned().collect();
        read_commits(table, &newest_first, |file, action| {
            replay.take(&file.meta, action, &mut visit)
        })
        .await?;
        replay.end_commit(&mut visit)?;
        let rest = |action| {
            let entry = match action {
                Action::Add(add) => Entry::Live(add),
                Action::Remove(remove) => Entry::Removed(remove),
                _ => return Ok(()),
            };
            if replay.has_seen(&entry) {
                Ok(())
            } else {
                visit(entry)
            }
        };
        read_checkpoint(table, &self.checkpoint, &detail, rest).await
    }

    /// Writes a file of the log that is no commit, encrypted as the latest commit is.
    pub async fn overwrite(&self, table: &Table, name: &str, bytes: Bytes) -> Result<Put> {
        let (key, mode) = (log_key(table, name), PutMode::Overwrite);
        let store = table.store();
        store.write(&key, bytes, mode, &self.protection).await
    }

    /// Files' row counts matter only beside deletion vectors.
    pub fn row_detail(&self) -> Option<Detail> {
        let mut features = self.state.protocol.writer_features.iter().flatten();
        let has_vectors = features.any(|name| name == "deletionVectors");
        has_vectors.then_some(Detail::FilesWithRows)
    }

    /// Shows `visit` every live file.
    pub async fn for_each_file(
        &self,
        table: &Table,
        mut visit: impl FnMut(Add) -> Result<()>,
    ) -> Result<()> {
        let live = |entry| match entry {
            Entry::Live(add) => visit(add),
            Entry::Removed(_) => Ok(()),
        };
        self.scan(table, self.row_detail().unwrap_or(Detail::Files), live)
            .await
    }
}

/// Spark's single-driver log store checks for a version and then writes it, so it can overwrite a commit of ours
/// just after it lands. That loses nothing unless we have built on it.
///
/// The store dated the commit, so `now` must be by the store's clock.
pub fn time_to_settle(commit: &Meta, now: Time, settling_time: Duration) -> Option<Duration> {
    settling_time
        .checked_sub(age(commit.modified, now))
        .filter(|left| !left.is_zero())
}

/// delta-rs's DynamoDB lock remembers the last version that it wrote for a day, and writes the next over ours.
pub const OVERWRITABLE_FOR: Duration = Duration::from_secs(2 * 86_400);
