//! Manual jobs, which reach a `watch` through its `--state` folder.

use async_trait::async_trait;
use dredger_base::{Error, Result, limits};
use dredger_store::{Folder, Listing, PutMode};

use crate::messages::{Message, Queues};

const INBOX: &str = "inbox/";

/// The manual jobs that wait for a `watch`, one file each.
pub struct Inbox(pub Folder);

#[async_trait]
impl Queues for Inbox {
    async fn send(&self, message: Message) -> Result<()> {
        self.put(message).await.map(drop)
    }
}

impl Inbox {
    /// Returns its key.
    pub async fn put(&self, message: Message) -> Result<String> {
        let name = message.lane.map(|lane| lane.repeat_id).unwrap_or_default();
        let key = self.0.key(&format!("{INBOX}{name}.json"));
        let body = message.body.into();
        self.0.store.put(&key, body, PutMode::Create).await?;
        Ok(key)
    }

    /// Of the jobs, oldest first. Each stays until it is removed, so a crash loses none.
    pub async fn keys(&self) -> Result<Vec<String>> {
        let mut files = self
            .0
            .store
            .files(Listing::children(self.0.key(INBOX)))
            .await?;
        files.retain(|file| file.key.ends_with(".json"));
        files.sort_by_key(|file| file.modified);
        Ok(files.into_iter().map(|file| file.key).collect())
    }

    pub async fn read(&self, key: &str) -> Result<String> {
        let body = match self.0.store.get(key, limits::MESSAGE_BYTES).await {
            Ok(file) => file.map(|file| file.bytes).unwrap_or_default(),
            // It is then refused as malformed, and does not hold up the others.
            Err(error) if error.is_permanent() => Default::default(),
            Err(error) => return Err(error),
        };
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    pub async fn remove(&self, key: String) -> Result<()> {
        match self.0.store.delete(&[key]).await?.pop() {
            Some(left) => Err(Error::transient(left.error).about(left.file)),
            None => Ok(()),
        }
    }
}
