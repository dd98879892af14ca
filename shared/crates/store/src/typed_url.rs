//! URLs as users type them.

use dredger_base::{Error, Result, password_in};
use percent_encoding::percent_decode_str;

use crate::contract::StoreId;

pub const URL_FORMS: &str = "s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, \
                         abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH or \
                         abfss://WORKSPACE@onelake.dfs.fabric.microsoft.com/PATH";

/// The store and the key that a user means by a cloud's URL. `None` if `location` is no such URL.
pub fn split_typed_url(location: &str) -> Result<Option<(StoreId, String)>> {
    let location = location.trim();
    let is_web_address = location.to_lowercase().starts_with("http");
    let has_token = location.contains("sig=") && location.contains('?');
    if location.contains("://") && has_token {
        // The message leaves the token out.
        let address = location.split('?').next().unwrap_or_default();
        return Err(Error::usage("the URL holds a SAS token")
            .with_remedy("take it out, and set AZURE_STORAGE_SAS_TOKEN")
            .about(address));
    }
    if location
        .split_once("://")
        .is_some_and(|(_, rest)| password_in(rest).is_some())
    {
        return Err(Error::usage("the URL holds a password")
            .with_remedy("take it out, and give credentials in the cloud's usual variables")
            .about(location));
    }
    let Some((id, key)) = StoreId::split_url(location) else {
        return Ok(None);
    };
    if id.name() == Some("") {
        return Err(Error::usage("the URL has no bucket or container")
            .with_remedy(format!("write {URL_FORMS}"))
            .about(location));
    }
    // Only a web address is encoded. In the other forms `%` is part of a key.
    let key = if is_web_address {
        percent_decode_str(key).decode_utf8_lossy().into_owned()
    } else {
        key.to_owned()
    };
    Ok(Some((id, key)))
}
