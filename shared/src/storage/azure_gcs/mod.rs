//! A container of Azure or OneLake, or a bucket of Google Cloud Storage, as a store.

mod connect;
mod keys;
mod list;
mod single_delete;
mod upload;
mod variables;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{
    Error as LibraryError, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutPayload, UpdateVersion,
};

pub use self::connect::{open_azure, open_gcs};
use self::keys::{under_key, with_key_seen};
use self::single_delete::SingleDelete;
use super::batch_delete::{self, Deletes};
use super::server::Server;
use super::{
    Capabilities, DeletedObject, Listing, Meta, Object, Page, Protection, Put, PutMode, Store,
    StoreId, Upload, unordered,
};
use crate::error::{Error, Failure, Result, Topic};
use crate::host::Time;
use crate::limits;

trait Client: ObjectStore + PaginatedListStore + MultipartStore {}

impl<T: ObjectStore + PaginatedListStore + MultipartStore> Client for T {}

/// A store that is reached through the `object_store` library.
#[derive(Clone)]
pub struct CloudStore {
    id: StoreId,
    client: Arc<dyn Client>,
    server: Server,
    /// `None` on GCS, where the library deletes singly itself.
    single_delete: Option<Arc<SingleDelete>>,
}

/// The library's path for a key, which must spell it exactly.
fn path_of(key: &str) -> Result<Path> {
    let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
    path.ok_or_else(|| {
        Error::damaged(format!("the key {key} {UNUSABLE_KEY}")).with_remedy("rename the object")
    })
}

const UNUSABLE_KEY: &str = "has a doubled slash, a name of dots or a control character";

/// Azure quotes an ETag in a header, but not in a listing.
fn etag_of(object: &ObjectMeta) -> String {
    let etag = object.e_tag.as_deref().unwrap_or_default();
    etag.trim_matches('"').into()
}

/// The server's own code where it answered, since the library's message then holds all of its XML.
fn describe(error: &LibraryError) -> String {
    let message = error.to_string();
    let after_tag = message.split_once("<Code>").map(|(_, rest)| rest);
    match after_tag.and_then(|rest| rest.split_once("</Code>")) {
        Some((code, _)) => code.into(),
        None => message,
    }
}

impl CloudStore {
    fn failed(&self, verb: &str, key: &str, error: &LibraryError) -> Error {
        let url = self.id.url(key);
        let cause = format!("cannot {verb} {url}: {}", describe(error));
        let remedy = match error {
            LibraryError::InvalidPath { .. } => {
                let remedy = format!("rename or delete that object, whose key {UNUSABLE_KEY}");
                return Error::refused(cause).with_remedy(remedy);
            }
            LibraryError::PermissionDenied { .. } | LibraryError::Unauthenticated { .. } => {
                "check the credentials and their permissions"
            }
            _ => "check the URL, the credentials and the network",
        };
        let is_denied = matches!(error, LibraryError::PermissionDenied { .. });
        Error::transient(cause)
            .with_remedy(remedy)
            .with_topic_if(is_denied, Topic::Denied)
    }

    async fn describe(&self, key: &str) -> Result<Option<ObjectMeta>> {
        match self.client.head(&path_of(key)?).await {
            Ok(object) => Ok(Some(object)),
            Err(LibraryError::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", key, &error)),
        }
    }

    async fn read(
        &self,
        key: &str,
        range: Option<Range<u64>>,
        limit: u64,
    ) -> Result<Option<Object>> {
        let options = GetOptions {
            range: range.map(GetRange::Bounded),
            ..GetOptions::default()
        };
        let failed = |error| self.failed("read", key, &error);
        let (answer, encryption_key) =
            with_key_seen(self.client.get_opts(&path_of(key)?, options)).await;
        let answer = match answer {
            Err(LibraryError::NotFound { .. }) => return Ok(None),
            other => other.map_err(failed)?,
        };
        limits::check("the file", answer.range.end - answer.range.start, limit)
            .map_err(|error| error.about(self.id.url(key)))?;
        Ok(Some(Object {
            etag: etag_of(&answer.meta),
            bytes: answer.bytes().await.map_err(failed)?,
            protection: Protection {
                key: encryption_key,
                ..Protection::default()
            },
            labels: Vec::new(),
        }))
    }

    async fn put_payload(
        &self,
        key: &str,
        payload: PutPayload,
        mode: &PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        let condition = match mode {
            PutMode::Overwrite => object_store::PutMode::Overwrite,
            PutMode::Create => object_store::PutMode::Create,
            PutMode::Replace(etag) => {
                // GCS replaces by generation, which a listing does not give.
                let current = self.describe(key).await?;
                let Some(current) = current.filter(|it| etag_of(it) == *etag) else {
                    return Ok(Put::Lost);
                };
                object_store::PutMode::Update(UpdateVersion {
                    e_tag: current.e_tag,
                    version: current.version,
                })
            }
        };
        let path = path_of(key)?;
        let put = self.client.put_opts(&path, payload, condition.into());
        match under_key(protection.key.clone(), put).await {
            Ok(_) => Ok(Put::Written),
            Err(LibraryError::AlreadyExists { .. } | LibraryError::Precondition { .. })
                if *mode != PutMode::Overwrite =>
            {
                Ok(Put::Lost)
            }
            Err(error) => Err(self.failed("write", key, &error)),
        }
    }
}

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
            Err(error) => Err(self.failed("delete", key, &error)),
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
        upload::start(self.clone(), key, mode, protection.clone()).await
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
