//! What another writer's commit shows of a lock.

use dredger_base::{Result, Time};
use dredger_store::Meta;
use dredger_table::Table;

use super::actions::{Action, CommitInfo};
use super::authors::{DeltaRs, is_original};
use super::digests::read_commits;
use super::listing::commit_version;

/// A commit of another writer.
#[derive(Clone, Debug)]
pub struct ForeignCommit {
    pub version: u64,
    pub written: Time,
    pub is_by_old_delta_rs: bool,
    /// Whether it was stored when it was made.
    pub(crate) is_original: bool,
    /// A commit is far too small for parts, except as a copy.
    pub(crate) has_parts: bool,
}

fn may_have_the_lock(engine: &str) -> bool {
    DeltaRs::named(engine).is_some_and(|release| release != DeltaRs::Current)
}

impl ForeignCommit {
    pub fn of(commit: &Meta, info: &CommitInfo) -> Option<Self> {
        let engines = ["engineInfo", "clientVersion"].map(|field| info.text(field));

        Some(Self {
            version: commit_version(&commit.key)?,
            written: commit.modified,
            is_by_old_delta_rs: engines.into_iter().any(may_have_the_lock),
            is_original: is_original(commit, info),
            has_parts: commit.etag.ends_with("-1"),
        })
    }

    pub(crate) async fn read(table: &Table, key: &str) -> Result<Option<Self>> {
        let files = table.store().look_up(&[key.to_owned()]).await?;
        let files: Vec<_> = files.into_iter().flatten().map(Into::into).collect();
        let mut found = None;
        read_commits(table, &files, |file, action| {
            if let Action::CommitInfo(info) = action {
                found = Self::of(&file.meta, &info);
            }
            Ok(())
        })
        .await?;
        Ok(found)
    }
}
