//! Tables that are reached through the catalog that a user names.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::catalog;
use super::directory::{Directory, KnownTables, place_of};
use super::iceberg::{Hadoop, Listed, Metastore, TableName, iceberg_format, metastore_at};
use super::markers::{DELTA_MARKER, ICEBERG_MARKER};
use crate::error::{Error, Result};
use crate::host::SystemHost;
use crate::storage::{Folder, StoreId};
use crate::table::{Catalog, Table};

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
    without_a_catalog(&delta_table(folder))
}

/// The Iceberg table in the folder of `table`, for work that need not know its current metadata or finds it there.
pub fn without_a_catalog(table: &Table) -> Table {
    Table {
        format: iceberg_format(Arc::new(Hadoop)),
        ..table.clone()
    }
}

/// A table of a catalog, and where it lies.
#[derive(Clone)]
pub struct Located {
    pub name: TableName,
    pub store: StoreId,
    pub prefix: String,
    /// If not, the name only points at a folder.
    pub commits_through_the_catalog: bool,
}

async fn open_by_name(metastore: Arc<dyn Metastore>, name: TableName) -> Result<Table> {
    let about_it = |error: Error| error.about(&name);
    let registered = metastore.open(&name).await.map_err(about_it)?;
    let folder = match registered.vended {
        Some(folder) => folder,
        None => Folder::open(&registered.location).await.map_err(about_it)?,
    };
    let table = delta_table(folder);
    Ok(if registered.is_iceberg {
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

    /// Whether `text` is a folder or a URL, and not a name. A catalog that is set for a whole shell must not stop its
    /// user from giving those.
    pub fn takes_as_a_place(&self, text: &str) -> Result<bool> {
        let is_a_place =
            matches!(self, Self::Hadoop) || text.contains('/') || text.starts_with('.');
        if !is_a_place && Path::new(text).is_dir() {
            let cause = "it could be a folder here, or a name in the catalog";
            let remedy = "begin a folder with ./, or put a part of a name in double quotes";
            return Err(Error::usage(cause).with_remedy(remedy).about(text));
        }
        Ok(is_a_place)
    }

    /// The table that has this name, or lies at this place.
    pub async fn open(&self, table: &str) -> Result<Table> {
        match self {
            Self::Named(metastore) if !self.takes_as_a_place(table)? => {
                open_by_name(metastore.clone(), TableName::parse(table)?).await
            }
            _ => self.open_folder(Folder::open(table).await?).await,
        }
    }

    async fn open_folder(&self, folder: Folder) -> Result<Table> {
        let is_hadoop = matches!(self, Self::Hadoop);
        if is_hadoop && Hadoop::is_in(&folder).await? {
            return Ok(hadoop_table(folder));
        } else if !ICEBERG_MARKER.is_in(folder.clone()).await? {
            return Ok(delta_table(folder));
        } else if is_hadoop {
            // Loading it will say what is wrong with its layout.
            return Ok(hadoop_table(folder));
        }
        let (tables, mut problems) = self.tables_under(&folder).await?;
        let table = tables.open(&folder.prefix);
        if table.format.has_log() && !DELTA_MARKER.is_in(folder.clone()).await? {
            let unknown =
                Error::not_a_table("the catalog has no table here").with_remedy("check --catalog");
            return Err(problems.pop().unwrap_or(unknown.about(folder.url())));
        }
        Ok(table)
    }

    /// The tables of both formats in and under `root`, and why any others of the catalog's are left alone.
    async fn tables_under(&self, root: &Folder) -> Result<(Arc<dyn Catalog>, Vec<Error>)> {
        let directory = Arc::new(Directory::new(self.clone()));
        let listing = directory
            .list(std::slice::from_ref(root), &KnownTables::new())
            .await?;
        *directory.known() = listing.tables;
        Ok((
            directory.tables_under(root.clone(), String::new(), Arc::new(SystemHost)),
            listing.problems,
        ))
    }

    /// Every table of the catalog that Dredger can reach. Hadoop has none.
    pub async fn locate_all(&self) -> Result<Vec<Located>> {
        let Self::Named(metastore) = self else {
            return Ok(Vec::new());
        };
        let locate = |table: Listed| async move {
            let place = place_of(&**metastore, &table).await?;
            Ok::<_, Error>(place.map(|(store, prefix)| Located {
                name: table.name,
                store,
                prefix,
                commits_through_the_catalog: table.is_iceberg,
            }))
        };
        let located = stream::iter(metastore.list(&[]).await?)
            .map(locate)
            .buffered(TABLES_AT_ONCE);
        let located: Vec<_> = located.try_collect().await?;
        Ok(located.into_iter().flatten().collect())
    }

    pub async fn open_located(&self, table: &Located) -> Result<Table> {
        match self {
            Self::Named(metastore) => open_by_name(metastore.clone(), table.name.clone()).await,
            Self::Hadoop => Folder::open(&table.store.url(&table.prefix))
                .await
                .map(hadoop_table),
        }
    }

    /// Every table in or under a namespace. Hadoop has none.
    pub(crate) async fn open_all(&self, namespace: &str) -> Result<Vec<Opened>> {
        let Self::Named(metastore) = self else {
            return Ok(Vec::new());
        };
        let listed = metastore
            .list(&TableName::parts(namespace)?)
            .await
            .map_err(|error| error.about(namespace))?;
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
