//! The other tables that may need a table's files.

use async_trait::async_trait;

use super::handle::Table;
use crate::error::Result;
use crate::settings::Layers;
use crate::storage::StoreId;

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

/// A table that may need files of another's.
#[derive(Clone)]
pub struct Borrower {
    pub table: Table,
    pub query: NeedsQuery,
    /// Its name in a catalog, where several may lead to one folder.
    pub name: Option<String>,
    /// Whether it counts as out of Dredger's sight if it may not be read. Otherwise that holds the deleting.
    pub may_be_hidden: bool,
}

/// Knows the tables around a table.
#[async_trait]
pub trait OtherTables: Send + Sync {
    /// The tables, other than `lender`, that may need any of `keys`. It adds to `warnings` what it could not see.
    async fn borrowers(
        &self,
        lender: &Table,
        keys: &[String],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Borrower>>;

    /// Refuses a table that its catalog has under several names, since each name's vacuum would break the others.
    async fn check_sole_name(&self, _table: &Table, _creation_id: &str) -> Result<()> {
        Ok(())
    }
}
