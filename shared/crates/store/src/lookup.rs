//! Looks up many keys with few requests, by listing only the stretches of the store in which they lie.

use dredger_base::Result;
use futures::TryStreamExt;
use futures::future::try_join_all;

use crate::contract::{Listing, Meta, Store};

/// Fewer keys than this are not worth a listing of their own.
const MIN_KEYS_PER_LISTING: usize = 250;

/// Describes each of `keys`, which are sorted. The store's listings must be in byte order.
pub async fn by_listing<S: Store + ?Sized>(
    store: &S,
    keys: &[String],
) -> Result<Vec<Option<Meta>>> {
    let keys_per_listing = keys
        .len()
        .div_ceil(store.capabilities().concurrency)
        .max(MIN_KEYS_PER_LISTING);
    let listings = keys
        .chunks(keys_per_listing)
        .map(|stretch| list_stretch(store, stretch));
    let found = try_join_all(listings).await?;
    Ok(found.into_iter().flatten().collect())
}

async fn list_stretch<S: Store + ?Sized>(store: &S, keys: &[String]) -> Result<Vec<Option<Meta>>> {
    let folder = common_folder(keys);
    let list_from =
        |key: &str| store.list(Listing::everything(folder).after(Some(just_before(key).into())));
    let mut found = Vec::with_capacity(keys.len());
    let mut pages = list_from(&keys[0]);
    while let Some(page) = pages.try_next().await? {
        let Some(last_listed) = page.objects.last() else {
            continue;
        };
        for key in keys[found.len()..]
            .iter()
            .take_while(|key| **key <= last_listed.key)
        {
            let position = page.objects.binary_search_by(|object| object.key.cmp(key));
            found.push(position.ok().map(|position| page.objects[position].clone()));
        }
        match keys.get(found.len()) {
            None => break,
            // Whatever lies between here and the next key need not be listed.
            Some(next) if just_before(next) > last_listed.key.as_str() => pages = list_from(next),
            Some(_) => {}
        }
    }
    found.resize(keys.len(), None);
    Ok(found)
}

/// The key without its last character, which sorts before it.
fn just_before(key: &str) -> &str {
    let last_character = key.char_indices().next_back();
    last_character.map_or(key, |(position, _)| &key[..position])
}

/// The deepest folder that holds all of `keys`, which are sorted.
fn common_folder(keys: &[String]) -> &str {
    let first = &keys[0];
    let last = &keys[keys.len() - 1];
    let mut folders = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    folders
        .find(|folder| last.starts_with(folder))
        .unwrap_or_default()
}
