//! What `--catalog` says.

use std::sync::Arc;

use dredger_base::Result;
use dredger_iceberg::{Metastore, metastore_at};

/// The catalog that a user has named.
#[derive(Clone)]
pub enum TableCatalog {
    /// Iceberg tables without a catalog, each given by its folder.
    Hadoop,
    Named(Arc<dyn Metastore>),
}

impl TableCatalog {
    /// `address` is `glue`, `hadoop` or the URL of a REST catalog.
    pub fn at(address: &str) -> Result<Self> {
        if address.trim().eq_ignore_ascii_case("hadoop") {
            return Ok(Self::Hadoop);
        }
        metastore_at(address).map(Self::Named)
    }
}
