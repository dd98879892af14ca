//! A store that lists in any order, and refuses most batches of deletes.

use async_trait::async_trait;
use dredger_base::{DAY, Error, Result};
use dredger_store::{Deletes, FolderReader, Listing, Meta, Page};

use super::memory::{MemoryStore, page_of};
use crate::world::Inner;

#[async_trait]
impl FolderReader for MemoryStore {
    async fn read_page(
        &self,
        folder: &str,
        from: Option<&str>,
        token: Option<String>,
    ) -> Result<(Page, Option<String>)> {
        let effect = |inner: &mut Inner| {
            self.note_listing(inner, folder);
            if from.is_some() && token.is_none() && inner.random.u8(..10) == 0 {
                return Ok((Page::default(), None));
            }
            let whole = Listing {
                page_size: usize::MAX,
                ..Listing::children(folder)
            };
            let (mut page, _) = page_of(&inner.objects, &whole);
            let directories = page.folders.iter().map(String::as_str).chain([folder]);
            page.objects
                .extend(directories.map(|prefix| directory(prefix, inner)));
            // The log's commits share a page. Across pages, a listing taken during writes could have gaps.
            let is_first = token.is_none();
            let belongs =
                |key: &str| !is_left_out(key, from) && key.len().is_multiple_of(2) == is_first;
            page.objects.retain(|object| belongs(&object.key));
            page.folders.retain(|prefix| belongs(prefix));
            inner.random.shuffle(&mut page.objects);
            inner.random.shuffle(&mut page.folders);
            Ok((page, is_first.then(|| LAST_PAGE.into())))
        };
        self.request(format!("LIST {folder}"), effect).await
    }
}

#[async_trait]
impl Deletes for MemoryStore {
    async fn delete_batch(&self, keys: &[String]) -> Vec<String> {
        if self.world.pick(0..4) > 0 {
            return keys.to_vec();
        }
        match self.delete_at_once(keys).await {
            Ok(failures) => failures.into_iter().map(|failure| failure.file).collect(),
            Err(_) => keys.to_vec(),
        }
    }

    async fn delete_one(&self, key: &str) -> Result<()> {
        let failure = self.delete_at_once(&[key.into()]).await?.pop();
        failure.map_or(Ok(()), |failure| Err(Error::transient(failure.error)))
    }
}

/// A folder comes in two pages.
pub const LAST_PAGE: &str = "last";

/// As a hierarchical namespace sorts: by name, with no slash after a directory's.
pub fn is_left_out(key: &str, from: Option<&str>) -> bool {
    Some(key.trim_end_matches('/')) <= from
}

pub fn directory(prefix: &str, inner: &Inner) -> Meta {
    Meta {
        key: prefix.trim_end_matches('/').into(),
        size: 0,
        modified: inner.now() - 100 * DAY,
        etag: String::new(),
        storage_class: None,
    }
}
