//! What a `watch` shares with other commands through its `--state` folder: how it runs, and manual jobs.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::context::{Mode, Pipeline};
use super::queue::{Message, Queues};
use super::rules_file::RULES_NAME;
use crate::error::{Error, Result};
use crate::host::{Time, age};
use crate::limits;
use crate::settings::{Layers, Rules};
use crate::storage::{Folder, Listing, LocalStore, PutMode, Store};

pub const WATCH_FORMAT_VERSION: u32 = 1;
const RECORD_NAME: &str = "watch.json";
const LOCK_NAME: &str = "watch.lock";
const INBOX: &str = "inbox/";
/// A watch is silent while it sweeps, and while it runs a job. Each may take a quarter of an hour.
const LONGEST_SILENCE: Duration = Duration::from_secs(35 * 60);

pub fn local_folder(path: &Path) -> Result<Folder> {
    if path.to_string_lossy().contains("://") {
        return Err(
            Error::usage("it is a URL, where a folder on this machine is needed")
                .with_remedy("give --state a local folder")
                .about(path.display()),
        );
    }
    let path =
        std::path::absolute(path).map_err(|error| Error::usage(error).about(path.display()))?;
    Ok(Folder::new(Arc::new(LocalStore), &path.to_string_lossy()))
}

/// The key of an existing rules file on this machine. A link stays one, to whatever it is set to next.
pub fn local_key(path: &Path) -> Result<String> {
    if !path.is_file() {
        return Err(Error::refused("there is no such rules file")
            .with_remedy("check the path")
            .about(path.display()));
    }
    Ok(local_folder(path)?.prefix.trim_end_matches('/').into())
}

/// A lock that lasts while the file is open. `None` if another watch holds it.
pub fn claim_state(folder: &Path) -> Result<Option<File>> {
    let failed = |error| {
        Error::refused(error)
            .with_remedy("check --state")
            .about(folder.display())
    };
    fs::create_dir_all(folder).map_err(failed)?;
    let file = File::create(folder.join(LOCK_NAME)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

impl Pipeline {
    /// A watch that reads another rules file than the last did must not end a pause, or drop rules unseen.
    pub(super) async fn check_change_of_rules(&self) -> Result<()> {
        let state = &self.state.folder;
        let Ok(Some(last)) = WatchRecord::load(state).await else {
            return Ok(());
        };
        let old_key = last.rules.map_or_else(
            || state.key(RULES_NAME),
            |path| path.to_string_lossy().into(),
        );
        if old_key == self.rules_file.key {
            return Ok(());
        }
        let Ok(Some(file)) = LocalStore.get(&old_key, limits::RULES_BYTES).await else {
            return Ok(());
        };
        let is_paused = |rules: Rules| rules.paused;
        if Rules::parse(&file.bytes).is_ok_and(is_paused)
            && !self.rules().await.is_ok_and(is_paused)
        {
            return Err(Error::refused(
                "this file has paused all work, and the watch was given other rules",
            )
            .with_remedy("give the same --rules as before, or run dredger resume")
            .about(old_key));
        }
        tracing::warn!(
            file = old_key,
            "the rules that the last watch obeyed no longer apply"
        );
        Ok(())
    }

    /// Reads the rules from a file on this machine.
    pub(super) fn read_rules_from(&mut self, path: &Path) -> Result<()> {
        self.rules_file.store = Arc::new(LocalStore);
        self.rules_file.key = local_key(path)?;
        Ok(())
    }
}

/// How the latest `watch` was started, and when it was last at work.
#[derive(Clone, Serialize, Deserialize)]
pub struct WatchRecord {
    pub version: u32,
    pub root: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    pub mode: Mode,
    pub rules: Option<PathBuf>,
    pub layers: Layers,
    pub interval_seconds: u64,
    pub seen: Time,
    pub is_running: bool,
}

impl WatchRecord {
    pub async fn load(state: &Folder) -> Result<Option<Self>> {
        let key = state.key(RECORD_NAME);
        let Some(file) = state.store.get(&key, limits::MESSAGE_BYTES).await? else {
            return Ok(None);
        };
        match serde_json::from_slice::<Self>(&file.bytes) {
            Ok(record) if record.version == WATCH_FORMAT_VERSION => Ok(Some(record)),
            _ => Err(Error::damaged("it is damaged, or of a later release")
                .with_remedy("upgrade Dredger, or run dredger watch, which writes it afresh")
                .about(state.store.url(&key))),
        }
    }

    pub async fn save(&self, state: &Folder) -> Result<()> {
        let bytes = serde_json::to_vec(self)?.into();
        let key = state.key(RECORD_NAME);
        state
            .store
            .put(&key, bytes, PutMode::Overwrite)
            .await
            .map(drop)
    }

    pub fn why_stopped(&self, now: Time) -> Option<String> {
        let patience = Duration::from_secs(self.interval_seconds).saturating_add(LONGEST_SILENCE);
        let is_alive = self.is_running && age(self.seen, now) < patience;
        let seen = self.seen.format("%F %R UTC");
        (!is_alive).then(|| format!("no watch has run since {seen}, so work waits for the next"))
    }
}

/// The manual jobs that wait for a `watch`, one file each.
pub struct Inbox(pub Folder);

#[async_trait]
impl Queues for Inbox {
    async fn send(&self, message: Message) -> Result<()> {
        let name = message.lane.map(|lane| lane.repeat_id).unwrap_or_default();
        let key = self.0.key(&format!("{INBOX}{name}.json"));
        self.0
            .store
            .put(&key, message.body.into(), PutMode::Create)
            .await
            .map(drop)
    }
}

impl Inbox {
    /// The key and the text of the oldest job. It stays until it is removed, so a crash loses none.
    pub async fn oldest(&self) -> Result<Option<(String, String)>> {
        let store = &self.0.store;
        let files = store
            .list_all(Listing::children(self.0.key(INBOX)))
            .await?
            .objects;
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
        Ok(Some((
            oldest.key,
            String::from_utf8_lossy(&body).into_owned(),
        )))
    }

    pub async fn remove(&self, key: String) -> Result<()> {
        match self.0.store.delete(&[key]).await?.pop() {
            Some(left) => Err(Error::transient(left.error).about(left.file)),
            None => Ok(()),
        }
    }
}
