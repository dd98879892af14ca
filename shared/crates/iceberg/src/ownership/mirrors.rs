//! Refuses a table whose files belong to one of another format.

use dredger_base::{Error, Result};
use dredger_store::Folder;
use dredger_table::{CONVERSION_LOG, DELTA_MARKER, HUDI_MARKER, mirror};
use futures::future::BoxFuture;

use crate::metadata::METADATA_FOLDER;
use crate::version::Version;

/// Says whether a folder holds a Delta log that is not itself a mirror. This crate cannot read one.
pub type HasDeltaTable = fn(Folder) -> BoxFuture<'static, Result<bool>>;

/// Metadata that mirrors a table of another format is overwritten by its generator, and shares its files.
pub async fn check_not_a_mirror(version: &Version, has_delta_table: HasDeltaTable) -> Result<()> {
    let root = &version.table.root;
    let conversion_log = format!("{METADATA_FOLDER}{CONVERSION_LOG}");
    if root.store.has_object(&root.key(&conversion_log)).await? {
        return Err(mirror(&conversion_log));
    }
    let other = if HUDI_MARKER.is_in(root.clone()).await? {
        HUDI_MARKER
    } else if has_delta_table(root.clone()).await? {
        DELTA_MARKER
    } else {
        return Ok(());
    };
    let cause = format!(
        "its folder also holds {}, so it mirrors a table of another format, as UniForm does, or shares its files",
        other.folder
    );
    Err(Error::refused(cause).with_remedy("maintain the original table"))
}
