//! Lists a bucket, a page at a time.

use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::{EncodingType, ObjectStorageClass};
use dredger_base::Result;
use dredger_store::{Listing, Meta, Page};
use futures::stream::{self, BoxStream, StreamExt};
use percent_encoding::percent_decode_str;

use super::client::{S3Store, time, unquote};
use crate::retry::{Traffic, send_patiently};

impl S3Store {
    pub(crate) fn pages(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        let first_request = self
            .client
            .list_objects_v2()
            .bucket(&self.bucket)
            .prefix(listing.prefix)
            .set_start_after(listing.after)
            .set_delimiter((!listing.recursive).then(|| "/".into()))
            .max_keys(listing.page_size as i32)
            // XML cannot carry every character that a key can.
            .encoding_type(EncodingType::Url);
        let pages = stream::try_unfold(Some(first_request), move |request| async move {
            let Some(request) = request else {
                return Ok(None);
            };
            let prefix = request.get_prefix().as_deref().unwrap_or_default();
            let response = send_patiently(Traffic::Read, || request.clone().send()).await;
            let response = response.map_err(|error| self.failed("list", prefix, error))?;
            let token = response
                .next_continuation_token()
                .filter(|token| !token.is_empty());
            let next_request = token.map(|token| request.continuation_token(token));
            Ok(Some((page_of(&response), next_request)))
        });
        pages.boxed()
    }
}

pub fn decode_key(key: Option<&str>, encoding: Option<&EncodingType>) -> String {
    let key = key.unwrap_or_default();
    match encoding {
        Some(EncodingType::Url) => percent_decode_str(&key.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned(),
        _ => key.to_owned(),
    }
}

fn page_of(response: &ListObjectsV2Output) -> Page {
    let decode = |key: Option<&str>| decode_key(key, response.encoding_type());
    let objects = response.contents().iter().map(|object| {
        let storage_class = object
            .storage_class()
            .filter(|class| **class != ObjectStorageClass::Standard);
        Meta {
            key: decode(object.key()),
            size: object.size().unwrap_or_default().unsigned_abs(),
            modified: time(object.last_modified()),
            etag: unquote(object.e_tag()),
            storage_class: storage_class
                .map(|class| class.as_str().to_owned())
                .filter(|class| !class.is_empty()),
        }
    });
    let folders = response
        .common_prefixes()
        .iter()
        .map(|folder| decode(folder.prefix()));
    Page {
        linked_folders: Vec::new(),
        objects: objects.collect(),
        folders: folders.collect(),
    }
}
