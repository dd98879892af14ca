//! Tables that are known only by their files. A folder is opened as Delta's, until something says otherwise.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use dredger_base::{ErrorKind, Host, Result, Topic};
use dredger_delta::{Delta, has_log_of_its_own, table_of_commit};
use dredger_iceberg::{
    Hadoop, Iceberg, Registry, name_files_in_folder, name_files_of_loose_metadata,
    name_files_of_strangers,
};
use dredger_store::{Folder, Meta};
use dredger_table::{
    AllFormats, Catalog, DELTA_MARKER, FileVisitor, ICEBERG_MARKER, NeedsQuery, OpenTable, Search,
    Table, TableFormat, Visit, search_folders,
};
use futures::FutureExt;
use futures::stream::BoxStream;

/// The Delta tables in and under a folder.
pub struct FolderCatalog {
    pub root: Folder,
    pub scope: String,
    pub host: Arc<dyn Host>,
}

impl Catalog for FolderCatalog {
    fn search<'a>(&'a self, search: Search<'a>) -> BoxStream<'a, Visit> {
        let known = BTreeSet::new();
        search_folders(
            &self.root,
            DELTA_MARKER,
            Some(ICEBERG_MARKER),
            known,
            search,
        )
    }

    fn open(&self, prefix: &str) -> OpenTable {
        let (root, scope) = (self.root.at(prefix), self.scope.clone());
        let table = Table::new(root, scope, Delta.profile(), self.host.clone());
        OpenTable::new(table, Arc::new(Delta), &DeltaAndIceberg)
    }

    fn table_changed_by<'a>(&self, key: &'a str) -> Option<&'a str> {
        table_of_commit(key)
    }
}

/// The tables in and under `root`. No path in their metadata is followed outside the prefix `scope`.
pub fn catalog(root: Folder, scope: String, host: Arc<dyn Host>) -> Arc<dyn Catalog> {
    Arc::new(FolderCatalog { root, scope, host })
}

/// The same folder as the Iceberg table that `registry` knows.
pub fn as_iceberg(table: OpenTable, registry: Arc<dyn Registry>) -> OpenTable {
    let has_delta_table = |folder| has_log_of_its_own(folder).boxed();
    table.with_format(Arc::new(Iceberg {
        registry,
        has_delta_table,
    }))
}

struct DeltaAndIceberg;

#[async_trait]
impl AllFormats for DeltaAndIceberg {
    fn table_beside(&self, table: &Table, prefix: &str) -> OpenTable {
        catalog(table.root.clone(), table.scope.clone(), table.host.clone()).open(prefix)
    }

    fn without_a_catalog(&self, table: &OpenTable) -> OpenTable {
        as_iceberg(table.clone(), Arc::new(Hadoop))
    }

    async fn name_needed_files(
        &self,
        table: &OpenTable,
        query: &NeedsQuery,
        visit: FileVisitor<'_>,
    ) -> Result<String> {
        if query.is_loose_metadata {
            return name_files_of_loose_metadata(table, query, visit).await;
        }
        match table.format.name_needed_files(table, query, visit).await {
            Err(error) if error.topic() == Some(Topic::NeedsCatalog) => {
                name_files_in_folder(table, query, visit).await
            }
            // It has been dropped.
            Err(error) if error.kind() == ErrorKind::NotATable => Ok(String::new()),
            other => other,
        }
    }

    async fn name_files_of_strangers(
        &self,
        table: &Table,
        metadata_files: Vec<Meta>,
        visit: FileVisitor<'_>,
    ) -> Result<()> {
        name_files_of_strangers(table, metadata_files, visit).await
    }
}
