//! Finds and removes delete markers. In a versioned bucket, a delete only puts such a marker over an object's data.

use aws_sdk_s3::operation::list_object_versions::ListObjectVersionsOutput;
use aws_sdk_s3::types::EncodingType;
use dredger_base::{Error, Result, Time};
use dredger_store::DeletedObject;

use super::client::{S3Store, time};
use super::list::decode_key;
use crate::retry::{Traffic, send_patiently};

/// The id of whatever was written while versioning was off. The next such write takes it over.
const REUSABLE_ID: &str = "null";

/// One version of a key, or one delete marker.
struct Version {
    key: String,
    id: String,
    modified: Time,
    is_latest: bool,
    /// `None` for a marker.
    size: Option<u64>,
}

impl S3Store {
    pub(crate) async fn list_deleted(&self, prefix: &str) -> Result<Vec<DeletedObject>> {
        if self.versioning().await?.is_none() {
            return Err(
                Error::refused("its bucket is not versioned, so what was deleted is gone")
                    .with_remedy("restore the files from a backup, and turn versioning on"),
            );
        }
        let mut request = self
            .client
            .list_object_versions()
            .bucket(&self.bucket)
            .prefix(prefix)
            .encoding_type(EncodingType::Url);
        let mut deleted = Vec::new();
        let mut versions = Vec::new();
        loop {
            let page = send_patiently(Traffic::Read, || request.clone().send()).await;
            let page = page.map_err(|error| self.failed("list the versions of", prefix, error))?;
            versions.extend(versions_in(&page));
            versions.sort_by(|a, b| a.key.cmp(&b.key));

            let is_last_page = page.is_truncated() != Some(true);
            let mut by_key: Vec<&[Version]> = versions.chunk_by(|a, b| a.key == b.key).collect();
            // The last key may have more versions on the next page.
            let unfinished = by_key.pop_if(|_| !is_last_page).map_or(0, <[Version]>::len);
            deleted.extend(by_key.into_iter().filter_map(deleted_object));
            if is_last_page {
                return Ok(deleted);
            }
            versions.drain(..versions.len() - unfinished);
            request = request
                .key_marker(decode_key(page.next_key_marker(), page.encoding_type()))
                .set_version_id_marker(page.next_version_id_marker().map(String::from));
        }
    }

    /// Only ids that a listing gave as markers reach this, and no version with data can take such an id.
    pub(crate) async fn remove_markers(&self, object: &DeletedObject) -> Result<()> {
        let may_hold_data = |id: &String| id.is_empty() || id == REUSABLE_ID;
        if object.markers.iter().any(may_hold_data) {
            return Err(Error::refused(
                "it was deleted while versioning was suspended, so its marker cannot be removed safely",
            )
            .with_remedy("copy its last version over it"));
        }
        for id in &object.markers {
            let request = self
                .client
                .delete_object()
                .bucket(&self.bucket)
                .key(&object.key)
                .version_id(id);
            send_patiently(Traffic::Write(0), || request.clone().send())
                .await
                .map_err(|error| self.failed("remove the delete marker of", &object.key, error))?;
        }
        Ok(())
    }
}

fn versions_in(page: &ListObjectVersionsOutput) -> impl Iterator<Item = Version> {
    let data = page.versions().iter().map(|version| Version {
        key: decode_key(version.key(), page.encoding_type()),
        id: version.version_id().unwrap_or_default().into(),
        modified: time(version.last_modified()),
        is_latest: version.is_latest() == Some(true),
        size: Some(version.size().unwrap_or_default().unsigned_abs()),
    });
    let markers = page.delete_markers().iter().map(|marker| Version {
        key: decode_key(marker.key(), page.encoding_type()),
        id: marker.version_id().unwrap_or_default().into(),
        modified: time(marker.last_modified()),
        is_latest: marker.is_latest() == Some(true),
        size: None,
    });
    data.chain(markers)
}

/// From all the versions of one key. `None` unless the latest is a marker.
fn deleted_object(versions: &[Version]) -> Option<DeletedObject> {
    let latest = versions
        .iter()
        .find(|version| version.is_latest && version.size.is_none())?;
    // A listing gives a key's versions newest first.
    let newest_data = versions.iter().find(|version| version.size.is_some());
    let hides_the_data = |version: &&Version| {
        version.size.is_none() && newest_data.is_none_or(|data| version.modified >= data.modified)
    };
    let markers: Vec<&Version> = versions.iter().filter(hides_the_data).collect();
    Some(DeletedObject {
        key: latest.key.clone(),
        deleted: markers.iter().map(|marker| marker.modified).min()?,
        size: newest_data.and_then(|data| data.size),
        markers: markers.iter().map(|marker| marker.id.clone()).collect(),
    })
}
