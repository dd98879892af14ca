//! Iceberg as a table format.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::catalogs::Registry;
use super::changes::read_changes;
use super::metrics::MODE_PROPERTY;
use super::needs::name_files_of_entry;
use super::properties::ICEBERG_PROPERTIES;
use super::snapshot::IcebergSnapshot;
use super::vacuum::restorable;
use super::version::Version;
use crate::error::Result;
use crate::formats::markers::TABLE_MARKERS;
use crate::host::DAY;
use crate::settings::FormatProperties;
use crate::table::{
    ChangeQuery, ChangeVisitor, ChangesRead, FileVisitor, NeedsQuery, Snapshot, Table, TableFormat,
    TableMarker,
};

pub const METADATA_FOLDER: &str = "metadata/";

pub fn is_metadata_file(path: &str) -> bool {
    path.ends_with(".metadata.json") || path.ends_with(".metadata.json.gz")
}

/// The prefix of the table that may be about to commit, if `key` is that of a metadata file.
pub fn table_of_metadata(key: &str) -> Option<&str> {
    let folder = &key[..=key.rfind('/')?];
    let table = folder.strip_suffix(METADATA_FOLDER)?;
    (is_metadata_file(key) && (table.is_empty() || table.ends_with('/'))).then_some(table)
}

/// The format of the one table that `registry` knows.
pub fn iceberg_format(registry: Arc<dyn Registry>) -> Arc<dyn TableFormat> {
    Arc::new(Iceberg { registry })
}

struct Iceberg {
    registry: Arc<dyn Registry>,
}

#[async_trait]
impl TableFormat for Iceberg {
    fn metadata_folder(&self) -> &'static str {
        METADATA_FOLDER
    }

    fn has_log(&self) -> bool {
        false
    }

    fn table_markers(&self) -> &'static [TableMarker] {
        TABLE_MARKERS
    }

    fn properties(&self) -> &'static FormatProperties {
        &ICEBERG_PROPERTIES
    }

    fn statistics_advice(&self) -> String {
        format!("has bounds under {MODE_PROPERTY}")
    }

    /// Kafka Connect names the files that it has yet to commit only in its own topic, so age alone protects them.
    fn least_orphan_age(&self) -> Duration {
        DAY * 3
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
        earlier: Option<Arc<dyn Snapshot>>,
    ) -> Result<Arc<dyn Snapshot>> {
        let earlier = earlier.map(|snapshot| snapshot as Arc<dyn Any + Send + Sync>);
        let earlier = earlier.and_then(|snapshot| snapshot.downcast::<IcebergSnapshot>().ok());
        let version = Version::load(
            table,
            self.registry.clone(),
            earlier.as_ref().map(|it| &*it.version),
        )
        .await?;
        Ok(Arc::new(IcebergSnapshot::new(version)))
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
