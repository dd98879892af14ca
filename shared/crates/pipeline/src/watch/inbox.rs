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
        let name = message.lane.map(|lane| lane.repeat_id).unwrap_or_default();
        let key = self.0.key(&format!("{INBOX}{name}.json"));
        let body = message.body.into();
        self.0.store.put(&key, body, PutMode::Create).await?;
        Ok(())
    }
}

impl Inbox {
    /// The key and the text of the oldest job. It stays until it is removed, so a crash loses none.
    pub async fn oldest(&self) -> Result<Option<(String, String)>> {
        let store = &self.0.store;
        let files = store.files(Listing::children(self.0.key(INBOX))).await?;
        let jobs = files.into_iter().filter(|file| file.key.ends_with(".json"));
        let Some(oldest) = jobs.min_by_key(|file| file.modified) else {
            return Ok(None);
        };
        let body = match store.get(&oldest.key, limits::MESSAGE_BYTES).await {
            Ok(file) => file.map(|file| file.bytes).unwrap_or_default(),
            // It is then refused as malformed, and does not hold up the others.
            Err(error) if error.is_permanent() => Default::default(),
            Err(error) => return Err(error),
        };
        let text = String::from_utf8_lossy(&body).into_owned();
        Ok(Some((oldest.key, text)))
    }

    pub async fn remove(&self, key: String) -> Result<()> {
        match self.0.store.delete(&[key]).await?.pop() {
            Some(left) => Err(Error::transient(left.error).about(left.file)),
            None => Ok(()),
        }
    }
}
