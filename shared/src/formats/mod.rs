//! The table formats. This file and `markers` are the only places outside them that name one.

pub mod delta;
mod markers;

use std::sync::Arc;

use self::delta::FolderCatalog;
use crate::host::Host;
use crate::storage::Folder;
use crate::table::Catalog;

/// The tables in and under `root`. No path in their metadata is followed outside the prefix `scope`.
pub fn catalog(root: Folder, scope: String, host: Arc<dyn Host>) -> Arc<dyn Catalog> {
    Arc::new(FolderCatalog { root, scope, host })
}
