//! From a path in the log to a key in the store.

use dredger_base::{Error, Result};
use dredger_store::{StoreId, normalize};
use dredger_table::{DELTA_MARKER, FileIdentity, Table};
use percent_encoding::percent_decode_str;

use super::actions::{DeletionVector, file_identity};

pub const LOG_FOLDER: &str = DELTA_MARKER.folder;

/// Where a path in the log leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A key in the table's own store, though perhaps not under the table.
    Key(String),
    /// The decoded path of a file in another bucket or on another kind of storage.
    Elsewhere(String),
}

/// The key of a file in the table's log.
pub fn log_key(table: &Table, name: &str) -> String {
    format!("{}{LOG_FOLDER}{name}", table.root.prefix)
}

fn scheme_of(path: &str) -> Option<&str> {
    let (scheme, _) = path.split_once(":/")?;
    let is_scheme = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    (!scheme.is_empty() && scheme.chars().all(is_scheme)).then_some(scheme)
}

pub fn is_relative(path: &str) -> bool {
    !path.starts_with('/') && scheme_of(path).is_none()
}

fn decode_once(path: &str) -> Option<String> {
    let starts_with_two_digits = |text: &str| {
        text.get(..2)
            .is_some_and(|hex| hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    let is_well_formed = !path.is_empty() && path.split('%').skip(1).all(starts_with_two_digits);
    let decoded = percent_decode_str(path).decode_utf8().ok()?;
    (is_well_formed && !decoded.contains('\0')).then(|| decoded.into_owned())
}

/// Decodes a log path exactly once. The key is not normalised: in a bucket, `a//b` and `a/b` are different objects.
pub fn locate(table: &Table, path: &str) -> Result<Location> {
    let decoded = decode_once(path)
        .ok_or_else(|| Error::damaged(format!("the log's path \"{path}\" is not a valid URI")))?;
    if is_relative(path) {
        return Ok(Location::Key(table.root.key(&decoded)));
    }
    let own_store = table.store().id();
    let key = match scheme_of(path) {
        None => Some(decoded.trim_start_matches('/')),
        Some(scheme) if scheme.eq_ignore_ascii_case("file") && *own_store == StoreId::Local => {
            let rest = &decoded[scheme.len() + 1..];
            Some(
                rest.strip_prefix("//localhost/")
                    .unwrap_or(rest)
                    .trim_start_matches('/'),
            )
        }
        Some(_) => StoreId::split_url(&decoded)
            .filter(|(store, _)| store == own_store)
            .map(|(_, key)| key),
    };
    match key {
        Some(key) => Ok(Location::Key(key.into())),
        None => Ok(Location::Elsewhere(decoded)),
    }
}

/// Like [`file_identity`], but equal for all spellings of a path. Some readers match files this way and others by the
/// raw string, so where the two differ, nobody can say which rows the table has.
pub fn file_alias(table: &Table, path: &str, vector: Option<&DeletionVector>) -> FileIdentity {
    match locate(table, path) {
        Ok(Location::Key(key) | Location::Elsewhere(key)) => {
            FileIdentity(file_identity(&normalize(&key), vector))
        }
        Err(_) => FileIdentity(file_identity(path, vector)),
    }
}

/// The key of a file to read, which must lie where this table may reach.
pub fn key_to_read(table: &Table, path: &str) -> Result<String> {
    let bound = if is_relative(path) {
        &table.root.prefix
    } else {
        &table.scope
    };
    let has_dots = |key: &str| key.split('/').any(|name| name == "." || name == "..");
    match locate(table, path)? {
        Location::Key(key) if key.starts_with(bound) && !has_dots(&key) => Ok(key),
        Location::Key(key) if normalize(&key).starts_with(bound) => Ok(normalize(&key)),
        _ => Err(Error::damaged(format!(
            "its path leads outside {}, so it is refused",
            table.store().url(bound)
        ))),
    }
}
