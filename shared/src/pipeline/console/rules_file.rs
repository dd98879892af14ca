//! Reading and changing the rules file that a pipeline obeys.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::pipeline::context::RULES_NAME;
use crate::pipeline::state::MAX_SAVE_ATTEMPTS;
use crate::pipeline::watch_state::{WatchRecord, local_folder, local_key};
use crate::settings::{Rules, with_pause};
use crate::storage::{LocalStore, Put, PutMode, Store};

/// Where a rules file is, or would be.
pub struct RulesFile {
    pub(super) store: Arc<dyn Store>,
    pub(super) key: String,
}

impl RulesFile {
    /// An existing file on this machine.
    pub fn local(path: &Path) -> Result<Self> {
        Ok(Self {
            store: Arc::new(LocalStore),
            key: local_key(path)?,
        })
    }

    /// The file that a first `watch` with this `--state` will read. `None` if one has run already.
    pub async fn before_first_watch(folder: &Path) -> Result<Option<Self>> {
        let state = local_folder(folder)?;
        let is_new = WatchRecord::load(&state).await?.is_none();
        Ok(is_new.then(|| Self {
            key: state.key(RULES_NAME),
            store: state.store,
        }))
    }

    pub fn url(&self) -> String {
        self.store.url(&self.key)
    }

    /// `None` if there is no file.
    pub async fn read(&self) -> Result<Option<Bytes>> {
        let file = self.store.get(&self.key, limits::RULES_BYTES).await?;
        Ok(file.map(|file| file.bytes))
    }

    /// Without a file, every table is included.
    pub async fn load(&self) -> Result<Rules> {
        self.parse(&self.read().await?.unwrap_or_default())
    }

    pub fn parse(&self, bytes: &[u8]) -> Result<Rules> {
        Rules::parse(bytes).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.with_kind(ErrorKind::Refused).about(self.url())
    }

    /// Replaces the rules, but never ends a pause: whoever wrote the new file may not know of it.
    pub async fn put(&self, new: &Bytes) -> Result<()> {
        let keeping_the_pause = |old: &[u8]| {
            if Rules::parse(old).is_ok_and(|rules| rules.paused) {
                return Ok(with_pause(new, true)?.into());
            }
            Ok(new.clone())
        };
        self.change(keeping_the_pause).await.map(drop)
    }

    /// Returns whether that changed anything.
    pub async fn set_paused(&self, paused: bool) -> Result<bool> {
        let edit = |old: &[u8]| {
            if Rules::parse(old).is_ok_and(|rules| rules.paused == paused) {
                return Ok(Bytes::copy_from_slice(old));
            }
            let edited = with_pause(old, paused).map_err(|error| {
                self.blame(error)
                    .with_remedy("no work is done until it is corrected")
            });
            Ok(edited?.into())
        };
        self.change(edit).await
    }

    /// Starts again if somebody else changes the file first. Returns whether it wrote.
    async fn change(&self, edit: impl Fn(&[u8]) -> Result<Bytes>) -> Result<bool> {
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let (old, mode) = match self.store.get(&self.key, limits::RULES_BYTES).await {
                Ok(Some(file)) => (file.bytes, PutMode::Replace(file.etag)),
                Ok(None) => (Bytes::new(), PutMode::Create),
                Err(error) => return Err(error),
            };
            let new = edit(&old)?;
            if new == old {
                return Ok(false);
            }
            if self.store.put(&self.key, new, mode).await? == Put::Written {
                return Ok(true);
            }
        }
        Err(Error::transient("it kept changing")
            .with_remedy("try again")
            .about(self.url()))
    }
}
