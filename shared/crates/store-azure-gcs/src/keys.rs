//! Reads and sets the header that names a blob's encryption scope on Azure, or an object's KMS key on GCS.
//!
//! `object_store` shows neither, so the name travels beside a call, to and from the HTTP client under it.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method};
use object_store::azure::{AzureAuthorizer, AzureCredential, AzureCredentialProvider};
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse};

const AZURE_HEADER: &str = "x-ms-encryption-scope";
const GCS_HEADER: &str = "x-goog-encryption-kms-key-name";

tokio::task_local!(static KEY: RefCell<Option<String>>);

/// Runs a call of the library's whose writes are to be under `key`.
pub async fn under_key<T>(key: Option<String>, call: impl Future<Output = T>) -> T {
    KEY.scope(RefCell::new(key), call).await
}

/// Runs a call of the library's, and also returns the key that its reply named.
pub async fn with_key_seen<T>(call: impl Future<Output = T>) -> (T, Option<String>) {
    let watched = async { (call.await, KEY.with(RefCell::take)) };
    under_key(None, watched).await
}

/// How one cloud names keys.
#[derive(Clone, Debug)]
pub enum KeyHeader {
    /// With the account and its credentials, which are known once the library's client has been built.
    Azure(Arc<OnceLock<(String, AzureCredentialProvider)>>),
    Gcs,
}

impl KeyHeader {
    pub async fn add_to(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let is_write = matches!(*request.method(), Method::PUT | Method::POST);
        let key = KEY.try_with(|key| key.borrow().clone()).ok().flatten();
        let Some(key) = key.filter(|_| is_write) else {
            return Ok(());
        };
        let key = HeaderValue::from_str(&key)
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let Self::Azure(signer) = self else {
            // GCS takes the key when an upload begins, and not with its parts.
            if !request
                .uri()
                .query()
                .is_some_and(|it| it.contains("uploadId"))
            {
                request.headers_mut().insert(GCS_HEADER, key);
            }
            return Ok(());
        };
        request.headers_mut().insert(AZURE_HEADER, key);
        let Some((account, credentials)) = signer.get() else {
            return Ok(());
        };
        let credential = credentials.get_credential().await;
        let credential =
            credential.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        // The signature of an account's key covers the headers.
        if matches!(*credential, AzureCredential::AccessKey(_)) {
            request.headers_mut().remove(AUTHORIZATION);
            AzureAuthorizer::new(&credential, account).authorize(request);
        }
        Ok(())
    }

    pub fn note(&self, response: &HttpResponse) {
        let name = match self {
            Self::Azure(_) => AZURE_HEADER,
            Self::Gcs => GCS_HEADER,
        };
        let Some(named) = response.headers().get(name).and_then(|it| it.to_str().ok()) else {
            return;
        };
        // GCS reports a version of the key, but takes only the key. Azure's `$` marks the account's own.
        let key = named
            .split("/cryptoKeyVersions/")
            .next()
            .filter(|it| !it.starts_with('$'));
        let _ = KEY.try_with(|seen| seen.replace(key.map(String::from)));
    }
}
