//! Which deleted files of an Iceberg table's folder `undelete` may bring back.

use dredger_base::Result;
use dredger_store::file_name;
use dredger_table::{Table, checksummed_key};

use super::retention::{DATA_ENDINGS, METADATA_ENDINGS, is_hidden};
use crate::metadata::{METADATA_FOLDER, file_number, is_metadata_file, metadata_files_in};

/// Never a metadata file that could pass for a later version than the table's, as one of a dropped table would.
pub async fn restorable(table: &Table, mut keys: Vec<String>) -> Result<Vec<String>> {
    let present = metadata_files_in(table, &table.root.key(METADATA_FOLDER)).await?;
    let latest = present
        .iter()
        .filter_map(|file| file_number(&file.key))
        .max();
    keys.retain(|key| {
        let key = checksummed_key(key).unwrap_or(key.clone());
        let is_known_kind = match is_metadata_file(&key) {
            true => {
                file_number(&key) < latest
                    || (latest.is_none() && !file_name(&key).starts_with('v'))
            }
            false => DATA_ENDINGS
                .iter()
                .chain(&METADATA_ENDINGS)
                .any(|ending| key.ends_with(ending)),
        };
        is_known_kind && !is_hidden(table.relative(&key))
    });
    Ok(keys)
}
