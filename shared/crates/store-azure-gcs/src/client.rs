//! A client of one container or bucket, and how it reads the library's answers.

use std::ops::Range;
use std::sync::Arc;

use dredger_base::{Error, Result, Topic, limits};
use dredger_store::{Object, Protection, Put, PutMode, Server, StoreId};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{
    Error as LibraryError, GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutPayload, UpdateVersion,
};

use crate::keys::{under_key, with_key_seen};
use crate::single_delete::SingleDelete;

pub trait Client: ObjectStore + PaginatedListStore + MultipartStore {}

impl<T: ObjectStore + PaginatedListStore + MultipartStore> Client for T {}

/// A store that is reached through the `object_store` library.
#[derive(Clone)]
pub struct CloudStore {
    pub(crate) id: StoreId,
    pub(crate) client: Arc<dyn Client>,
    pub(crate) server: Server,
    /// `None` on GCS, where the library deletes singly itself.
    pub(crate) single_delete: Option<Arc<SingleDelete>>,
}

/// The library's path for a key, which must spell it exactly.
pub fn path_of(key: &str) -> Result<Path> {
    let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
    path.ok_or_else(|| {
        Error::damaged(format!("the key {key} {UNUSABLE_KEY}")).with_remedy("rename the object")
    })
}

const UNUSABLE_KEY: &str = "has a doubled slash, a name of dots or a control character";

/// Azure quotes an ETag in a header, but not in a listing.
pub fn etag_of(object: &ObjectMeta) -> String {
    let etag = object.e_tag.as_deref().unwrap_or_default();
    etag.trim_matches('"').into()
}

/// The server's own code where it answered, since the library's message then holds all of its XML.
pub fn describe(error: &LibraryError) -> String {
    let message = error.to_string();
    let after_tag = message.split_once("<Code>").map(|(_, rest)| rest);
    match after_tag.and_then(|rest| rest.split_once("</Code>")) {
        Some((code, _)) => code.into(),
        None => message,
    }
}

impl CloudStore {
    pub(crate) fn failed(&self, verb: &str, key: &str, error: LibraryError) -> Error {
        let url = self.id.url(key);
        let cause = format!("cannot {verb} {url}: {}", describe(&error));
        let remedy = match error {
            LibraryError::InvalidPath { .. } => {
                let remedy = format!("rename or delete that object, whose key {UNUSABLE_KEY}");
                return Error::refused(cause).with_remedy(remedy).with_source(error);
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
            .with_source(error)
    }

    pub(crate) async fn describe(&self, key: &str) -> Result<Option<ObjectMeta>> {
        match self.client.head(&path_of(key)?).await {
            Ok(object) => Ok(Some(object)),
            Err(LibraryError::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", key, error)),
        }
    }

    pub(crate) async fn read(
        &self,
        key: &str,
        range: Option<Range<u64>>,
        limit: u64,
    ) -> Result<Option<Object>> {
        let options = GetOptions {
            range: range.map(GetRange::Bounded),
            ..GetOptions::default()
        };
        let failed = |error| self.failed("read", key, error);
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

    pub(crate) async fn put_payload(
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
            Err(error) => Err(self.failed("write", key, error)),
        }
    }
}
