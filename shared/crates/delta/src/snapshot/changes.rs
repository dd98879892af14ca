//! Reads the commits after a cursor, so that lost, repeated and reordered events do not matter.

use dredger_base::{Result, SETTLING_TIME, Time, age};
use dredger_store::Meta;
use dredger_table::{
    Change, ChangeQuery, ChangeVisitor, ChangesRead, CommitSummary, Cursor, OwnCommits, Table,
};
use tokio::time::Instant;

use super::data_file::partition_of;
use super::features::CLUSTERING_DOMAIN;
use super::load::{OVERWRITABLE_FOR, time_to_settle};
use crate::log::{
    Action, Add, LogFile, LogListing, Remove, commit_version, is_our_commit, read_commits,
    row_change,
};

/// Further behind than this, a snapshot is cheaper than the commits.
const MAX_COMMITS_TO_READ: u64 = 1_000;

pub async fn read_changes(
    table: &Table,
    query: ChangeQuery<'_>,
    visit: ChangeVisitor<'_>,
) -> Result<ChangesRead> {
    let last_read = query.after.version;
    let started = Instant::now();
    let listed_at = table.host.now();
    let oldest_of_ours = query.own_commits.oldest();
    let oldest_of_interest = oldest_of_ours.unwrap_or(last_read).min(last_read);
    let listing = LogListing::from_version(table, oldest_of_interest).await?;
    let listed_at_by_store = table.store_time_at(started).await?;
    let overwritten = take_overwritten(table, query.own_commits, &listing).await?;
    if !overwritten.is_empty() || !listing.holds(last_read, &query.after.token) {
        return Ok(ChangesRead::NeedsSnapshot { overwritten });
    }
    let latest = listing.latest_version()?;
    let commits = match listing.require(last_read + 1..=latest) {
        Ok(commits) if latest - last_read <= MAX_COMMITS_TO_READ => commits,
        _ => return Ok(ChangesRead::NeedsSnapshot { overwritten }),
    };
    let files: Vec<LogFile> = commits.iter().cloned().map(LogFile::from).collect();
    let mut reader = ChangeReader {
        query,
        visit,
        listed_at,
        listed_at_by_store,
        unread: &commits,
        open: None,
        settles_at: None,
    };
    let take = |file: &LogFile, action| {
        reader.take(&file.meta, action);
        Ok(())
    };
    read_commits(table, &files, take).await?;
    reader.move_to(None);
    Ok(reader
        .settles_at
        .map_or(ChangesRead::All, ChangesRead::UntilUnsettled))
}

/// The commit whose actions are being read.
struct OpenCommit {
    summary: CommitSummary,
    has_removes: bool,
    /// Whether it adds a file without changing the table's data.
    rearranges: bool,
}

/// Turns actions into changes.
struct ChangeReader<'a, 'b, 'c> {
    query: ChangeQuery<'a>,
    visit: ChangeVisitor<'b>,
    /// By the local clock, which the caller waits by.
    listed_at: Time,
    /// The same moment by the store's clock, which dated the commits.
    listed_at_by_store: Time,
    /// The commits after the open one.
    unread: &'c [Meta],
    open: Option<OpenCommit>,
    /// Once this is set, nothing more is shown.
    settles_at: Option<Time>,
}

