//! What the snapshots since a cursor changed, from the manifests that they wrote.

use std::sync::Arc;

use dredger_base::{Result, from_millis};
use dredger_table::{Change, ChangeVisitor, ChangesRead, CommitSummary, Cursor};

use super::scan::Scanner;
use crate::manifests::Status;
use crate::metadata::{SnapshotRecord, is_ours};
use crate::version::Version;

/// Each takes a manifest list of its own. Beyond this, reading all manifests once is likely to be cheaper.
const MAX_SNAPSHOTS: usize = 100;

/// Oldest first. `None` if the table does not simply follow from the cursor.
fn snapshots_since<'a>(version: &'a Version, after: &Cursor) -> Option<Vec<&'a SnapshotRecord>> {
    let now = version.cursor();
    let (known_id, known_definition) = after.token.split_once(':')?;
    let (_, definition) = now.token.split_once(':')?;
    if now.token == after.token {
        return Some(Vec::new());
    } else if definition != known_definition {
        return None;
    }
    let known_id: i64 = known_id.parse().ok()?;
    let metadata = &version.metadata;
    let mut newer: Vec<_> = metadata
        .ancestors(metadata.head()?.id)
        .take(MAX_SNAPSHOTS)
        .collect();
    let first = newer
        .iter()
        .position(|snapshot| snapshot.parent.unwrap_or(-1) == known_id)?;
    newer.truncate(first + 1);
    newer.reverse();
    // Without a list, nothing says which manifests a snapshot wrote.
    newer
        .iter()
        .all(|it| it.manifest_list.is_some())
        .then_some(newer)
}

pub async fn read_changes(
    version: &Arc<Version>,
    after: &Cursor,
    visit: ChangeVisitor<'_>,
) -> Result<ChangesRead> {
    let Some(snapshots) = snapshots_since(version, after) else {
        return Ok(ChangesRead::NeedsSnapshot {
            overwritten: Vec::new(),
        });
    };
    // A new file has no deletes yet, other than those of its own commit.
    let mut scanner = Scanner::new(version, Arc::default(), &[]);
    for snapshot in snapshots {
        let commit = CommitSummary {
            cursor: version.cursor(),
            time: from_millis(snapshot.timestamp_ms),
            is_ours: is_ours(snapshot),
            row_change: None,
            repeats_files: false,
        };
        let manifests = version.manifests.list(snapshot).await?;
        let has_deletes = manifests.iter().any(|manifest| manifest.holds_deletes);
        if has_deletes && snapshot.summary.get("operation") != Some("append") {
            // Which files the deletes touch takes all the manifests to tell. After a job of ours it must be known at
            // once, or the job would be sent again. After a writer's commit it can wait for the sweep.
            match commit.is_ours {
                true => visit(&commit, Change::Other),
                false => visit(&commit, Change::RemovedUnknown),
            }
        }
        let own: Vec<_> = manifests
            .iter()
            .filter(|it| it.added_by == snapshot.id && !it.holds_deletes)
            .collect();
        let mut entries = version.manifests.entries(own);
        while let Some(batch) = entries.next().await? {
            for (manifest, entry) in batch {
                let change = match entry.status {
                    Status::Added => Change::Added,
                    Status::Deleted => Change::Removed,
                    Status::Existing => continue,
                };
                let (partition, file) = scanner.file_of(manifest, entry)?;
                visit(&commit, change(partition, Box::new(file)));
            }
        }
        visit(&commit, Change::End);
    }
    Ok(ChangesRead::All)
}
