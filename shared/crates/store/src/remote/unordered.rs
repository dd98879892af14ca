//! Listings in byte order, from a store that promises no order.
//!
//! An account with a hierarchical namespace sorts `/` before every other character, and keeps a
//! directory as an entry of its own. Whatever the order, a whole folder can be read and sorted. So
//! this walks the folders one by one, and holds those that lie on the way to the current key.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use dredger_base::Result;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::contract::{Listing, Meta, Page};

const FOLDERS_AT_ONCE: usize = 16;

/// A store that lists one folder at a time, in any order.
#[async_trait]
pub trait FolderReader: Send + Sync {
    /// Some of a folder's objects and sub-folders, and the token for more. It may leave out the
    /// entries before `from`, and may show directories as objects.
    async fn read_page(
        &self,
        folder: &str,
        from: Option<&str>,
        token: Option<String>,
    ) -> Result<(Page, Option<String>)>;
}

enum Entry {
    Object(Meta),
    Folder(String),
}

impl Entry {
    fn key(&self) -> &str {
        match self {
            Self::Object(object) => &object.key,
            Self::Folder(prefix) => prefix,
        }
    }

    fn folder(&self) -> Option<&str> {
        matches!(self, Self::Folder(_)).then(|| self.key())
    }
}

/// A key that comes before all that follow `after` in `folder`, wherever the store sorts `/`.
fn safe_start(folder: &str, after: &str) -> Option<String> {
    let name = after.strip_prefix(folder)?;
    let mut stem = name.split(|c| c <= '/').next()?.to_owned();
    // The store starts after this key, and a directory may have the stem for its name.
    stem.pop();
    (!stem.is_empty()).then(|| format!("{folder}{stem}"))
}

async fn read_all(reader: &dyn FolderReader, folder: &str, from: Option<&str>) -> Result<Page> {
    let mut all = Page::default();
    let mut token = None;
    loop {
        let (page, next) = reader.read_page(folder, from, token).await?;
        all.objects.extend(page.objects);
        all.folders.extend(page.folders);
        token = next;
        if token.is_none() {
            return Ok(all);
        }
    }
}

/// The entries of `folder` that are, or may hold, keys after `after`. They are sorted.
async fn read_folder(
    reader: &dyn FolderReader,
    folder: &str,
    after: Option<&str>,
) -> Result<Vec<Entry>> {
    let from = after.and_then(|after| safe_start(folder, after));
    let mut page = read_all(reader, folder, from.as_deref()).await?;
    if from.is_some() && page.objects.is_empty() && page.folders.is_empty() {
        // OneLake has answered a listing from a given key with nothing.
        page = read_all(reader, folder, None).await?;
    }
    // The folder's own marker is shown too, with or without its slash.
    let is_inside = |key: &str| key.len() > folder.len() && key.starts_with(folder);
    page.folders.retain(|prefix| is_inside(prefix));
    let sub_folders: HashSet<String> = page.folders.into_iter().collect();
    let is_directory =
        |object: &Meta| object.size == 0 && sub_folders.contains(&format!("{}/", object.key));
    page.objects
        .retain(|object| is_inside(&object.key) && !is_directory(object));

    let mut entries: Vec<Entry> = page.objects.into_iter().map(Entry::Object).collect();
    entries.extend(sub_folders.into_iter().map(Entry::Folder));
    if let Some(after) = after {
        let holds_the_start =
            |entry: &Entry| entry.folder().is_some_and(|it| after.starts_with(it));
        entries.retain(|entry| entry.key() > after || holds_the_start(entry));
    }
    entries.sort_unstable_by(|a, b| a.key().cmp(b.key()));
    Ok(entries)
}

struct Walk<'a> {
    reader: &'a dyn FolderReader,
    listing: Listing,
    /// The entries still to visit, last first.
    pending: Vec<Entry>,
}

impl Walk<'_> {
    async fn next_page(&mut self) -> Result<Page> {
        let mut page = Page::default();
        while page.objects.len() + page.folders.len() < self.listing.page_size {
            let next_folder = self.pending.last().and_then(Entry::folder);
            if next_folder.is_some_and(|it| self.listing.recursive || it == self.listing.prefix) {
                if !page.objects.is_empty() {
                    // A full page could take a thousand requests, and the caller may be short of time.
                    break;
                }
                self.open_next_folders().await?;
                continue;
            }
            match self.pending.pop() {
                Some(Entry::Object(object)) => page.objects.push(object),
                Some(Entry::Folder(prefix)) => page.folders.push(prefix),
                None => break,
            }
        }
        Ok(page)
    }

    /// Replaces the folders that come next by their entries.
    async fn open_next_folders(&mut self) -> Result<()> {
        let next = self.pending.iter().rev().map_while(Entry::folder);
        let after = self.listing.after.as_deref();
        let reads: Vec<_> = next
            .take(FOLDERS_AT_ONCE)
            .map(|folder| read_folder(self.reader, folder, after))
            .collect();
        let contents = try_join_all(reads).await?;
        self.pending.truncate(self.pending.len() - contents.len());
        self.pending.extend(contents.into_iter().flatten().rev());
        Ok(())
    }
}

/// Serves [`Store::list`](crate::Store::list).
pub fn list(reader: &dyn FolderReader, listing: Listing) -> BoxStream<'_, Result<Page>> {
    let walk = Walk {
        reader,
        pending: vec![Entry::Folder(listing.prefix.clone())],
        listing,
    };
    let pages = stream::try_unfold(walk, |mut walk| async move {
        if walk.pending.is_empty() {
            return Ok(None);
        }
        Ok(Some((walk.next_page().await?, walk)))
    });
    pages.boxed()
}

/// Serves [`Store::look_up`](crate::Store::look_up), by reading each folder that holds one of `keys` once.
pub async fn look_up(reader: &dyn FolderReader, keys: &[String]) -> Result<Vec<Option<Meta>>> {
    let mut first_keys: BTreeMap<String, String> = BTreeMap::new();
    for key in keys {
        let folder = key.trim_end_matches(|c| c != '/');
        first_keys
            .entry(folder.into())
            .or_insert_with(|| key.clone());
    }
    let read = |(folder, mut before_first): (String, String)| async move {
        before_first.pop();
        read_folder(reader, &folder, Some(&before_first)).await
    };
    let mut folders = stream::iter(first_keys).map(read).buffered(FOLDERS_AT_ONCE);
    let mut found = vec![None; keys.len()];
    while let Some(entries) = folders.try_next().await? {
        for entry in entries {
            if let Entry::Object(object) = entry
                && let Ok(position) = keys.binary_search(&object.key)
            {
                found[position] = Some(object);
            }
        }
    }
    // A key that is asked for twice was found in only one of its places.
    let first_answer = |key: &String| found[keys.binary_search(key).ok()?].clone();
    Ok(keys.iter().map(first_answer).collect())
}
