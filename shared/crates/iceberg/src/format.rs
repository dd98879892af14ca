//! Iceberg as a table format.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use dredger_base::{DAY, Result};
use dredger_table::{
    ChangeQuery, ChangeVisitor, ChangesRead, FileVisitor, NeedsQuery, Profile, Table, TableFormat,
    Workable,
};

use crate::files::read_changes;
use crate::metadata::{ICEBERG_PROPERTIES, METADATA_FOLDER};
use crate::outputs::MODE_PROPERTY;
use crate::ownership::HasDeltaTable;
use crate::seams::IcebergSnapshot;
use crate::vacuum::{name_files_of_entry, restorable};
use crate::version::{Registry, Version};

pub static ICEBERG_PROFILE: Profile = Profile {
    metadata_folder: METADATA_FOLDER,
    self_cleaned_folder: None,
    needs_catalog: true,
    commits_settle: false,
    has_second_reader: false,
    // Kafka Connect names the files that it has yet to commit only in its own topic, so age alone protects them.
    least_orphan_age: DAY.saturating_mul(3),
    statistics_advice: || format!("has bounds under {MODE_PROPERTY}"),
    properties: &ICEBERG_PROPERTIES,
};

/// The format of the one table that `registry` knows.
pub struct Iceberg {
    pub registry: Arc<dyn Registry>,
    pub has_delta_table: HasDeltaTable,
}

#[async_trait]
impl TableFormat for Iceberg {
    fn profile(&self) -> &'static Profile {
        &ICEBERG_PROFILE
    }

    async fn name_needed_files(
        &self,
        table: &Table,
        query: &NeedsQuery,
        visit: FileVisitor<'_>,
    ) -> Result<String> {
        name_files_of_entry(table, &*self.registry, query, visit).await
    }

    async fn restorable(&self, table: &Table, keys: Vec<String>) -> Result<Vec<String>> {
        restorable(table, keys).await
    }

    async fn load(
        &self,
        table: &Table,
        earlier: Option<Arc<dyn Workable>>,
    ) -> Result<Arc<dyn Workable>> {
        let earlier = earlier.map(|snapshot| snapshot as Arc<dyn Any + Send + Sync>);
        let earlier = earlier.and_then(|snapshot| snapshot.downcast::<IcebergSnapshot>().ok());
        let earlier = earlier.as_ref().map(|it| &*it.version);
        let version = Version::load(table, self.registry.clone(), earlier).await?;
        let snapshot = IcebergSnapshot::new(version, self.has_delta_table);
        Ok(Arc::new(snapshot))
    }

    async fn load_pinned(&self, table: &Table, pin: &str) -> Result<Option<Arc<dyn Workable>>> {
        let current = Version::load(table, self.registry.clone(), None).await?;
        let pinned = current.set_back_to(pin)?;
        Ok(pinned.map(|it| Arc::new(IcebergSnapshot::new(it, self.has_delta_table)) as _))
    }

    async fn changes(
        &self,
        table: &Table,
        query: ChangeQuery<'_>,
        visit: ChangeVisitor<'_>,
    ) -> Result<ChangesRead> {
        let version = Version::load(table, self.registry.clone(), None).await?;
        read_changes(&version, &query.after, visit).await
    }
}
