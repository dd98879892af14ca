//! One S3 bucket as a store.

mod delete;
mod list;
mod read;
mod server;
mod undelete;
mod upload;
mod versioning;
mod write;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::{Builder, RequestChecksumCalculation, ResponseChecksumValidation};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{BucketVersioningStatus, ChecksumAlgorithm};
use bytes::Bytes;
use futures::stream::BoxStream;

use self::server::is_host_of_s3;
use self::upload::MultipartUpload;
use super::dynamodb::DynamoDbLock;
use super::server::Server;
use super::{
    Capabilities, DeletedObject, Listing, LockPlace, LockTable, Object, Page, Protection, Put,
    PutMode, Store, StoreId, UnfinishedUpload, Upload, describe_aws_error,
};
use crate::error::{Error, Failure, Result, Topic};
use crate::host::Time;

/// Names the KMS key to send where a bucket's policy refuses writes that name none.
const POLICY_KEY_VARIABLE: &str = "DREDGER_KMS_KEY";

/// A general purpose bucket, on AWS or on another server that speaks S3.
#[derive(Clone)]
pub struct S3Store {
    client: Client,
    config: SdkConfig,
    id: StoreId,
    bucket: String,
    server: Server,
    policy_key: Option<String>,
}

fn client_config(config: &SdkConfig) -> Builder {
    // Other servers that speak S3 rarely have a host name for each bucket.
    let own_endpoint =
        config.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
    Builder::from(config)
        .force_path_style(own_endpoint)
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
}

/// A client for requests about a bucket itself.
pub fn s3_client(config: &SdkConfig) -> Client {
    Client::from_conf(client_config(config).build())
}

/// Refuses a directory bucket, an access point of one, and the storage of S3 Tables.
pub fn check_bucket_name(bucket: &str) -> Result<()> {
    if bucket.ends_with("--table-s3") {
        return Err(
            Error::refused("it belongs to S3 Tables, which maintains its tables itself")
                .about(bucket)
                .with_remedy("leave the table to it"),
        );
    }
    if bucket.ends_with("--x-s3") || bucket.ends_with("--xa-s3") {
        let cause = "it is a directory bucket, which lists keys in no order and sends no events";
        return Err(Error::refused(cause)
            .about(bucket)
            .with_remedy("keep the table in a general purpose bucket"));
    }
    Ok(())
}

fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error
        .raw_response()
        .map(|response| response.status().as_u16())
}

/// An object without a date is taken to be new, so that it is never deleted.
fn time(time: Option<&DateTime>) -> Time {
    time.and_then(|time| Time::from_timestamp(time.secs(), time.subsec_nanos()))
        .unwrap_or(Time::MAX_UTC)
}

fn unquote(etag: Option<&str>) -> String {
    etag.unwrap_or_default().trim_matches('"').into()
}

impl S3Store {
    pub fn new(config: &SdkConfig, bucket: &str) -> Result<Self> {
        check_bucket_name(bucket)?;
        let server = Server::new(is_host_of_s3);
        // `retry` does the retrying.
        let own_config = client_config(config)
            .retry_config(RetryConfig::disabled())
            .interceptor(server.clone());
        let policy_key = std::env::var(POLICY_KEY_VARIABLE)
            .ok()
            .filter(|key| !key.trim().is_empty());
        Ok(Self {
            client: Client::from_conf(own_config.build()),
            config: config.clone(),
            id: StoreId::S3 {
                bucket: bucket.into(),
            },
            bucket: bucket.into(),
            server,
            policy_key,
        })
    }

    /// Another bucket over the same connections.
    pub fn with_bucket(&self, bucket: &str) -> Self {
        Self {
            id: StoreId::S3 {
                bucket: bucket.into(),
            },
            bucket: bucket.into(),
            policy_key: None,
            ..self.clone()
        }
    }

    /// Sends `key` where the bucket's policy refuses writes that name no KMS key.
    pub fn with_policy_key(self, key: Option<String>) -> Self {
        Self {
            policy_key: key,
            ..self
        }
    }

    fn url_of(&self, key: &str) -> String {
        self.id.url(key)
    }

