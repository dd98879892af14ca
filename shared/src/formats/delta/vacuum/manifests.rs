//! Symlink manifests: lists of a table's files, for engines such as Athena that do not read the log.
//!
//! `GENERATE` writes them without leaving a trace in the log, and they can be of any age. Their
//! readers fail if a file that they name is gone.

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::formats::delta::listing::file_name;
use crate::formats::delta::paths::{Location, locate};
use crate::limits;
use crate::storage::Listing;
use crate::table::{ReferencedFiles, Table};

const FOLDER: &str = "_symlink_format_manifest/";
const MANIFEST_NAME: &str = "manifest";
const MANIFESTS_AT_ONCE: usize = 8;

/// Keeps every file that a manifest names. Returns the key of the first manifest to name one that
/// was not needed already.
pub async fn keep_named_files(
    table: &Table,
    files: &mut ReferencedFiles,
) -> Result<Option<String>> {
    let listing = Listing::everything(table.root.key(FOLDER));
    let objects = table.store().list_all(listing).await?.objects;
    let keys = objects.into_iter().map(|object| object.key);
    let keys: Vec<String> = keys.filter(|key| file_name(key) == MANIFEST_NAME).collect();
    let read = |key: String| async move {
        let manifest = table.store().get(&key, limits::MANIFEST_BYTES).await?;
        Ok::<_, Error>((key, manifest.map(|it| it.bytes).unwrap_or_default()))
    };
    let mut manifests = stream::iter(keys).map(read).buffered(MANIFESTS_AT_ONCE);
    let mut first_stale = None;
    while let Some((key, bytes)) = manifests.try_next().await? {
        let unreadable = || {
            Error::damaged("it is not a list of files")
                .with_remedy("generate the manifests again, or delete them")
                .about(table.relative(&key))
        };
        let text = std::str::from_utf8(&bytes).map_err(|_| unreadable())?;
        for line in text.lines().filter(|line| !line.is_empty()) {
            // Unlike a path in the log, a line is not encoded.
            let location = locate(table, &line.replace('%', "%25")).map_err(|_| unreadable())?;
            let (Location::Key(named) | Location::Elsewhere(named)) = location;
            if !files.is_needed(&named) {
                // By its name alone, since the line may give another URL for the table's folder.
                files.need_elsewhere(&named);
                first_stale.get_or_insert_with(|| key.clone());
            }
        }
    }
    Ok(first_stale)
}
