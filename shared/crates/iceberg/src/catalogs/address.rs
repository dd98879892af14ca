//! From what `--catalog` says to a catalog.

use std::sync::Arc;

use dredger_base::{Error, Result};

use super::glue::Glue;
use super::metastore::Metastore;
use super::rest::Rest;

/// `address` is `glue`, or the URL of a REST catalog. Nothing is sent until it is needed.
pub fn metastore_at(address: &str) -> Result<Arc<dyn Metastore>> {
    let address = address.trim();
    if address.eq_ignore_ascii_case("glue") {
        return Ok(Arc::new(Glue::default()));
    } else if address.to_lowercase().starts_with("http") {
        return Ok(Arc::new(Rest::new(address)?));
    }
    // The address is not repeated, since it may hold a password.
    Err(Error::usage("the catalog is not understood")
        .with_remedy("give glue, hadoop or the URL of a REST catalog"))
}
