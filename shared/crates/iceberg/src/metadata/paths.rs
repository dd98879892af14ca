//! From the paths in a table's metadata to keys of its store. Paths are raw: nothing here decodes them.

use std::path::Path;

use dredger_base::{Error, Result};
use dredger_store::{Folder, StoreId, file_name};
use dredger_table::{FileVisitor, ICEBERG_MARKER, Table};

/// A path without its scheme and host. Readers disagree on whether those count when a delete names a file.
pub fn bare(path: &str) -> &str {
    match path.split_once("://") {
        Some((_, rest)) => rest.find('/').map_or("", |slash| &rest[slash..]),
        None => path.strip_prefix("file:").unwrap_or(path),
    }
}

/// Up to and including the last `/`.
pub fn folder_of(path: &str) -> &str {
    &path[..path.len() - file_name(path).len()]
}

/// A bucket and a key, or else a local path. `None` for a filesystem that Dredger cannot reach.
fn split(path: &str) -> Option<(StoreId, &str)> {
    if let Some(found) = StoreId::split_url(path) {
        return Some(found);
    }
    let is_local = path.starts_with("file:") || !path.contains(":/");
    is_local.then(|| (StoreId::Local, bare(path)))
}

/// What `open_folder` takes for a path of the metadata's.
pub fn as_typed(path: &str) -> Result<&str> {
    match split(path) {
        Some((StoreId::Local, local)) => Ok(local),
        Some(_) => Ok(path),
        None => Err(Error::refused(format!(
            "it lies at {path}, on a filesystem that Dredger cannot reach"
        ))
        .with_remedy("maintain it with the engine that writes it")),
    }
}

/// The store and the prefix of the folder at `location`, if there can be one.
pub fn folder_at(location: &str) -> Option<(StoreId, String)> {
    let (store, key) = split(location)?;
    let real = match store {
        StoreId::Local => Path::new(key).canonicalize().ok()?.to_str()?.to_owned(),
        _ => key.to_owned(),
    };
    let key = real.trim_matches('/');
    let slash = if key.is_empty() { "" } else { "/" };
    Some((store, format!("{key}{slash}")))
}

/// Knows where a table's files are.
#[derive(Clone)]
pub struct Paths {
    root: Folder,
    scope: String,
    /// The table's folder as the metadata spells it, ending in `/`. Locally it may lead through a link.
    spelled: String,
}

impl Paths {
    /// Fails unless the table lies at `location`.
    pub fn new(table: &Table, location: &str) -> Result<Self> {
        let id = table.id();
        let is_here = folder_at(location) == Some((id.store, id.prefix));
        let Some((_, spelled)) = split(location).filter(|_| is_here) else {
            let cause = format!(
                "its metadata says that it lies at {location}, so it is a copy or has been moved"
            );
            return Err(Error::refused(cause)
                .with_remedy("name the table at that place, or rewrite its paths"));
        };
        Ok(Self {
            root: table.root.clone(),
            scope: table.scope.clone(),
            spelled: format!("{}/", spelled.trim_end_matches('/')),
        })
    }

    /// For the metadata of a table that may lie anywhere, read through the store of `table`.
    pub fn of_another(table: &Table, location: &str) -> Self {
        let slash = if *table.store().id() == StoreId::Local {
            "/"
        } else {
            ""
        };
        Self::new(table, location).unwrap_or_else(|_| Self {
            root: table.root.clone(),
            scope: table.scope.clone(),
            spelled: format!("{slash}{}", table.root.prefix),
        })
    }

    /// Shows `visit` where `path` leads.
    pub fn show(&self, path: &str, visit: FileVisitor<'_>) {
        match (self.locate(path), split(path)) {
            (Some(key), _) => visit(Some(self.root.store.id()), &key),
            (None, Some((store, key))) if store != StoreId::Local => visit(Some(&store), key),
            _ => visit(None, path),
        }
    }

    /// `None` unless the file is in the table's store.
    pub fn locate(&self, path: &str) -> Option<String> {
        let (store, key) = split(path).filter(|(store, _)| store == self.root.store.id())?;
        let key = match (key.strip_prefix(&self.spelled), &store) {
            (Some(relative), _) => self.root.key(relative),
            (None, StoreId::Local) => key.strip_prefix('/')?.into(),
            (None, _) => key.into(),
        };
        // After a location that ends in a slash, writers double it. Only in a bucket is that another name.
        Some(if store == StoreId::Local {
            key.replace("//", "/")
        } else {
            key
        })
    }

    /// The key of a file to read or write, which must lie where this table may reach.
    pub fn key(&self, path: &str) -> Result<String> {
        let is_within =
            |key: &String| key.starts_with(&self.scope) && key.split('/').all(|name| name != "..");
        self.locate(path).filter(is_within).ok_or_else(|| {
            let bound = self.root.store.url(&self.scope);
            Error::refused(format!("{path} lies outside {bound}"))
                .with_remedy("keep all of a table's files there")
        })
    }
}

pub const METADATA_FOLDER: &str = ICEBERG_MARKER.folder;

pub fn is_metadata_file(path: &str) -> bool {
    ICEBERG_MARKER.is_name_of(path)
}

/// The prefix of the table that may be about to commit, if `key` is that of a metadata file.
pub fn table_of_metadata(key: &str) -> Option<&str> {
    let folder = &key[..=key.rfind('/')?];
    let table = folder.strip_suffix(METADATA_FOLDER)?;
    (is_metadata_file(key) && (table.is_empty() || table.ends_with('/'))).then_some(table)
}

/// The number with which the name of a metadata file begins, as in `00012-….metadata.json` or `v12.metadata.json`.
pub fn file_number(path: &str) -> Option<u64> {
    let name = file_name(path);
    let numbered = name.strip_prefix('v').unwrap_or(name);
    numbered.split(['-', '.']).next()?.parse().ok()
}
