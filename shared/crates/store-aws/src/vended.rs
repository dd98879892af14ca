//! Access to a table's files with the credentials that its catalog hands out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use aws_config::Region;
use aws_credential_types::Credentials;
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use dredger_base::Result;
use dredger_store::{Folder, split_s3_url};

use crate::config::aws_config_over;
use crate::s3::S3Store;

/// A catalog's settings for a table's storage.
type StorageSettings = BTreeMap<String, String>;

/// Hands out credentials that expire.
#[async_trait]
pub trait Vendor: Send + Sync {
    async fn renew(&self) -> Result<StorageSettings>;
}

fn credentials_in(settings: &StorageSettings) -> Option<Credentials> {
    let millis = settings
        .get("s3.session-token-expires-at-ms")
        .and_then(|text| text.parse().ok());
    Some(Credentials::new(
        settings.get("s3.access-key-id")?,
        settings.get("s3.secret-access-key")?,
        settings.get("s3.session-token").cloned(),
        millis.and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis))),
        "catalog",
    ))
}

/// `None` without credentials among `settings`. The catalog's endpoint is then ignored, so that the user's own
/// credentials go only where the user has said.
pub async fn open_vended(
    location: &str,
    settings: &StorageSettings,
    vendor: Arc<dyn Vendor>,
) -> Result<Option<Folder>> {
    let Some((bucket, key)) = split_s3_url(location).filter(|_| credentials_in(settings).is_some())
    else {
        return Ok(None);
    };
    let provider = provide_credentials_fn(move || {
        let vendor = vendor.clone();
        async move {
            let renewed = vendor.renew().await;
            let settings = renewed.map_err(CredentialsError::provider_error)?;
            credentials_in(&settings)
                .ok_or_else(|| CredentialsError::provider_error("the catalog gave none"))
        }
    });
    let mut loader = aws_config::from_env().credentials_provider(provider);
    if let Some(region) = settings.get("client.region").or(settings.get("s3.region")) {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(endpoint) = settings.get("s3.endpoint") {
        loader = loader.endpoint_url(endpoint);
    }
    let store = S3Store::new(&aws_config_over(loader).await, bucket)?;
    Ok(Some(Folder::new(Arc::new(store), key)))
}
