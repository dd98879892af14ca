//! Who made a commit, and whether it shows that its writer creates commits exclusively, by conditional PUT.

use std::time::Duration;

use dredger_base::{Result, age, from_millis};
use dredger_store::Meta;
use dredger_table::Table;

use super::actions::{Action, CommitInfo, WRITERS_FIELD};
use super::digests::read_commits;
use super::file::LogFile;

/// The commits before ours had proved them exclusive.
pub const PROVEN: &str = "1:proven";
/// The log showed one that checks for a version and then renames a file onto it.
pub const RENAMING: &str = "1:renaming";

/// A commit that arrives later than this after it was made was copied with its table, not by its writer.
const STORED_BY_ITS_WRITER_WITHIN: Duration = Duration::from_secs(600);
/// The releases of delta-rs for Python from which the DynamoDB lock copies in parts, and from which there is no lock.
const LOCK_COPIES_IN_PARTS: [u64; 3] = [1, 5, 1];
const HAS_NO_LOCK: [u64; 3] = [1, 6, 1];

/// What one commit shows of its writer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Author {
    /// With the value of [`WRITERS_FIELD`].
    Dredger(String),
    Exclusive,
    /// With the name that the writer gave, if any.
    Unproven(String),
}

/// A release of delta-rs.
#[derive(Debug, PartialEq, Eq)]
pub enum DeltaRs {
    /// It always commits by conditional PUT.
    Current,
    /// It does unless it has its lock, which then leaves an ETag of parts.
    Telling,
    /// It may have the lock, and nothing shows it.
    Old,
}

impl DeltaRs {
    /// `engine` is such as `delta-rs:py-1.5.0`, or with the version of the crate `delta-rs.0.17.1`.
    pub fn named(engine: &str) -> Option<Self> {
        let release = engine.strip_prefix("delta-rs")?.strip_prefix([':', '.'])?;
        let numbers =
            |text: &str| -> Vec<u64> { text.split('.').map_while(|it| it.parse().ok()).collect() };
        Some(match release.strip_prefix("py-").map(numbers) {
            None if numbers(release).first() >= Some(&1) => Self::Current,
            Some(python) if python[..] >= HAS_NO_LOCK[..] => Self::Current,
            Some(python) if python[..] >= LOCK_COPIES_IN_PARTS[..] => Self::Telling,
            _ => Self::Old,
        })
    }
}

/// Whether the commit's object is the one that its writer stored, so that its ETag says how.
pub fn is_original(commit: &Meta, info: &CommitInfo) -> bool {
    let made = from_millis(info.0["timestamp"].as_i64().unwrap_or_default());
    age(made, commit.modified) < STORED_BY_ITS_WRITER_WITHIN
}

impl Author {
    pub fn of(file: &LogFile, info: &CommitInfo) -> Self {
        if info.is_ours() {
            return Self::Dredger(info.text(WRITERS_FIELD).into());
        }
        // Only `engineInfo` counts, since a caller can set `clientVersion`.
        let is_exclusive = match DeltaRs::named(info.text("engineInfo")) {
            Some(DeltaRs::Current) => true,
            Some(DeltaRs::Telling) => {
                is_original(&file.meta, info) && !file.meta.etag.contains('-')
            }
            Some(DeltaRs::Old) => false,
            None => file.has_write_id(),
        };
        if is_exclusive {
            return Self::Exclusive;
        }
        let names = ["engineInfo", "clientVersion", "clusterId"].map(|field| info.text(field));
        let name = names.into_iter().find(|name| !name.is_empty());
        Self::Unproven(name.unwrap_or_default().into())
    }

    /// Whether it shows a writer that, in a local folder, checks for a version and then renames a file onto it.
    pub fn shows_renaming(&self) -> bool {
        match self {
            Self::Dredger(mark) => mark == RENAMING,
            Self::Exclusive => false,
            Self::Unproven(name) => ["Spark", "Databricks", "Kernel", "flink"]
                .iter()
                .any(|it| name.contains(it)),
        }
    }
}

pub async fn is_our_commit(table: &Table, commit: &Meta) -> Result<bool> {
    let mut is_ours = false;
    let note = |_: &_, action| {
        is_ours |= matches!(action, Action::CommitInfo(info) if info.is_ours());
        Ok(())
    };
    read_commits(table, &[commit.clone().into()], note).await?;
    Ok(is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_of_delta_rs_are_told_apart() {
        let cases = [
            ("delta-rs.0.17.1", Some(DeltaRs::Old)),
            ("delta-rs:0.32.4", Some(DeltaRs::Old)),
            ("delta-rs.py-0.25.5", Some(DeltaRs::Old)),
            ("delta-rs:py-1.5.0", Some(DeltaRs::Old)),
            ("delta-rs:unknown", Some(DeltaRs::Old)),
            ("delta-rs:py-1.5.1", Some(DeltaRs::Telling)),
            ("delta-rs:py-1.6.0", Some(DeltaRs::Telling)),
            ("delta-rs:py-1.6.1", Some(DeltaRs::Current)),
            ("delta-rs:py-1.10.0", Some(DeltaRs::Current)),
            ("delta-rs:1.1.5", Some(DeltaRs::Current)),
            ("delta-rs-fork:2.0", None),
            ("Apache-Spark/4.5.0", None),
            ("", None),
        ];
        for (engine, release) in cases {
            assert_eq!(DeltaRs::named(engine), release, "{engine}");
        }
    }
}
