//! Catalogs, which say where a table's current metadata is and change that atomically.

mod glue;
mod hadoop;
mod metadata_file;
mod name;
mod rest;
mod rest_client;
mod update;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

pub use self::hadoop::{Hadoop, check_not_a_pointer};
pub use self::metadata_file::{id_at_the_start, metadata_files_in, read_metadata_file};
pub use self::name::TableName;
pub use self::update::{Expired, Update};
use super::metadata::Metadata;
use super::version::Version;
use crate::error::{Error, Result};
use crate::storage::{Folder, Protection, Put, StoreId};
use crate::table::Table;

/// Where the catalog said that the current metadata is.
#[derive(Default)]
pub struct Pointer {
    pub metadata_path: String,
    /// The catalog's own record of the table, if a commit must send it back.
    pub record: Value,
    /// That of the metadata file, for the next to have too.
    pub protection: Protection,
}

/// One table's place in a catalog.
#[async_trait]
pub trait Registry: Send + Sync {
    /// Asks afresh. `earlier` only saves parsing the same bytes again.
    async fn load(
        &self,
        table: &Table,
        earlier: Option<&Arc<Metadata>>,
    ) -> Result<(Arc<Metadata>, Pointer)>;

    /// Makes the update unless what it rests on has changed since `base`. After an error it may have been made, or may
    /// be made later.
    async fn commit(&self, base: &Version, update: &Update) -> Result<Put>;

    /// Fails unless the table's store can do its part in a commit.
    async fn check_store(&self, _base: &Version) -> Result<()> {
        Ok(())
    }

    /// Whether every writer's commit passes through it. If not, only the store can keep one from overwriting another.
    fn guards_commits(&self) -> bool {
        true
    }

    /// Refuses an entry that a service maintains or keeps up to date, or that may be one.
    async fn check_ownership(&self, _pointer: &Pointer) -> Result<()> {
        Ok(())
    }
}

/// A table that a catalog lists.
pub struct Listed {
    pub name: TableName,
    /// `None` if it takes a request of its own to learn.
    pub folder: Option<(StoreId, String)>,
    pub is_iceberg: bool,
}

/// A table that a catalog has.
pub struct Registered {
    /// For [`Folder::open`]. A catalog that called it would link every cloud's client into the functions.
    pub location: String,
    /// Its folder, if the catalog hands out credentials for it.
    pub vended: Option<Folder>,
    /// If not, it is a Delta table.
    pub is_iceberg: bool,
}

/// A catalog that knows tables by name.
#[async_trait]
pub trait Metastore: Send + Sync {
    /// The Iceberg and Delta tables in and under `namespace`. An empty one stands for the whole catalog.
    async fn list(&self, namespace: &[String]) -> Result<Vec<Listed>>;

    /// The store and the prefix of the table's folder, unless Dredger cannot reach it.
    async fn locate(&self, name: &TableName) -> Result<Option<(StoreId, String)>>;

    async fn open(&self, name: &TableName) -> Result<Registered>;

    fn registry(self: Arc<Self>, name: TableName) -> Arc<dyn Registry>;
}

/// `address` is `glue`, or the URL of a REST catalog. Nothing is sent until it is needed.
pub fn metastore_at(address: &str) -> Result<Arc<dyn Metastore>> {
    let address = address.trim();
    if address.eq_ignore_ascii_case("glue") {
        return Ok(Arc::new(glue::Glue::default()));
    } else if address.to_lowercase().starts_with("http") {
        return Ok(Arc::new(rest::Rest::new(address)?));
    }
    // The address is not repeated, since it may hold a password.
    Err(Error::usage("the catalog is not understood")
        .with_remedy("give glue, hadoop or the URL of a REST catalog"))
}
