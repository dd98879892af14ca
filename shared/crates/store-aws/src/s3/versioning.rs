//! Whether a bucket keeps what is deleted from it.

use aws_sdk_s3::types::{BucketVersioningStatus, ExpirationStatus, LifecycleRule};
use dredger_base::Result;

use super::client::{S3Store, status};
use crate::retry::{Traffic, send_patiently};

fn expires_old_versions(rule: &LifecycleRule, prefix: &str) -> bool {
    let covered = rule.filter().and_then(|filter| {
        filter
            .prefix()
            .or(filter.and().and_then(|and| and.prefix()))
    });
    *rule.status() == ExpirationStatus::Enabled
        && rule.noncurrent_version_expiration().is_some()
        && prefix.starts_with(covered.unwrap_or_default())
}

impl S3Store {
    /// `None` if it has never been turned on.
    pub(crate) async fn versioning(&self) -> Result<Option<BucketVersioningStatus>> {
        let request = self.client.get_bucket_versioning().bucket(&self.bucket);
        let response = send_patiently(Traffic::Read, || request.clone().send()).await;
        let versioning =
            response.map_err(|error| self.failed("read the versioning of", "", error))?;
        Ok(versioning.status)
    }

    pub(crate) async fn expires_old_versions(&self, prefix: &str) -> Result<bool> {
        let request = self
            .client
            .get_bucket_lifecycle_configuration()
            .bucket(&self.bucket);
        match send_patiently(Traffic::Read, || request.clone().send()).await {
            Ok(lifecycle) => Ok(lifecycle
                .rules()
                .iter()
                .any(|rule| expires_old_versions(rule, prefix))),
            Err(error) if status(&error) == Some(404) => Ok(false),
            Err(error) => Err(self.failed("read the lifecycle rules of", "", error)),
        }
    }
}
