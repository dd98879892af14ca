//! Reads an object, or a range of one.

use std::time::Duration;

use aws_sdk_s3::error::ConnectorError;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::get_object::{GetObjectError, GetObjectOutput};
use bytes::Bytes;

use super::{S3Store, status, unquote};
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::retry::{Traffic, attempt_patiently, within};
use crate::storage::{Encryption, Object};

const RANGE_NOT_SATISFIABLE: u16 = 416;

type ReadError = SdkError<GetObjectError>;

impl S3Store {
    pub(super) async fn read(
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
                encryption: Encryption::default(),
            })),
            Err(error) => Err(self.failed("read", key, &error)),
        }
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
    let encryption = Encryption {
        method: response
            .server_side_encryption()
            .map(|method| method.as_str().into()),
        key: response.ssekms_key_id().map(String::from),
        uses_bucket_key: response.bucket_key_enabled(),
    };
    Ok(Ok(Object {
        bytes: bytes.into(),
        etag: unquote(response.e_tag()),
        encryption,
    }))
}
