//! Which files a vacuum deletes. Pure.
//!
//! # Why it is safe
//!
//! The table's format says which keys the retained versions need, and those are always kept. Any
//! other file is deleted on one of two grounds.
//!
//! - **It has expired.** The metadata says that its key was removed before the cutoff. The object
//!   must be that old too, since a writer may have used the key again and not yet committed.
//! - **It is untracked.** The metadata does not mention it. That is also true of a file that a
//!   writer is about to commit, of a needed file under an unexpected key, and of a file that is not
//!   the table's at all. So it must be a day old or more, older than the cutoff, look like a file of the
//!   format's, and resemble no needed file; and the metadata must reach back to the cutoff.
//!
//! Six things cannot be judged from one file, so [`Deleter`](super::deleter::Deleter) checks them
//! before it deletes: that the file is not in a nested table, that no other table needs it, that no
//! live file is missing if it is untracked, that no commit since has made it needed again, that it
//! is not a needed file whose folder has two names, and that a second reader does not take it to be
//! live.
//!
//! A lite vacuum looks up the expired keys instead of listing the table, and passes over those that
//! a listing would not reach. The verdicts and the last checks are the same, so it deletes nothing
//! that a full vacuum would keep.

use dredger_base::Time;
use dredger_store::Meta;
use dredger_table::{
    Appearance, Cutoffs, FileKind, ReferencedFiles, Retention, Table, checksummed_key,
};

/// What to do with a listed file.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    /// It was removed before the cutoff, so it is deleted.
    Expired(FileKind),
    /// It was removed before the cutoff, but the object is dated after that, so it is kept for now.
    NotYet,
    /// The metadata does not mention it, and it is old enough to delete.
    Untracked(FileKind),
    /// It may be a needed file under another key, so it is kept.
    Lookalike,
    /// It is not of the table's format, so it is kept and reported.
    Foreign,
    /// It would be untracked, but the metadata does not go back far enough, so it is kept.
    Unproven,
}

/// Judges the files under one table.
pub struct DeletionPolicy {
    root: String,
    /// The folder that the format cleans up itself, if there is one.
    log_folder: Option<&'static str>,
    cutoffs: Cutoffs,
}

/// Whether a retained version needs the file, or the file that it is the checksum of.
pub fn is_needed_or_its_checksum(files: &ReferencedFiles, key: &str) -> bool {
    files.is_needed(key) || checksummed_key(key).is_some_and(|key| files.is_needed(&key))
}

impl DeletionPolicy {
    pub fn new(table: &Table, cutoffs: Cutoffs) -> Self {
        Self {
            root: table.root.prefix.clone(),
            log_folder: table.profile.self_cleaned_folder,
            cutoffs,
        }
    }

    /// Whether the key is in the log of this table or of a nested one.
    pub fn is_metadata(&self, key: &str) -> bool {
        let relative = key.strip_prefix(&self.root).unwrap_or(key);
        let starts_a_name = |(at, _): (usize, &str)| at == 0 || relative[..at].ends_with('/');
        self.log_folder
            .is_some_and(|folder| relative.match_indices(folder).any(starts_a_name))
    }

    /// If not, a writer may have used the key of an expired file again.
    pub fn is_older_than_cutoff(&self, file: &Meta) -> bool {
        file.modified <= self.cutoffs.versions
    }

    pub fn verdict(&self, file: &Meta, retention: &dyn Retention) -> Verdict {
        if retention.files().is_needed(&file.key) {
            return Verdict::Keep;
        }
        let Some(checksummed) = checksummed_key(&file.key) else {
            return self.judge(&file.key, file.modified, retention);
        };
        // A checksum shares the fate of its file, and is counted with it.
        match self.judge(&checksummed, file.modified, retention) {
            Verdict::Foreign => Verdict::Keep,
            other => other,
        }
    }

    /// For a checksum, `key` is that of the file that it checks, and `modified` is its own date.
    fn judge(&self, key: &str, modified: Time, retention: &dyn Retention) -> Verdict {
        let Some(relative) = key.strip_prefix(&self.root) else {
            return Verdict::Keep;
        };
        let is_folder_marker =
            relative.is_empty() || relative.ends_with('/') || relative.ends_with("_$folder$");
        if is_folder_marker || self.is_metadata(key) || retention.files().is_needed(key) {
            return Verdict::Keep;
        }
        match retention.files().expired_kind(key) {
            Some(kind) if modified <= self.cutoffs.versions => Verdict::Expired(kind),
            Some(_) => Verdict::NotYet,
            None => self.judge_untracked(key, modified, retention),
        }
    }

    fn judge_untracked(&self, key: &str, modified: Time, retention: &dyn Retention) -> Verdict {
        if retention.files().may_be_needed(key) {
            return Verdict::Lookalike;
        }
        match retention.appearance(key) {
            Appearance::Hidden => Verdict::Keep,
            Appearance::Foreign => Verdict::Foreign,
            Appearance::Like(_) if modified > self.cutoffs.untracked => Verdict::Keep,
            Appearance::Like(_) if !retention.reaches_cutoff() => Verdict::Unproven,
            Appearance::Like(kind) => Verdict::Untracked(kind),
        }
    }
}
