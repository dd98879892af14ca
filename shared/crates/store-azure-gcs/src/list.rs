//! Lists a container or a bucket, in whatever order the server chooses.

use async_trait::async_trait;
use dredger_base::{ErrorKind, Result};
use dredger_store::{FolderReader, Meta, Page};
use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListResult};

use crate::client::{CloudStore, etag_of};

/// Enough to get past a few directories in one request.
const KEYS_PER_PROBE: usize = 10;

fn meta_of(object: ObjectMeta) -> Meta {
    Meta {
        etag: etag_of(&object),
        key: object.location.into(),
        size: object.size,
        modified: object.last_modified,
        // The library does not pass it on.
        storage_class: None,
    }
}

impl CloudStore {
    async fn request_page(
        &self,
        prefix: &str,
        options: PaginatedListOptions,
    ) -> Result<PaginatedListResult> {
        let wanted = Some(prefix).filter(|prefix| !prefix.is_empty());
        let answer = self.client.list_paginated(wanted, options).await;
        let mut answer = answer.map_err(|error| self.failed("list", prefix, error))?;
        answer.page_token.take_if(|token| token.is_empty());
        Ok(answer)
    }

    /// Needs no order, so it reads no more than it must.
    pub(crate) async fn holds_any_object(&self, prefix: &str) -> Result<bool> {
        let mut page_token = None;
        loop {
            let options = PaginatedListOptions {
                max_keys: Some(KEYS_PER_PROBE),
                page_token,
                ..PaginatedListOptions::default()
            };
            let answer = match self.request_page(prefix, options).await {
                // An object whose key cannot be listed is an object all the same.
                Err(error) if error.kind() == ErrorKind::Refused => return Ok(true),
                other => other?,
            };
            // A marker of the folder itself is shown without its slash.
            let is_inside = |object: &ObjectMeta| object.location.as_ref().starts_with(prefix);
            if answer.result.objects.iter().any(is_inside) {
                return Ok(true);
            }
            page_token = answer.page_token;
            if page_token.is_none() {
                return Ok(false);
            }
        }
    }
}

#[async_trait]
impl FolderReader for CloudStore {
    async fn read_page(
        &self,
        folder: &str,
        from: Option<&str>,
        token: Option<String>,
    ) -> Result<(Page, Option<String>)> {
        let options = PaginatedListOptions {
            offset: from.map(String::from),
            delimiter: Some("/".into()),
            page_token: token,
            ..PaginatedListOptions::default()
        };
        let answer = self.request_page(folder, options).await?;
        let folders = answer.result.common_prefixes.iter();
        let page = Page {
            linked_folders: Vec::new(),
            folders: folders.map(|path| format!("{path}/")).collect(),
            objects: answer.result.objects.into_iter().map(meta_of).collect(),
        };
        Ok((page, answer.page_token))
    }
}
