//! One object of state, which several processes may read and change at once.

use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use dredger_base::{Error, Result, limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::contract::{Put, PutMode, Store};
use crate::folder::Folder;

/// A busy document has its own way to go on after this many races are lost.
const MAX_RACES: usize = 5;

/// What a [`Document`] can hold.
pub trait Contents: Sized + Send + Sync {
    /// In bytes.
    const LIMIT: u64;

    fn encode(&self) -> Result<Bytes>;

    fn decode(bytes: Bytes) -> Stored<Self>;
}

/// A JSON object that is stored with the field `version`. Fields that an earlier release lacked need a default.
pub trait Versioned: Serialize + DeserializeOwned + Send + Sync {
    const VERSION: u32;
    const OVERSIZE_REMEDY: &str = "please report this";
}

/// What was found.
pub enum Stored<T> {
    Absent,
    /// It is not valid, or is over its limit.
    Damaged(Error),
    /// A later release wrote it.
    OfUnknownVersion,
    Found(T),
}

impl<T> Stored<T> {
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(value) => Some(value),
            _ => None,
        }
    }
}

/// What an update makes of a document, and what it tells its caller.
pub enum Edit<T, R> {
    Keep(R),
    Save(T, R),
}

#[derive(Serialize)]
struct WithVersion<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

impl<T: Versioned> Contents for T {
    const LIMIT: u64 = limits::LEDGER_BYTES;

    fn encode(&self) -> Result<Bytes> {
        let (version, value) = (T::VERSION, self);
        let bytes = serde_json::to_vec(&WithVersion { version, value })?;
        let within_limit = limits::check("its state", bytes.len() as u64, Self::LIMIT);
        within_limit.map_err(|error| error.with_remedy(T::OVERSIZE_REMEDY))?;
        Ok(bytes.into())
    }

    fn decode(bytes: Bytes) -> Stored<Self> {
        // The version comes first, because a later format may not parse as this one.
        let parsed = match serde_json::from_slice::<Version>(&bytes) {
            Ok(found) if found.version != T::VERSION => return Stored::OfUnknownVersion,
            other => other.and_then(|_| serde_json::from_slice(&bytes)),
        };
        parsed.map_or_else(|error| Stored::Damaged(error.into()), Stored::Found)
    }
}

/// Where one such object is, or would be.
#[derive(Clone)]
pub struct Document<T> {
    store: Arc<dyn Store>,
    key: String,
    contents: PhantomData<T>,
}

impl<T: Contents> Document<T> {
    pub fn at(folder: &Folder, name: &str) -> Self {
        Self {
            store: folder.store.clone(),
            key: folder.key(name),
            contents: PhantomData,
        }
    }

    pub fn url(&self) -> String {
        self.store.url(&self.key)
    }

    pub async fn load(&self) -> Result<Stored<T>> {
        Ok(self.load_to_replace().await?.0)
    }

    /// Also gives the condition that replaces just what was found.
    async fn load_to_replace(&self) -> Result<(Stored<T>, PutMode)> {
        match self.store.get(&self.key, T::LIMIT).await {
            Ok(Some(object)) => Ok((T::decode(object.bytes), PutMode::Replace(object.etag))),
            Ok(None) => Ok((Stored::Absent, PutMode::Create)),
            Err(error) if error.is_permanent() => Ok((Stored::Damaged(error), PutMode::Overwrite)),
            Err(error) => Err(error),
        }
    }

    pub async fn create(&self, value: &T) -> Result<Put> {
        self.store
            .put(&self.key, value.encode()?, PutMode::Create)
            .await
    }

    pub async fn overwrite(&self, value: &T) -> Result<()> {
        self.store
            .put(&self.key, value.encode()?, PutMode::Overwrite)
            .await?;
        Ok(())
    }

    /// Saves what `edit` makes of the document, and starts again if somebody else changes it first. A write that is
    /// retried can lose to itself, so `edit` may be shown its own result. `None` means that every race was lost.
    pub async fn update<R, F>(&self, edit: impl Fn(Stored<T>) -> F) -> Result<Option<R>>
    where
        F: Future<Output = Result<Edit<T, R>>>,
    {
        for _ in 0..MAX_RACES {
            if let Some(outcome) = self.update_once(&edit).await? {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }

    /// One attempt of [`Self::update`]. `None` means that somebody else changed the document first.
    pub async fn update_once<R, F>(&self, edit: impl Fn(Stored<T>) -> F) -> Result<Option<R>>
    where
        F: Future<Output = Result<Edit<T, R>>>,
    {
        let (stored, mode) = self.load_to_replace().await?;
        let (value, outcome) = match edit(stored).await? {
            Edit::Keep(outcome) => return Ok(Some(outcome)),
            Edit::Save(value, outcome) => (value, outcome),
        };
        let put = self.store.put(&self.key, value.encode()?, mode).await?;
        Ok((put == Put::Written).then_some(outcome))
    }
}