    fn failed<E>(&self, verb: &str, key: &str, error: &SdkError<E>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let remedy = match status(error) {
            _ if error.code() == Some("RequestTimeTooSkewed") => "correct this machine's clock",
            Some(301) => "set AWS_REGION to the bucket's region",
            Some(403) => "check the credentials and their permissions",
            Some(404) => "check the bucket's name",
            Some(_) => "try again",
            None => "check the credentials, the endpoint and the network",
        };
        let cause = format!(
            "cannot {verb} {}: {}",
            self.url_of(key),
            describe_aws_error(error)
        );
        Error::transient(cause)
            .with_remedy(remedy)
            .with_topic_if(status(error) == Some(403), Topic::Denied)
    }
}

#[async_trait]
impl Store for S3Store {
    fn id(&self) -> &StoreId {
        &self.id
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_remote: true,
            concurrency: 64,
            has_exclusive_commits: false,
            has_aliases: false,
            copies_parts: true,
        }
    }

    async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        self.read(key, None, limit).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        let header = format!("bytes={}-{}", range.start, range.end.saturating_sub(1));
        self.read(key, Some(header), range.end.saturating_sub(range.start))
            .await
    }

    async fn write(
        &self,
        key: &str,
        bytes: Bytes,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        self.put_object(key, &bytes, &mode, protection).await
    }

    async fn start_upload(
        &self,
        key: &str,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        let checksum = Some(ChecksumAlgorithm::Crc32);
        let upload = MultipartUpload::start(self.clone(), key, mode, protection, checksum).await?;
        Ok(Box::new(upload))
    }

    async fn start_upload_with_copies(
        &self,
        key: &str,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        // MinIO refuses to copy into an upload that has a checksum. A request's signature still covers its body.
        let checksum = None;
        let mode = PutMode::Overwrite;
        let upload = MultipartUpload::start(self.clone(), key, mode, protection, checksum).await?;
        Ok(Box::new(upload))
    }

    async fn prove_exclusive_create(
        &self,
        scratch_key: &str,
        protection: &Protection,
    ) -> Result<()> {
        self.server
            .prove_exclusive_create(self, scratch_key, protection)
            .await
    }

    async fn complete_protection(&self, key: &str, mut seen: Protection) -> Result<Protection> {
        if seen.is_tagged {
            seen.tags = self.read_tags(key).await?;
        }
        Ok(seen)
    }

    fn has_answered(&self) -> bool {
        self.server.has_answered()
    }

    fn lock_table(&self, place: &LockPlace) -> Option<Arc<dyn LockTable>> {
        let has_own_endpoint = self.config.endpoint_url().is_some()
            || std::env::var_os("AWS_ENDPOINT_URL_DYNAMODB").is_some();
        // Another server's credentials are not sent to AWS on a mere guess.
        if place.is_a_guess && !has_own_endpoint && !self.server.is_the_clouds_own() {
            return None;
        }
        Some(Arc::new(DynamoDbLock::new(&self.config, place)))
    }

    async fn time(&self, _prefix: &str) -> Result<Option<Time>> {
        Ok(self.server.time())
    }

    fn list(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        self.pages(listing)
    }

    async fn delete(&self, keys: &[String]) -> Result<Vec<Failure>> {
        self.delete_keys(keys).await
    }

    async fn unfinished_uploads(&self, prefix: &str) -> Result<Vec<UnfinishedUpload>> {
        upload::list_unfinished(self, prefix).await
    }

    async fn abort_upload(&self, upload: &UnfinishedUpload) -> Result<()> {
        upload::abort(self, &upload.key, &upload.id).await
    }

    async fn keeps_deleted_objects(&self, prefix: &str) -> Result<bool> {
        let is_versioned = self.versioning().await? == Some(BucketVersioningStatus::Enabled);
        Ok(is_versioned && !self.expires_old_versions(prefix).await?)
    }

    async fn deleted_objects(&self, prefix: &str) -> Result<Vec<DeletedObject>> {
        self.list_deleted(prefix).await
    }

    async fn restore(&self, object: &DeletedObject) -> Result<()> {
        self.remove_markers(object).await
    }
}
