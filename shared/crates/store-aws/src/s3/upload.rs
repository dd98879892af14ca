//! Multipart uploads.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use dredger_base::{Error, Result};
use dredger_store::{Extract, Protection, Put, PutMode, UnfinishedUpload, Upload};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;

use super::client::{S3Store, time};
use super::write::{if_match, if_none_match, is_lost, method_header};
use crate::retry::{Traffic, send_patiently};

/// The server may take as long to join the parts as it would to receive this many bytes.
const JOINING: Traffic = Traffic::Write(64 << 20);

/// The source of a copy travels in a header, which the SDK does not encode.
const ESCAPED_IN_SOURCE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// An object that S3 is receiving in parts.
pub struct MultipartUpload {
    store: S3Store,
    key: String,
    id: String,
    mode: PutMode,
    checksum: Option<ChecksumAlgorithm>,
    parts: Mutex<BTreeMap<i32, CompletedPart>>,
}

impl MultipartUpload {
    pub async fn start(
        store: S3Store,
        key: &str,
        mode: PutMode,
        protection: &Protection,
        checksum: Option<ChecksumAlgorithm>,
    ) -> Result<Self> {
        let send = |encryption: Protection| {
            store
                .client
                .create_multipart_upload()
                .bucket(&store.bucket)
                .key(key)
                .set_checksum_algorithm(checksum.clone())
                .set_tagging(protection.tags.clone())
                .set_server_side_encryption(method_header(&encryption))
                .set_ssekms_key_id(encryption.key)
                .set_bucket_key_enabled(encryption.uses_bucket_key)
                .send()
        };
        let response = store
            .send_encrypted(Traffic::Write(0), protection, send)
            .await;
        let response = response.map_err(|error| store.failed("write", key, error))?;
        let id = response.upload_id.unwrap_or_default();
        Ok(Self {
            store,
            key: key.into(),
            id,
            mode,
            checksum,
            parts: Mutex::default(),
        })
    }
}

#[async_trait]
impl Upload for MultipartUpload {
    async fn put_part(&self, index: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        let number = index as i32 + 1;
        let send = || {
            self.store
                .client
                .upload_part()
                .bucket(&self.store.bucket)
                .key(&self.key)
                .upload_id(&self.id)
                .part_number(number)
                .set_checksum_algorithm(self.checksum.clone())
                .body(bytes.clone().into())
                .send()
        };
        let response = send_patiently(Traffic::Write(bytes.len()), send).await;
        let response = response.map_err(|error| self.store.failed("write", &self.key, error))?;
        let part = CompletedPart::builder()
            .part_number(number)
            .set_e_tag(response.e_tag);
        self.parts.lock().await.insert(
            number,
            part.set_checksum_crc32(response.checksum_crc32).build(),
        );
        Ok(())
    }

    async fn copy_part(&self, index: usize, extract: &Extract) -> Result<()> {
        let number = index as i32 + 1;
        let source_key = utf8_percent_encode(&extract.key, ESCAPED_IN_SOURCE).to_string();
        let last_byte = extract.range.end.saturating_sub(1);
        let request = self
            .store
            .client
            .upload_part_copy()
            .bucket(&self.store.bucket)
            .key(&self.key)
            .upload_id(&self.id)
            .part_number(number)
            .copy_source(format!("{}/{source_key}", self.store.bucket))
            .copy_source_range(format!("bytes={}-{last_byte}", extract.range.start))
            .copy_source_if_match(format!("\"{}\"", extract.etag));
        // A copy is given as long as an upload of its size. The SDK finds an error inside a 200 reply, and its code
        // decides whether the request is sent again.
        let traffic = Traffic::Write(extract.size() as usize);
        let response = send_patiently(traffic, || request.clone().send()).await;
        let response = response.map_err(|error| self.store.failed("copy", &extract.key, error))?;
        // A server that does not know the headers takes the request for an empty part.
        let Some(etag) = response.copy_part_result.and_then(|result| result.e_tag) else {
            return Err(Error::refused("the server does not copy parts"));
        };
        let part = CompletedPart::builder().part_number(number).e_tag(etag);
        self.parts.lock().await.insert(number, part.build());
        Ok(())
    }

    async fn finish(&self) -> Result<Put> {
        let parts = self.parts.lock().await.values().cloned().collect();
        let request = self
            .store
            .client
            .complete_multipart_upload()
            .bucket(&self.store.bucket)
            .key(&self.key)
            .upload_id(&self.id)
            .multipart_upload(
                CompletedMultipartUpload::builder()
                    .set_parts(Some(parts))
                    .build(),
            )
            .set_if_none_match(if_none_match(&self.mode))
            .set_if_match(if_match(&self.mode));
        match send_patiently(JOINING, || request.clone().send()).await {
            Ok(_) => Ok(Put::Written),
            Err(error) if is_lost(&self.mode, &error) => self.abort().await.map(|()| Put::Lost),
            Err(error) => Err(self.store.failed("write", &self.key, error)),
        }
    }

    async fn abort(&self) -> Result<()> {
        abort(&self.store, &self.key, &self.id).await
    }
}

pub async fn abort(store: &S3Store, key: &str, id: &str) -> Result<()> {
    let request = store
        .client
        .abort_multipart_upload()
        .bucket(&store.bucket)
        .key(key)
        .upload_id(id);
    match send_patiently(Traffic::Write(0), || request.clone().send()).await {
        Err(error) if error.code() != Some("NoSuchUpload") => {
            Err(store.failed("abort the upload of", key, error))
        }
        _ => Ok(()),
    }
}

pub async fn list_unfinished(store: &S3Store, prefix: &str) -> Result<Vec<UnfinishedUpload>> {
    let mut uploads = Vec::new();
    let mut request = store
        .client
        .list_multipart_uploads()
        .bucket(&store.bucket)
        .prefix(prefix);
    loop {
        let page = send_patiently(Traffic::Read, || request.clone().send()).await;
        let page = page.map_err(|error| store.failed("list uploads under", prefix, error))?;
        uploads.extend(page.uploads().iter().map(|upload| UnfinishedUpload {
            key: upload.key().unwrap_or_default().into(),
            id: upload.upload_id().unwrap_or_default().into(),
            started: time(upload.initiated()),
        }));
        if page.is_truncated() != Some(true) || page.uploads().is_empty() {
            return Ok(uploads);
        }
        request = request
            .set_key_marker(page.next_key_marker)
            .set_upload_id_marker(page.next_upload_id_marker);
    }
}
