//! An object that is written in parts.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::Result;
use dredger_store::{Protection, Put, PutMode, Upload};
use object_store::MultipartId;
use object_store::multipart::PartId;
use tokio::sync::Mutex;

use crate::client::{CloudStore, path_of};
use crate::keys::under_key;

pub async fn start(
    store: CloudStore,
    key: &str,
    mode: PutMode,
    protection: Protection,
) -> Result<Box<dyn Upload>> {
    let key = key.to_owned();
    if mode != PutMode::Overwrite {
        let parts = Mutex::default();
        return Ok(Box::new(HeldUpload {
            store,
            key,
            mode,
            protection,
            parts,
        }));
    }
    let id = under_key(
        protection.key.clone(),
        store.client.create_multipart(&path_of(&key)?),
    )
    .await;
    let id = id.map_err(|error| store.failed("write", &key, error))?;
    let parts = Mutex::default();
    Ok(Box::new(PartedUpload {
        store,
        key,
        id,
        protection,
        parts,
    }))
}

/// Sends each part as it comes.
struct PartedUpload {
    store: CloudStore,
    key: String,
    id: MultipartId,
    protection: Protection,
    parts: Mutex<BTreeMap<usize, PartId>>,
}

#[async_trait]
impl Upload for PartedUpload {
    async fn put_part(&self, index: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        let Self { store, key, id, .. } = self;
        let path = path_of(key)?;
        let put = store.client.put_part(&path, id, index, bytes.into());
        let part = under_key(self.protection.key.clone(), put).await;
        let part = part.map_err(|error| store.failed("write", key, error))?;
        self.parts.lock().await.insert(index, part);
        Ok(())
    }

    async fn finish(&self) -> Result<Put> {
        let Self { store, key, id, .. } = self;
        let parts = self.parts.lock().await.values().cloned().collect();
        let path = path_of(key)?;
        let complete = store.client.complete_multipart(&path, id, parts);
        let result = under_key(self.protection.key.clone(), complete).await;
        result.map_err(|error| store.failed("write", key, error))?;
        Ok(Put::Written)
    }

    async fn abort(&self) -> Result<()> {
        let Self { store, key, id, .. } = self;
        let result = store.client.abort_multipart(&path_of(key)?, id).await;
        result.map_err(|error| store.failed("abort the upload of", key, error))
    }
}

/// Holds the parts and sends them in one request, because the library cannot put a condition on an upload in parts.
struct HeldUpload {
    store: CloudStore,
    key: String,
    mode: PutMode,
    protection: Protection,
    parts: Mutex<BTreeMap<usize, Bytes>>,
}

#[async_trait]
impl Upload for HeldUpload {
    async fn put_part(&self, index: usize, _offset: u64, bytes: Bytes) -> Result<()> {
        self.parts.lock().await.insert(index, bytes);
        Ok(())
    }

    async fn finish(&self) -> Result<Put> {
        let payload = self.parts.lock().await.values().cloned().collect();
        self.store
            .put_payload(&self.key, payload, &self.mode, &self.protection)
            .await
    }

    async fn abort(&self) -> Result<()> {
        Ok(())
    }
}
