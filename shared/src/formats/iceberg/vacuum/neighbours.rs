//! Looks for signs that the table's folder holds files of another table, which would pass for orphans.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::formats::iceberg::catalogs::read_metadata_file;
use crate::formats::iceberg::format::{METADATA_FOLDER, is_metadata_file};
use crate::formats::iceberg::version::{Version, file_number};
use crate::storage::Listing;

const FILES_AT_ONCE: usize = 8;

/// The keys of the metadata files in the table's folder. List them before loading the version to judge them by, or
/// a writer's new commits would look like another catalog's.
pub async fn metadata_files(version: &Version) -> Result<Vec<String>> {
    let table = &version.table;
    let mut pages = table
        .store()
        .list(Listing::children(table.root.key(METADATA_FOLDER)));
    let mut keys = Vec::new();
    while let Some(page) = pages.try_next().await? {
        keys.extend(
            page.objects
                .into_iter()
                .map(|file| file.key)
                .filter(|key| is_metadata_file(key)),
        );
    }
    Ok(keys)
}

/// Says what it has found, if anything.
pub async fn sign_of_another_table(
    version: &Version,
    mut keys: Vec<String>,
) -> Result<Option<String>> {
    let logged = version
        .metadata
        .metadata_log
        .iter()
        .map(|it| &it.metadata_file);
    let own = logged.chain([&version.pointer.metadata_path]);
    let own: HashSet<String> = own.filter_map(|path| version.paths.locate(path)).collect();
    keys.retain(|key| !own.contains(key));
    let mut signs = stream::iter(keys)
        .map(|key| sign_in(version, key))
        .buffered(FILES_AT_ONCE);
    while let Some(sign) = signs.try_next().await? {
        if sign.is_some() {
            return Ok(sign);
        }
    }
    Ok(None)
}

async fn sign_in(version: &Version, key: String) -> Result<Option<String>> {
    let name = version.table.relative(&key);
    let other = match read_metadata_file(&version.table, &key).await {
        Ok(Some((other, _))) => other,
        Ok(None) => return Ok(None),
        Err(error) if error.is_permanent() => {
            return Ok(Some(format!(
                "{name} cannot be read, and may be another table's"
            )));
        }
        Err(error) => return Err(error),
    };
    if other.table_uuid != version.metadata.table_uuid {
        return Ok(Some(format!(
            "{name} is of another table in the same folder"
        )));
    }
    // A commit that failed is one step beyond a version that the catalog has had.
    let current = file_number(&version.pointer.metadata_path);
    let is_far_ahead = file_number(&key)
        .zip(current)
        .is_some_and(|(it, current)| it > current.saturating_add(1));
    Ok(is_far_ahead.then(|| {
        format!("{name} is newer than the catalog knows, so another catalog may have the table")
    }))
}
