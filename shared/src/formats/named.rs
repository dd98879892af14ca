//! Tables that are reached through the catalog that a user names.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::catalog;
use super::iceberg::{Hadoop, Metastore, Registered, TableName, iceberg_format, metastore_at};
use super::markers::{DELTA_MARKER, ICEBERG_MARKER};
use crate::error::{Error, Result};
use crate::host::SystemHost;
use crate::storage::Folder;
use crate::table::{Found, Search, Table, search_folders};

const TABLES_AT_ONCE: usize = 8;

/// What `--catalog` says.
#[derive(Clone)]
pub enum TableCatalog {
    /// Iceberg tables without a catalog, each given by its folder.
    Hadoop,
    Named(Arc<dyn Metastore>),
}

/// A table, or else its name and the reason why it could not be opened.
pub type Opened = std::result::Result<Table, (String, Error)>;

fn delta_table(folder: Folder) -> Table {
    catalog(folder.clone(), String::new(), Arc::new(SystemHost)).open(&folder.prefix)
}

fn hadoop_table(folder: Folder) -> Table {
    Table {
        format: iceberg_format(Arc::new(Hadoop)),
        ..delta_table(folder)
    }
}

async fn open_by_name(metastore: Arc<dyn Metastore>, name: TableName) -> Result<Table> {
    let Registered { folder, is_iceberg } = metastore
        .open(&name)
        .await
        .map_err(|error| error.about(&name))?;
    let table = delta_table(folder);
    Ok(if is_iceberg {
        Table {
            format: iceberg_format(metastore.registry(name)),
            ..table
        }
    } else {
        table
    })
}

impl TableCatalog {
    /// `address` is `glue`, `hadoop` or the URL of a REST catalog.
    pub fn at(address: &str) -> Result<Self> {
        if address.trim().eq_ignore_ascii_case("hadoop") {
            return Ok(Self::Hadoop);
        }
        metastore_at(address).map(Self::Named)
    }

    /// A catalog that is set for a whole shell must not stop its user from naming a Delta table by its place.
    pub fn is_needed_for(&self, table: &str) -> Result<bool> {
        if matches!(self, Self::Hadoop) {
            return Ok(true);
        }
        let is_a_place = table.contains('/') || table.starts_with('.');
        if !is_a_place && Path::new(table).is_dir() {
            let remedy = "begin a folder with ./, or put a part of a name in double quotes";
            return Err(
                Error::usage("it could be a folder here, or a name in the catalog")
                    .with_remedy(remedy)
                    .about(table),
            );
        }
        Ok(!is_a_place)
    }

    pub async fn open(&self, table: &str) -> Result<Table> {
        match self {
            Self::Hadoop => {
                let folder = Folder::open(table).await?;
                let is_delta = DELTA_MARKER.is_in(folder.clone()).await?
                    && !ICEBERG_MARKER.is_in(folder.clone()).await?;
                Ok(if is_delta {
                    delta_table(folder)
                } else {
                    hadoop_table(folder)
                })
            }
            Self::Named(metastore) => {
                open_by_name(metastore.clone(), TableName::parse(table)?).await
            }
        }
    }

    /// Every table in or under a namespace, or for Hadoop a folder.
    pub async fn open_all(&self, place: &str) -> Result<Vec<Opened>> {
        let Self::Named(metastore) = self else {
            return Ok(hadoop_tables_under(&Folder::open(place).await?).await);
        };
        let listed = metastore
            .list(&TableName::parts(place)?)
            .await
            .map_err(|error| error.about(place))?;
        let open = |name: TableName| async move {
            open_by_name(metastore.clone(), name.clone())
                .await
                .map_err(|error| (name.to_string(), error))
        };
        Ok(stream::iter(listed)
            .map(|it| open(it.name))
            .buffered(TABLES_AT_ONCE)
            .collect()
            .await)
    }
}

pub async fn hadoop_tables_under(root: &Folder) -> Vec<Opened> {
    let mut tables = Vec::new();
    let mut visits = search_folders(
        root,
        ICEBERG_MARKER,
        Default::default(),
        Search::everything(),
    );
    while let Some(visit) = visits.next().await {
        match visit.found {
            Found::Nothing | Found::Barren(_) => {}
            Found::Table(prefix) => tables.push(Ok(hadoop_table(root.at(prefix)))),
            Found::Problem(prefix, error) => tables.push(Err((root.at(prefix).url(), error))),
        }
    }
    tables
}
