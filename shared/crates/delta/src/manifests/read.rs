//! Reads the manifests that a table has.

use bytes::Bytes;
use dredger_base::{Error, Result, limits};
use dredger_store::{Listing, Meta, StoreId, file_name};
use dredger_table::{ReferencedFiles, Table};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::names::{FOLDER, MANIFEST_NAME};
use crate::log::{Location, locate};

pub const MANIFESTS_AT_ONCE: usize = 8;

/// One manifest, as it was read.
pub struct Manifest {
    pub key: String,
    pub etag: String,
    bytes: Bytes,
}

impl Manifest {
    /// Each line, and where it leads.
    pub fn lines(&self, table: &Table) -> Result<Vec<(&str, Location)>> {
        let unreadable = || {
            Error::damaged("it is not a list of files")
                .with_remedy("generate the manifests again, or delete them")
                .about(table.relative(&self.key))
        };
        let text = std::str::from_utf8(&self.bytes).map_err(|_| unreadable())?;
        let mut lines = Vec::new();
        for line in text.lines().filter(|line| !line.is_empty()) {
            // Unlike a path in the log, a line is not encoded.
            let location = locate(table, &line.replace('%', "%25")).map_err(|_| unreadable())?;
            lines.push((line, under_any_url(table, location)));
        }
        Ok(lines)
    }
}

/// One container has several kinds of URL, and Hadoop's readers may need another than Dredger was given.
fn under_any_url(table: &Table, location: Location) -> Location {
    let Location::Elsewhere(url) = &location else {
        return location;
    };
    let url = match url.split_once("://") {
        Some(("wasb" | "wasbs", rest)) => format!("abfss://{rest}"),
        _ => url.clone(),
    };
    let own = table.store().id();
    match StoreId::split_url(&url) {
        Some((store, key)) if store.name() == own.name() && store.shares_names_with(own) => {
            Location::Key(key.into())
        }
        _ => location,
    }
}

pub async fn list_manifests(table: &Table) -> Result<Vec<Meta>> {
    let listing = Listing::everything(table.root.key(FOLDER));
    let mut files = table.store().files(listing).await?;
    files.retain(|file| file_name(&file.key) == MANIFEST_NAME);
    Ok(files)
}

/// Passes over those that have been deleted since they were listed.
pub fn read_manifests(table: &Table, files: Vec<Meta>) -> BoxStream<'_, Result<Manifest>> {
    let read = move |file: Meta| async move {
        let Some(object) = table.store().get(&file.key, limits::MANIFEST_BYTES).await? else {
            return Ok(None);
        };
        // A list that was cut at the end of a line would still parse.
        if object.etag == file.etag && object.bytes.len() as u64 != file.size {
            let error = Error::transient("it was read short").with_remedy("try again");
            return Err(error.about(table.relative(&file.key)));
        }
        Ok(Some(Manifest {
            key: file.key,
            etag: object.etag,
            bytes: object.bytes,
        }))
    };
    let manifests = stream::iter(files).map(read).buffered(MANIFESTS_AT_ONCE);
    manifests
        .try_filter_map(|it| std::future::ready(Ok(it)))
        .boxed()
}

/// Keeps every file that a manifest names. Returns the key of the first manifest to name one that
/// was not needed already.
pub async fn keep_named_files(
    table: &Table,
    files: &mut ReferencedFiles,
) -> Result<Option<String>> {
    let mut manifests = read_manifests(table, list_manifests(table).await?);
    let mut first_stale = None;
    while let Some(manifest) = manifests.try_next().await? {
        for (_, location) in manifest.lines(table)? {
            let (Location::Key(named) | Location::Elsewhere(named)) = location;
            if !files.is_needed(&named) {
                // By its name alone, since the line may give another URL for the table's folder.
                files.need_elsewhere(&named);
                first_stale.get_or_insert_with(|| manifest.key.clone());
            }
        }
    }
    Ok(first_stale)
}
