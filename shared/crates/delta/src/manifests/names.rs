//! Where a partition's manifest lies, as Spark names it.

use dredger_table::{Partition, Table};
use percent_encoding::percent_decode_str;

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

/// What [`manifest_key`] gives for the partition of the manifest at `key`. delta-rs escapes more than Hive does.
pub fn usual_key(table: &Table, key: &str) -> String {
    let root = table.root.key(FOLDER);
    let again = |text: &str| escape(&percent_decode_str(text).decode_utf8_lossy());
    let respell = |name: &str| match name.split_once('=') {
        Some((column, value)) => format!("{}={}", again(column), again(value)),
        None => name.to_owned(),
    };
    let names = key.strip_prefix(&root).unwrap_or(key).split('/');
    let names: Vec<String> = names.map(respell).collect();
    root + &names.join("/")
}
