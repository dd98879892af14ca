//! Writes an object in one request, under a condition and with its protection.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{ChecksumAlgorithm, ServerSideEncryption};
use bytes::Bytes;
use dredger_base::Result;
use dredger_store::{Protection, Put, PutMode};

use super::client::{S3Store, status};
use crate::retry::{Traffic, send_patiently};

const FORBIDDEN: u16 = 403;

pub fn if_none_match(mode: &PutMode) -> Option<String> {
    (*mode == PutMode::Create).then(|| "*".into())
}

pub fn if_match(mode: &PutMode) -> Option<String> {
    match mode {
        PutMode::Replace(etag) => Some(format!("\"{etag}\"")),
        _ => None,
    }
}

/// Whether `error` says that the condition failed, or that a rival write was in flight.
pub fn is_lost<E: ProvideErrorMetadata>(mode: &PutMode, error: &SdkError<E>) -> bool {
    let has_failed = matches!(status(error), Some(409 | 412)) || error.code() == Some("NoSuchKey");
    *mode != PutMode::Overwrite && has_failed
}

pub fn method_header(protection: &Protection) -> Option<ServerSideEncryption> {
    protection.method.as_deref().map(ServerSideEncryption::from)
}

impl S3Store {
    /// Sends a write with the protection of its inputs.
    ///
    /// S3 reports its own encryption for every object that has no KMS key. Asking for that would override a bucket's
    /// stronger default, so such a write first goes without a header. It gets one only if a policy then refuses it.
    pub(crate) async fn send_encrypted<T, E, F>(
        &self,
        traffic: Traffic,
        wanted: &Protection,
        send: impl Fn(Protection) -> F,
    ) -> Result<T, SdkError<E>>
    where
        E: ProvideErrorMetadata,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        if wanted.key.is_some() {
            return send_patiently(traffic, || send(wanted.clone())).await;
        }
        let demanded = self
            .policy_key
            .clone()
            .map_or_else(|| wanted.clone(), Protection::with_key);
        match send_patiently(traffic, || send(Protection::default())).await {
            Err(error) if status(&error) == Some(FORBIDDEN) && demanded.method.is_some() => {}
            result => return result,
        }
        send_patiently(traffic, || send(demanded.clone())).await
    }

    pub(crate) async fn put_object(
        &self,
        key: &str,
        bytes: &Bytes,
        mode: &PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        let send = |encryption: Protection| {
            self.client
                .put_object()
                .bucket(&self.bucket)
                .key(key)
                .body(bytes.clone().into())
                .checksum_algorithm(ChecksumAlgorithm::Crc32)
                .set_tagging(protection.tags.clone())
                .set_if_none_match(if_none_match(mode))
                .set_if_match(if_match(mode))
                .set_server_side_encryption(method_header(&encryption))
                .set_ssekms_key_id(encryption.key)
                .set_bucket_key_enabled(encryption.uses_bucket_key)
                .send()
        };
        match self
            .send_encrypted(Traffic::Write(bytes.len()), protection, send)
            .await
        {
            Ok(_) => Ok(Put::Written),
            Err(error) if is_lost(mode, &error) => Ok(Put::Lost),
            Err(error) => Err(self.failed("write", key, error)),
        }
    }
}
