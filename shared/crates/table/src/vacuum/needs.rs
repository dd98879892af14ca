//! How one table is asked which files it needs, for another's vacuum.

use dredger_store::StoreId;

use crate::settings::Layers;

/// Is shown the store and the key of each file. A path on a filesystem that Dredger does not know has no store.
pub type FileVisitor<'a> = &'a mut (dyn FnMut(Option<&StoreId>, &str) + Send);

/// Which of the files that a table needs are to be named.
#[derive(Clone, Default)]
pub struct NeedsQuery {
    /// The table's settings from outside it, which may lengthen its retention.
    pub layers: Layers,
    /// None are named if the table is still in the state that had this token.
    pub unless_at: Option<String>,
    /// None need be named unless the table's metadata has a mark that engines leave when they borrow files.
    pub only_if_marked: bool,
    /// The table's folder is no table's, but holds the metadata files of some that lie elsewhere.
    pub is_loose_metadata: bool,
}
