//! Reads an object, or a range of one.

use std::time::Duration;

use aws_sdk_s3::error::{ConnectorError, ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::get_object::{GetObjectError, GetObjectOutput};
use bytes::Bytes;
use dredger_base::{Error, Result, limits};
use dredger_store::{Object, Protection};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::client::{S3Store, status, unquote};
use crate::retry::{Traffic, attempt_patiently, send_patiently, within};

const RANGE_NOT_SATISFIABLE: u16 = 416;

type ReadError = SdkError<GetObjectError>;

impl S3Store {
    pub(crate) async fn read(
        &self,
        key: &str,
        range: Option<String>,
        limit: u64,
    ) -> Result<Option<Object>> {
        let request = &self
            .client
            .get_object()
            .bucket(&self.bucket)
            .key(key)
            .set_range(range);
        let attempt = |patience| async move {
            let response = within(patience, request.clone().send()).await??;
            receive(response, limit, patience).await
        };
        match attempt_patiently(Traffic::Read, attempt).await {
            Ok(object) => object
                .map(Some)
                .map_err(|error| error.about(self.url_of(key))),
            Err(error) if error.code() == Some("NoSuchKey") => Ok(None),
            Err(error) if error.code() == Some("InvalidObjectState") => {
                let archived = Error::damaged("it is archived")
                    .with_remedy("restore it to a readable storage class");
                Err(archived.about(self.url_of(key)))
            }
            Err(error) if status(&error) == Some(RANGE_NOT_SATISFIABLE) => Ok(Some(Object {
                bytes: Bytes::new(),
                etag: String::new(),
                protection: Protection::default(),
                labels: Vec::new(),
            })),
            Err(error) => Err(self.failed("read", key, error)),
        }
    }

    /// As the header of a write takes them.
    pub(crate) async fn read_tags(&self, key: &str) -> Result<Option<String>> {
        let request = self
            .client
            .get_object_tagging()
            .bucket(&self.bucket)
            .key(key);
        let reply = send_patiently(Traffic::Read, || request.clone().send()).await;
        let reply = reply.map_err(|error| self.failed("read the tags of", key, error))?;
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let tags = reply.tag_set().iter();
        let mut pairs: Vec<String> = tags
            .map(|tag| format!("{}={}", encode(tag.key()), encode(tag.value())))
            .collect();
        pairs.sort_unstable();
        Ok((!pairs.is_empty()).then(|| pairs.join("&")))
    }
}

/// The outer error is the network's, and worth another attempt. The inner one refuses an object over the limit.
async fn receive(
    mut response: GetObjectOutput,
    limit: u64,
    patience: Duration,
) -> Result<Result<Object>, ReadError> {
    let length = response.content_length().unwrap_or_default().unsigned_abs();
    if let Err(too_large) = limits::check("the file", length, limit) {
        return Ok(Err(too_large));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    while let Some(Ok(chunk)) = within(patience, response.body.next()).await? {
        bytes.extend_from_slice(&chunk);
        if let Err(too_large) = limits::check("the file", bytes.len() as u64, limit) {
            return Ok(Err(too_large));
        }
    }
    if bytes.len() as u64 != length {
        return Err(SdkError::dispatch_failure(ConnectorError::io(
            "the download broke off".into(),
        )));
    }
    let protection = Protection {
        method: response
            .server_side_encryption()
            .map(|method| method.as_str().into()),
        key: response.ssekms_key_id().map(String::from),
        uses_bucket_key: response.bucket_key_enabled(),
        is_tagged: response.tag_count().is_some_and(|count| count > 0),
        ..Protection::default()
    };
    Ok(Ok(Object {
        bytes: bytes.into(),
        etag: unquote(response.e_tag()),
        protection,
        labels: response.metadata.unwrap_or_default().into_keys().collect(),
    }))
}
