//! Writes an object in one request, under a condition and with its protection.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::{ChecksumAlgorithm, ServerSideEncryption};
use bytes::Bytes;

use super::{S3Store, status};
use crate::error::Result;
use crate::storage::{Protection, Put, PutMode, Traffic, send_patiently};

const FORBIDDEN: u16 = 403;

impl PutMode {
    pub(super) fn if_none_match(&self) -> Option<String> {
        (*self == Self::Create).then(|| "*".into())
    }

    pub(super) fn if_match(&self) -> Option<String> {
        match self {
            Self::Replace(etag) => Some(format!("\"{etag}\"")),
            _ => None,
        }
    }

    /// Whether `error` says that the condition failed, or that a rival write was in flight.
    pub(super) fn is_lost<E: ProvideErrorMetadata>(&self, error: &SdkError<E>) -> bool {
        let has_failed =
            matches!(status(error), Some(409 | 412)) || error.code() == Some("NoSuchKey");
        *self != Self::Overwrite && has_failed
    }
}

impl Protection {
    pub(super) fn method_header(&self) -> Option<ServerSideEncryption> {
        self.method.as_deref().map(ServerSideEncryption::from)
    }
}

impl S3Store {
    /// Sends a write with the protection of its inputs.
    ///
    /// S3 reports its own encryption for every object that has no KMS key. Asking for that would override a bucket's
    /// stronger default, so such a write first goes without a header. It gets one only if a policy then refuses it.
    pub(super) async fn send_encrypted<T, E, F>(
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

    pub(super) async fn put_object(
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
                .set_if_none_match(mode.if_none_match())
                .set_if_match(mode.if_match())
                .set_server_side_encryption(encryption.method_header())
                .set_ssekms_key_id(encryption.key)
                .set_bucket_key_enabled(encryption.uses_bucket_key)
                .send()
        };
        match self
            .send_encrypted(Traffic::Write(bytes.len()), protection, send)
            .await
        {
            Ok(_) => Ok(Put::Written),
            Err(error) if mode.is_lost(&error) => Ok(Put::Lost),
            Err(error) => Err(self.failed("write", key, &error)),
        }
    }
}
