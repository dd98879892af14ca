//! The files that a Delta table needs, for the vacuums of other tables. A shallow clone's lie in its source's folder.

use dredger_base::{ErrorKind, Result};
use dredger_store::StoreId;
use dredger_table::{FileVisitor, NeedsQuery, Snapshot, Table};
use futures::TryStreamExt;

use crate::log::{
    Action, DeletionVector, Detail, Entry, Location, LogFile, LogListing, locate, parse_actions,
    read_checkpoint, read_commits,
};
use crate::manifests::{list_manifests, read_manifests};
use crate::schema::{DEFAULT_RETENTION, deleted_file_retention};
use crate::snapshot::DeltaSnapshot;

/// Serves `TableFormat::name_needed_files`.
pub async fn name_needed_files(
    table: &Table,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    match name_retained(table, query, visit).await {
        Err(error) if error.kind() == ErrorKind::Damaged => {
            name_all_mentioned(table, visit).await?;
            Ok(String::new())
        }
        other => other,
    }
}

async fn name_retained(
    table: &Table,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    let snapshot = DeltaSnapshot::load(table).await?;
    let token = format!("{}:{}", snapshot.version, snapshot.head.etag);
    if query.unless_at.as_ref() == Some(&token) {
        return Ok(token);
    }
    // If a setting is wrong, every removed file counts.
    let properties = snapshot.properties();
    let asked = table
        .settings(&query.layers, properties)
        .map(|it| it.retain);
    let periods = asked.ok().zip(deleted_file_retention(properties).ok());
    let cutoff = periods
        .map(|(asked, promised)| (table.host.now() - asked.max(promised)).timestamp_millis());
    // A checkpoint keeps the removed files only as long as the table's own retention was when it was written.
    let may_have_lost_some =
        periods.is_none_or(|(asked, promised)| asked > promised || promised > DEFAULT_RETENTION);
    if may_have_lost_some && snapshot.checkpoint_version.is_some() {
        name_removed_since(table, cutoff, visit).await?;
    }
    name_exported(table, visit).await?;
    let name = |entry| {
        match entry {
            Entry::Live(add) => show(table, &add.path, add.deletion_vector.as_deref(), visit),
            Entry::Removed(remove) if remove.deletion_timestamp >= cutoff => {
                let vector = remove.deletion_vector.as_deref();
                show(table, &remove.path, vector, visit);
            }
            Entry::Removed(_) => {}
        }
        Ok(())
    };
    snapshot
        .scan(table, Detail::FilesAndTombstones, name)
        .await?;
    Ok(token)
}

/// `cutoff` is in milliseconds.
async fn name_removed_since(
    table: &Table,
    cutoff: Option<i64>,
    visit: FileVisitor<'_>,
) -> Result<()> {
    let commits = LogListing::from_version(table, 0)
        .await?
        .commits
        .into_values();
    let recent = commits.skip_while(|commit| Some(commit.modified.timestamp_millis()) < cutoff);
    let recent: Vec<LogFile> = recent.map(LogFile::from).collect();
    let name = |_: &LogFile, action| {
        if let Action::Remove(remove) = action {
            let vector = remove.deletion_vector.as_deref();
            show(table, &remove.path, vector, visit);
        }
        Ok(())
    };
    read_commits(table, &recent, name).await
}

/// The readers of symlink manifests know nothing of the log.
async fn name_exported(table: &Table, visit: FileVisitor<'_>) -> Result<()> {
    let mut manifests = read_manifests(table, list_manifests(table).await?);
    while let Some(manifest) = manifests.try_next().await? {
        for (_, location) in manifest.lines(table).unwrap_or_default() {
            show_location(table, location, visit);
        }
    }
    Ok(())
}

/// A damaged log may be repaired, and then need any file that its readable parts add.
async fn name_all_mentioned(table: &Table, visit: FileVisitor<'_>) -> Result<()> {
    let listing = LogListing::from_version(table, 0).await?;
    let mut name = |action| {
        if let Action::Add(add) = action {
            show(table, &add.path, add.deletion_vector.as_deref(), visit);
        }
        Ok(())
    };
    let unless_damaged = |result: Result<()>| match result {
        Err(error) if error.is_permanent() => Ok(()),
        other => other,
    };
    for parts in listing.checkpoints.into_values() {
        let parts: Vec<LogFile> = parts.into_iter().map(LogFile::from).collect();
        unless_damaged(read_checkpoint(table, &parts, &Detail::Files, &mut name).await)?;
    }
    for commit in listing.commits.into_values() {
        let bytes = LogFile::from(commit).bytes(table).await;
        // One bad line must not hide those after it.
        for line in bytes
            .iter()
            .flat_map(|bytes| bytes.split(|byte| *byte == b'\n'))
        {
            unless_damaged(parse_actions(line, &mut name))?;
        }
        unless_damaged(bytes.map(drop))?;
    }
    Ok(())
}

fn show(table: &Table, path: &str, vector: Option<&DeletionVector>, visit: FileVisitor<'_>) {
    if let Some(Ok(Some(vector_path))) = vector.map(DeletionVector::file_path) {
        show(table, &vector_path, None, visit);
    }
    match locate(table, path) {
        Ok(location) => show_location(table, location, visit),
        Err(_) => visit(None, path),
    }
}

fn show_location(table: &Table, location: Location, visit: FileVisitor<'_>) {
    match location {
        Location::Key(key) => visit(Some(table.store().id()), &key),
        Location::Elsewhere(url) => match StoreId::split_url(&url) {
            Some((store, key)) => visit(Some(&store), key),
            None => visit(None, &url),
        },
    }
}
