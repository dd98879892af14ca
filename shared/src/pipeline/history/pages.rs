//! Where entries are kept: in one *page* for each table and hour, under a folder for each day.
//!
//! One object for each entry would make a week of a busy table two thousand reads.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use crate::error::{Error, Result};
use crate::host::Time;
use crate::pipeline::state::{MAX_SAVE_ATTEMPTS, State};
use crate::storage::{Listing, Put, PutMode};
use crate::table::{Table, TableId};

const FORMAT_VERSION: u32 = 1;
const FOLDER: &str = "history";
/// Each new entry rewrites its page.
const MAX_ENTRIES_PER_PAGE: usize = 1_000;

#[derive(Serialize, Deserialize)]
struct Page {
    version: u32,
    entries: Vec<Entry>,
}

impl Page {
    fn of(entries: Vec<Entry>) -> Self {
        Self {
            version: FORMAT_VERSION,
            entries,
        }
    }
}

/// What was read of the history.
#[derive(Default)]
pub struct Entries {
    pub entries: Vec<Entry>,
    /// The pages that are damaged, or of a later release.
    pub unreadable: Vec<String>,
}

fn day_of(time: Time) -> String {
    format!("{FOLDER}/{}", time.format("%F"))
}

impl State {
    pub async fn add_to_history(&self, table: &Table, entry: Entry) -> Result<()> {
        let folder = self.folder_of(&day_of(entry.ended), &table.id());
        let hour = entry.ended.format("%H").to_string();
        let key = folder.key(&format!("{hour}.json"));
        for _ in 0..MAX_SAVE_ATTEMPTS {
            let stored = self.load::<Page>(&key).await?;
            let is_absent = stored.is_absent();
            let mut page = match stored.value {
                None if is_absent => Page::of(Vec::new()),
                Some(page)
                    if page.version == FORMAT_VERSION
                        && page.entries.len() < MAX_ENTRIES_PER_PAGE =>
                {
                    page
                }
                _ => break,
            };
            // A write that is retried can lose to its own first attempt.
            if page
                .entries
                .iter()
                .any(|known| known.id == entry.id && known.ended == entry.ended)
            {
                return Ok(());
            }
            page.entries.push(entry.clone());
            if self.save(&key, &page, stored.replacing).await? == Put::Written {
                return Ok(());
            }
        }
        // The hour's page is full, busy or not ours to rewrite.
        let key = folder.key(&format!("{hour}-{}.json", table.host.new_id()));
        self.save(&key, &Page::of(vec![entry]), PutMode::Overwrite)
            .await
            .map(drop)
    }

    /// The entries of one table or of all, from the start of the hour that `since` is in.
    pub async fn history_since(&self, since: Time, table: Option<&TableId>) -> Result<Entries> {
        let store = &self.folder.store;
        let first_day = self.folder.key(&format!("{}/", day_of(since)));
        let first_hour = since.format("%H").to_string();
        let mut keys = Vec::new();
        for day in self
            .history_days()
            .await?
            .into_iter()
            .filter(|day| *day >= first_day)
        {
            let listing = match table {
                Some(table) => Listing::children(format!("{day}{}", self.path_of(table))),
                None => Listing::everything(&day),
            };
            let is_wanted = |key: &String| {
                let name = key.rsplit('/').next().unwrap_or_default();
                name.ends_with(".json") && (day > first_day || name >= first_hour.as_str())
            };
            let objects = store.list_all(listing).await?.objects.into_iter();
            keys.extend(objects.map(|object| object.key).filter(is_wanted));
        }

        let load =
            |key: String| async move { Ok::<_, Error>((self.load::<Page>(&key).await?, key)) };
        let mut pages = stream::iter(keys)
            .map(load)
            .buffered(store.capabilities().concurrency);
        let mut found = Entries::default();
        while let Some((stored, key)) = pages.try_next().await? {
            let has_expired = stored.is_absent();
            match stored.value {
                Some(page) if page.version == FORMAT_VERSION => found.entries.extend(page.entries),
                _ if has_expired => {}
                _ => found.unreadable.push(store.url(&key)),
            }
        }
        Ok(found)
    }

    /// For a state that has no lifecycle rule to do it.
    pub async fn expire_history(&self, before: Time) -> Result<()> {
        let store = &self.folder.store;
        let first_kept = self.folder.key(&day_of(before));
        for day in self
            .history_days()
            .await?
            .into_iter()
            .filter(|day| *day < first_kept)
        {
            let objects = store.list_all(Listing::everything(day)).await?.objects;
            let keys: Vec<String> = objects.into_iter().map(|object| object.key).collect();
            store.discard(&keys).await;
        }
        Ok(())
    }

    async fn history_days(&self) -> Result<Vec<String>> {
        let listing = Listing::children(self.folder.key(&format!("{FOLDER}/")));
        Ok(self.folder.store.list_all(listing).await?.folders)
    }
}