impl ChangeReader<'_, '_, '_> {
    /// Ends each commit before `target`, or all of them. A commit may have no action that we know.
    fn move_to(&mut self, target: Option<u64>) {
        while self.settles_at.is_none()
            && self
                .open
                .as_ref()
                .is_none_or(|open| Some(open.summary.cursor.version) != target)
        {
            self.end_commit();
            let Some(next) = self.unread.split_off_first() else {
                return;
            };
            let cursor = Cursor {
                version: commit_version(&next.key).unwrap_or_default(),
                token: next.etag.clone(),
            };
            let summary = CommitSummary {
                cursor,
                time: next.modified,
                is_ours: false,
                row_change: None,
                repeats_files: false,
            };
            self.open = Some(OpenCommit {
                summary,
                has_removes: false,
                rearranges: false,
            });
        }
    }

    fn end_commit(&mut self) {
        let Some(mut commit) = self.open.take() else {
            return;
        };
        commit.summary.repeats_files = commit.rearranges && !commit.has_removes;
        if !commit.summary.is_ours {
            self.query
                .own_commits
                .forget_before(commit.summary.cursor.version);
        }
        (self.visit)(&commit.summary, Change::End);
    }

    fn take(&mut self, file: &Meta, action: Action) {
        let version = commit_version(&file.key);
        self.move_to(version);
        if let Action::CommitInfo(info) = &action
            && info.is_ours()
        {
            self.query
                .own_commits
                .watch(version.unwrap_or_default(), Some(file.etag.clone()));
            // Our commits begin with this action, so none of an unsettled one's changes has been shown.
            let wait = time_to_settle(file, self.listed_at_by_store, SETTLING_TIME)
                .filter(|_| self.query.must_settle);
            self.settles_at = self.settles_at.or(wait.map(|wait| self.listed_at + wait));
        }
        let Some(commit) = self.open.as_mut().filter(|_| self.settles_at.is_none()) else {
            return;
        };
        if let Some(change) = commit.translate(file, action, &self.query.partition_columns) {
            (self.visit)(&commit.summary, change);
        }
    }
}

impl OpenCommit {
    fn translate(
        &mut self,
        file: &Meta,
        action: Action,
        partition_columns: &[String],
    ) -> Option<Change> {
        match action {
            Action::Add(add) => {
                self.rearranges |= !add.data_change;
                Some(Change::Added(
                    partition_of(&add.partition_values, partition_columns),
                    Box::new(add),
                ))
            }
            Action::Remove(remove) => {
                self.has_removes = true;
                Some(removal(remove, partition_columns).unwrap_or(Change::RemovedUnknown))
            }
            Action::CommitInfo(info) => {
                self.summary.is_ours = info.is_ours();
                self.summary.row_change = row_change(file, &info, partition_columns);
                None
            }
            Action::Metadata(metadata) => Some(Change::Redefined {
                fingerprint: metadata.fingerprint(),
            }),
            Action::Protocol(_) => Some(Change::Other),
            Action::DomainMetadata(domain) if domain.domain == CLUSTERING_DOMAIN => {
                Some(Change::Other)
            }
            _ => None,
        }
    }
}

/// `None` unless the action says where the file was and how large.
fn removal(remove: Remove, partition_columns: &[String]) -> Option<Change> {
    let partition = match &remove.partition_values {
        Some(values) => partition_of(values, partition_columns),
        None if partition_columns.is_empty() => Vec::new(),
        None => return None,
    };
    let Remove {
        path,
        size,
        stats,
        tags,
        deletion_vector,
        ..
    } = remove;
    let file = Add {
        path,
        size: size?,
        stats,
        tags,
        deletion_vector,
        ..Add::default()
    };
    Some(Change::Removed(partition, Box::new(file)))
}

/// Forgets and returns the versions that are no longer ours. `listing` starts at the oldest, or before it.
async fn take_overwritten(
    table: &Table,
    own_commits: &mut OwnCommits,
    listing: &LogListing,
) -> Result<Vec<u64>> {
    let mut overwritten = Vec::new();
    for (version, etag) in std::mem::take(&mut own_commits.0) {
        let Some(commit) = listing.commits.get(&version) else {
            continue;
        };
        if etag.as_ref() != Some(&commit.etag) && !is_our_commit(table, commit).await? {
            overwritten.push(version);
        } else if age(commit.modified, table.host.now()) < OVERWRITABLE_FOR {
            own_commits.watch(version, Some(commit.etag.clone()));
        }
    }
    Ok(overwritten)
}
