//! Delta as a table format, and its catalog: every folder that holds a `_delta_log`.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use super::changes::read_changes;
use super::indexed::{INDEXED_COUNT_PROPERTY, STATS_COLUMNS_PROPERTY};
use super::listing::table_of_commit;
use super::needs::name_needed_files;
use super::paths::LOG_FOLDER;
use super::properties::DELTA_PROPERTIES;
use super::snapshot::DeltaSnapshot;
use super::vacuum::restorable;
use crate::error::{Error, ErrorKind, Result, Topic};
use crate::formats::markers::{DELTA_MARKER, ICEBERG_MARKER, TABLE_MARKERS};
use crate::host::{DAY, Host, SystemHost};
use crate::settings::FormatProperties;
use crate::storage::Folder;
use crate::table::{
    Catalog, ChangeQuery, ChangeVisitor, ChangesRead, FileVisitor, NeedsQuery, Search, Snapshot,
    Table, TableFormat, TableMarker, Visit, search_folders,
};

/// The Delta tables in and under a folder.
pub struct FolderCatalog {
    pub root: Folder,
    pub scope: String,
    pub host: Arc<dyn Host>,
}

impl Catalog for FolderCatalog {
    fn search<'a>(&'a self, search: Search<'a>) -> BoxStream<'a, Visit> {
        search_folders(
            &self.root,
            DELTA_MARKER,
            Some(ICEBERG_MARKER),
            BTreeSet::new(),
            search,
        )
    }

    fn open(&self, prefix: &str) -> Table {
        Table {
            root: self.root.at(prefix),
            scope: self.scope.clone(),
            format: Arc::new(Delta),
            host: self.host.clone(),
            cache: None,
            others: None,
            copied_commit: None,
            is_about_to_commit: false,
        }
    }

    fn table_changed_by<'a>(&self, key: &'a str) -> Option<&'a str> {
        table_of_commit(key)
    }
}

/// Whether the folder holds a Delta log that is not known to be a mirror.
pub async fn has_log_of_its_own(root: Folder) -> Result<bool> {
    if !DELTA_MARKER.is_in(root.clone()).await? {
        return Ok(false);
    }
    let (prefix, scope) = (root.prefix.clone(), String::new());
    let table = FolderCatalog {
        root,
        scope,
        host: Arc::new(SystemHost),
    }
    .open(&prefix);
    match DeltaSnapshot::load(&table).await {
        Ok(snapshot) => Ok(snapshot.state.mark_of_a_mirror().is_none()),
        Err(error) if error.is_permanent() => Ok(true),
        Err(error) => Err(error),
    }
}

/// Says so if a folder without a log is an Iceberg table.
async fn explained<T>(table: &Table, result: Result<T>) -> Result<T> {
    let has_no_log = result
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::NotATable);
    if has_no_log && ICEBERG_MARKER.is_in(table.root.clone()).await? {
        return Err(Error::not_a_table(
            "it is an Iceberg table, and only its catalog knows what is committed",
        )
        .with_topic(Topic::NeedsCatalog)
        .with_remedy("add --catalog glue or --catalog URL, or --catalog hadoop if it has none"));
    }
    result
}

struct Delta;

#[async_trait]
impl TableFormat for Delta {
    fn metadata_folder(&self) -> &'static str {
        LOG_FOLDER
    }

    fn has_log(&self) -> bool {
        true
    }

    fn table_markers(&self) -> &'static [TableMarker] {
        TABLE_MARKERS
    }

    fn properties(&self) -> &'static FormatProperties {
        &DELTA_PROPERTIES
    }

    fn statistics_advice(&self) -> String {
        format!("{STATS_COLUMNS_PROPERTY} or {INDEXED_COUNT_PROPERTY} covers")
    }

    fn least_orphan_age(&self) -> Duration {
        DAY
    }

    async fn name_needed_files(
        &self,
        table: &Table,
        query: &NeedsQuery,
        visit: FileVisitor<'_>,
    ) -> Result<String> {
        explained(table, name_needed_files(table, query, visit).await).await
    }

    async fn restorable(&self, table: &Table, keys: Vec<String>) -> Result<Vec<String>> {
        explained(table, restorable(table, keys).await).await
    }

    async fn load(
        &self,
        table: &Table,
        earlier: Option<Arc<dyn Snapshot>>,
    ) -> Result<Arc<dyn Snapshot>> {
        let earlier = earlier.map(|snapshot| snapshot as Arc<dyn Any + Send + Sync>);
        let earlier = earlier.and_then(|snapshot| snapshot.downcast::<DeltaSnapshot>().ok());
        let snapshot = DeltaSnapshot::refresh(table, earlier.map(Arc::unwrap_or_clone)).await;
        Ok(Arc::new(explained(table, snapshot).await?))
    }

    async fn changes(
        &self,
        table: &Table,
        query: ChangeQuery<'_>,
        visit: ChangeVisitor<'_>,
    ) -> Result<ChangesRead> {
        read_changes(table, query, visit).await
    }
}
