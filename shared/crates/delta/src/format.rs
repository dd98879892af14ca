//! Delta as a table format.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use dredger_base::{DAY, Error, ErrorKind, Result, SystemHost, Topic};
use dredger_store::Folder;
use dredger_table::{
    ChangeQuery, ChangeVisitor, ChangesRead, DELTA_MARKER, FileVisitor, ICEBERG_MARKER, NeedsQuery,
    Profile, Table, TableFormat, Workable,
};

use crate::log::LOG_FOLDER;
use crate::schema::{DELTA_PROPERTIES, INDEXED_COUNT_PROPERTY, STATS_COLUMNS_PROPERTY};
use crate::snapshot::{DeltaSnapshot, read_changes};
use crate::vacuum::{name_needed_files, restorable};

/// Whether the folder holds a Delta log that is not known to be a mirror.
pub async fn has_log_of_its_own(root: Folder) -> Result<bool> {
    if !DELTA_MARKER.is_in(root.clone()).await? {
        return Ok(false);
    }
    let table = Table::new(root, String::new(), &DELTA_PROFILE, Arc::new(SystemHost));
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

pub static DELTA_PROFILE: Profile = Profile {
    metadata_folder: LOG_FOLDER,
    self_cleaned_folder: Some(LOG_FOLDER),
    needs_catalog: false,
    commits_settle: true,
    has_second_reader: true,
    least_orphan_age: DAY,
    statistics_advice: || format!("{STATS_COLUMNS_PROPERTY} or {INDEXED_COUNT_PROPERTY} covers"),
    properties: &DELTA_PROPERTIES,
};

/// The format of every Delta table.
pub struct Delta;

#[async_trait]
impl TableFormat for Delta {
    fn profile(&self) -> &'static Profile {
        &DELTA_PROFILE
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
        earlier: Option<Arc<dyn Workable>>,
    ) -> Result<Arc<dyn Workable>> {
        let earlier = earlier.map(|snapshot| snapshot as Arc<dyn Any + Send + Sync>);
        let earlier = earlier.and_then(|snapshot| snapshot.downcast::<DeltaSnapshot>().ok());
        let snapshot = DeltaSnapshot::refresh(table, earlier.map(Arc::unwrap_or_clone)).await;
        Ok(Arc::new(explained(table, snapshot).await?))
    }

    async fn load_pinned(&self, table: &Table, pin: &str) -> Result<Option<Arc<dyn Workable>>> {
        let snapshot = DeltaSnapshot::from_pin(table, pin).await?;
        Ok(snapshot.map(|snapshot| Arc::new(snapshot) as _))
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
