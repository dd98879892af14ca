//! Where a partition's manifest lies, as Spark names it.

use crate::table::{Partition, Table};

pub const FOLDER: &str = "_symlink_format_manifest/";
pub const MANIFEST_NAME: &str = "manifest";
const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// As Hive escapes a folder's name.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            escaped.push_str(&format!("%{:02X}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// It goes by the log's values, never by the folders of the data. A null and an empty value share one manifest.
pub fn manifest_key(table: &Table, columns: &[String], partition: &Partition) -> String {
    let mut key = table.root.key(FOLDER);
    for (column, value) in columns.iter().zip(partition) {
        let value = value.as_deref().filter(|value| !value.is_empty());
        let value = value.map_or(NULL_VALUE.into(), escape);
        key.push_str(&format!("{}={value}/", escape(column)));
    }
    key + MANIFEST_NAME
}

/// Hadoop keeps a checksum beside a local file, and refuses the file if the two differ.
pub fn checksum_key(manifest_key: &str) -> String {
    let folder = manifest_key.trim_end_matches(MANIFEST_NAME);
    format!("{folder}.{MANIFEST_NAME}.crc")
}
