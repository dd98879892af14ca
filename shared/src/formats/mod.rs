//! The table formats. Only the files beside this one name them from outside.

mod cohabitants;
pub mod delta;
mod directory;
pub mod iceberg;
mod markers;
mod named;

use std::sync::Arc;

pub use self::cohabitants::{
    Cohabitants, FOLDERS_TO_LOOK_IN, name_needed_files, table_beside, tables_inside,
};
use self::delta::FolderCatalog;
pub use self::directory::{CatalogListing, Directory, KnownTables, table_announced_by};
pub use self::named::{Located, TableCatalog, without_a_catalog};
use crate::host::{Deadline, Host};
use crate::storage::Folder;
use crate::table::{Catalog, SecondReader};

/// The tables in and under `root`. No path in their metadata is followed outside the prefix `scope`.
pub fn catalog(root: Folder, scope: String, host: Arc<dyn Host>) -> Arc<dyn Catalog> {
    Arc::new(FolderCatalog { root, scope, host })
}

/// A second reader of the tables, which gives up in good time before `deadline`. `None` if this build has none.
///
/// It is no method of a format, so that only the programs that delete link it.
#[cfg(feature = "cross-check")]
pub fn second_reader(deadline: Deadline) -> Option<Box<dyn SecondReader>> {
    Some(Box::new(delta::Deltalake { deadline }))
}

#[cfg(not(feature = "cross-check"))]
pub fn second_reader(_: Deadline) -> Option<Box<dyn SecondReader>> {
    None
}
