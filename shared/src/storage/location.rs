//! Turning what a user types into a store and a key.

use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::{LocalStore, S3Store, Store, StoreId, aws_config};
use crate::error::{Error, Result};
use crate::text::password_in;

const URL_FORMS: &str = "s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, \
                         abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH or \
                         abfss://WORKSPACE@onelake.dfs.fabric.microsoft.com/PATH";

/// A prefix of a store.
#[derive(Clone)]
pub struct Folder {
    pub store: Arc<dyn Store>,
    /// Empty, or ending in `/`.
    pub prefix: String,
}

impl PartialEq for Folder {
    fn eq(&self, other: &Self) -> bool {
        self.store.id() == other.store.id() && self.prefix == other.prefix
    }
}

impl Folder {
    pub fn new(store: Arc<dyn Store>, key: &str) -> Self {
        let key = key.trim_matches('/');
        Self {
            store,
            prefix: if key.is_empty() {
                String::new()
            } else {
                format!("{key}/")
            },
        }
    }

    /// Opens a cloud's URL, a `file:` URL or a path to an existing folder.
    pub async fn open(location: &str) -> Result<Self> {
        if let Some((id, key)) = split_typed_url(location)? {
            let store = open_store(&id).await;
            return Ok(Self::new(
                store.map_err(|error| error.about(id.url(&key)))?,
                &key,
            ));
        }
        let path = local_path(location)?.canonicalize().map_err(|error| {
            let may_be_a_name = location.contains('.') && !location.contains('/');
            let remedy = match may_be_a_name {
                true => "check the path, or if it is a table's name, add --catalog",
                false => "check the path",
            };
            Error::not_a_table(format!("cannot open the folder: {error}"))
                .with_remedy(remedy)
                .about(location)
        })?;
        let key = path.to_str().ok_or_else(|| {
            Error::usage("the path is not UTF-8")
                .with_remedy("rename it")
                .about(location)
        })?;
        Ok(Self::new(Arc::new(LocalStore), key))
    }

    /// Another folder of the same store. `prefix` is empty, or ends in `/`.
    pub fn at(&self, prefix: impl Into<String>) -> Self {
        Self {
            store: self.store.clone(),
            prefix: prefix.into(),
        }
    }

    /// Whether `other` is this folder or lies under it.
    pub fn holds(&self, other: &Self) -> bool {
        self.store.id() == other.store.id() && other.prefix.starts_with(&self.prefix)
    }

    pub fn key(&self, relative: &str) -> String {
        format!("{}{relative}", self.prefix)
    }

    pub fn url(&self) -> String {
        self.store.url(self.prefix.trim_end_matches('/'))
    }
}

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

async fn open_store(id: &StoreId) -> Result<Arc<dyn Store>> {
    match id {
        StoreId::Local => Ok(Arc::new(LocalStore)),
        StoreId::S3 { bucket } => Ok(Arc::new(S3Store::new(&aws_config().await, bucket)?)),
        #[cfg(feature = "azure-gcs")]
        StoreId::Azure { container, account } => {
            let store = super::azure_gcs::open_azure(id, container, account.as_ref())?;
            Ok(Arc::new(store))
        }
        #[cfg(feature = "azure-gcs")]
        StoreId::Gcs { bucket } => Ok(Arc::new(super::azure_gcs::open_gcs(id, bucket)?)),
        #[cfg(not(feature = "azure-gcs"))]
        StoreId::Azure { .. } | StoreId::Gcs { .. } => {
            Err(Error::usage("this build cannot reach Azure or GCS")
                .with_remedy("build it with the feature azure-gcs"))
        }
    }
}

fn local_path(location: &str) -> Result<PathBuf> {
    match location.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = rest
                .strip_prefix("//localhost")
                .or(rest.strip_prefix("//"))
                .unwrap_or(rest);
            Ok(percent_decode_str(path).decode_utf8_lossy().as_ref().into())
        }
        Some((_, rest)) if rest.starts_with("//") => {
            Err(Error::usage("this form of URL is not supported")
                .with_remedy(format!("give a folder, {URL_FORMS}"))
                .with_remedy(
                    "for another host of Azure's, use az:// and set AZURE_STORAGE_ENDPOINT",
                )
                .about(location))
        }
        _ => Ok(location.into()),
    }
}
