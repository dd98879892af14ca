//! Azure and GCS as a [`Store`].

use std::collections::HashSet;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::{Error, Failure, Result, Time};
use dredger_store::{
    Capabilities, DeletedObject, Deletes, Listing, Meta, Object, Page, Protection, Put, PutMode,
    Store, StoreId, Upload, batch_delete, unordered,
};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::path::Path;
use object_store::{Error as LibraryError, ObjectStoreExt};

use crate::client::{CloudStore, etag_of, path_of};
use crate::upload::start;

#[async_trait]
impl Deletes for CloudStore {
    async fn delete_batch(&self, keys: &[String]) -> Vec<String> {
        let paths: Vec<Path> = keys.iter().filter_map(|key| path_of(key).ok()).collect();
        let results = self
            .client
            .delete_stream(stream::iter(paths).map(Ok).boxed());
        let results: Vec<_> = results.collect().await;
        let gone: HashSet<String> = results.into_iter().flatten().map(String::from).collect();
        let left = keys.iter().filter(|key| !gone.contains(*key));
        left.cloned().collect()
    }

    async fn delete_one(&self, key: &str) -> Result<()> {
        let path = path_of(key)?;
        if let Some(single_delete) = &self.single_delete {
            return single_delete.delete(key).await;
        }
        match self.client.delete(&path).await {
            Ok(()) | Err(LibraryError::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", key, error)),
        }
    }
}

#[async_trait]
impl Store for CloudStore {
    fn id(&self) -> &StoreId {
        &self.id
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_remote: true,
            concurrency: 64,
            has_exclusive_commits: true,
            has_aliases: false,
            copies_parts: false,
        }
    }

    async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        self.read(key, None, limit).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        let error = match self.read(key, Some(range.clone()), u64::MAX).await {
            Err(error) => error,
            answer => return answer,
        };
        // The library does not tell a range that starts past the end from other failures.
        match self.describe(key).await {
            Ok(Some(object)) if object.size <= range.start || range.is_empty() => {
                Ok(Some(Object {
                    bytes: Bytes::new(),
                    etag: etag_of(&object),
                    protection: Protection::default(),
                    labels: Vec::new(),
                }))
            }
            _ => Err(error),
        }
    }

    async fn write(
        &self,
        key: &str,
        bytes: Bytes,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        self.put_payload(key, bytes.into(), &mode, protection).await
    }

    async fn start_upload(
        &self,
        key: &str,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        start(self.clone(), key, mode, protection.clone()).await
    }

    fn has_answered(&self) -> bool {
        self.server.has_answered()
    }

    async fn prove_exclusive_create(&self, key: &str, protection: &Protection) -> Result<()> {
        self.server
            .prove_exclusive_create(self, key, protection)
            .await
    }

    async fn time(&self, _prefix: &str) -> Result<Option<Time>> {
        Ok(self.server.time())
    }

    async fn look_up(&self, keys: &[String]) -> Result<Vec<Option<Meta>>> {
        unordered::look_up(self, keys).await
    }

    fn list(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        unordered::list(self, listing)
    }

    async fn has_objects_under(&self, prefix: &str) -> Result<bool> {
        self.holds_any_object(prefix).await
    }

    async fn delete(&self, keys: &[String]) -> Result<Vec<Failure>> {
        Ok(batch_delete::delete(self, keys).await)
    }

    async fn deleted_objects(&self, _prefix: &str) -> Result<Vec<DeletedObject>> {
        Err(Error::refused("undelete works only on S3")
            .with_remedy("restore the files with the cloud's own soft delete or versioning"))
    }
}
