//! Tells a manifest list that was cut short from one whose snapshot only has wrong totals.
//!
//! A list that was cut at the end of a block is valid Avro. The totals are a hint that it was. Files that have vanished
//! are the proof.

use std::collections::HashSet;

use dredger_base::{Error, Result, total};

use crate::manifests::{Manifest, Status};
use crate::metadata::SnapshotRecord;
use crate::version::Version;

/// What is known of a list that is not shown to be cut.
#[derive(PartialEq)]
pub enum Wholeness {
    Whole,
    /// Its totals are higher, and the parent that would tell has expired.
    Doubtful,
}

fn stated(snapshot: &SnapshotRecord, name: &str) -> u64 {
    let text = snapshot.summary.get(name);
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether `manifests` have fewer files of either kind, by `count`, than the summary has under `prefix`.
fn falls_short(
    snapshot: &SnapshotRecord,
    prefix: &str,
    manifests: &[Manifest],
    count: impl Fn(&Manifest) -> u64,
) -> bool {
    [("data", false), ("delete", true)]
        .into_iter()
        .any(|(kind, holds_deletes)| {
            let own = manifests
                .iter()
                .filter(|it| it.holds_deletes == holds_deletes);
            total(own.map(&count)) < stated(snapshot, &format!("{prefix}-{kind}-files"))
        })
}

pub async fn check_whole(
    version: &Version,
    snapshot: &SnapshotRecord,
    listed: &[Manifest],
) -> Result<Wholeness> {
    if !falls_short(snapshot, "total", listed, Manifest::live_files) {
        return Ok(Wholeness::Whole);
    }
    let counted = version.manifests.counted(listed).await?;
    if !falls_short(snapshot, "total", &counted, Manifest::live_files) {
        return Ok(Wholeness::Whole);
    }

    let parent = snapshot.parent.and_then(|id| version.metadata.snapshot(id));
    let added = |it: &Manifest| match it.added_by == snapshot.id {
        true => it.added.files,
        false => 0,
    };
    let has_lost_files = match parent {
        _ if falls_short(snapshot, "added", &counted, added) => true,
        Some(parent) => loses_files_of(version, parent, listed).await?,
        None => false,
    };
    if has_lost_files {
        let cause = format!(
            "the manifest list of snapshot {} lacks files that it should have",
            snapshot.id
        );
        return Err(Error::damaged(cause).with_remedy("restore it, or roll the table back"));
    }
    let is_parent_gone = snapshot.parent.is_some() && parent.is_none();
    Ok(if is_parent_gone {
        Wholeness::Doubtful
    } else {
        Wholeness::Whole
    })
}

/// Whether any live file of `parent` has no entry in `listed`, not even one that deletes it.
async fn loses_files_of(
    version: &Version,
    parent: &SnapshotRecord,
    listed: &[Manifest],
) -> Result<bool> {
    let paths = |all: &[Manifest]| all.iter().map(|it| it.path.clone()).collect::<HashSet<_>>();
    let (before, after) = (paths(&version.manifests.list(parent).await?), paths(listed));
    let mut lost = HashSet::new();
    for manifest in before.difference(&after) {
        let entries = version.manifests.paths_in(manifest).await?.into_iter();
        let live = entries.filter(|(status, _)| *status != Status::Deleted);
        lost.extend(live.map(|(_, path)| path));
    }
    for manifest in after.difference(&before) {
        if !lost.is_empty() {
            for (_, path) in version.manifests.paths_in(manifest).await? {
                lost.remove(&path);
            }
        }
    }
    Ok(!lost.is_empty())
}

impl Version {
    /// Fails if the latest snapshot's list was cut, so that nothing is built on it.
    pub async fn check_head(&self) -> Result<()> {
        if let Some(head) = self.metadata.head() {
            check_whole(self, head, self.head_manifests().await?).await?;
        }
        Ok(())
    }
}
