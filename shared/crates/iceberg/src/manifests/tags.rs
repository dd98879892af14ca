//! Our notes on data files. Iceberg has no place for them, so they go in the header of a manifest, which readers
//! ignore. They are lost when another engine rewrites the manifest, so they may only guide planning.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const TAGS_KEY: &str = "dredger.tags";
const TAGS_FORMAT_VERSION: u32 = 1;

/// The notes on one file, by name.
pub type Tags = BTreeMap<String, String>;

/// The notes on the files of one manifest.
#[derive(Serialize, Deserialize)]
pub struct ManifestTags {
    version: u32,
    /// By file name.
    pub files: BTreeMap<String, Tags>,
}

impl Default for ManifestTags {
    fn default() -> Self {
        Self {
            version: TAGS_FORMAT_VERSION,
            files: BTreeMap::new(),
        }
    }
}

impl ManifestTags {
    /// Notes that are absent, unreadable or of a later version count as none.
    pub fn parse(header: Option<&[u8]>) -> Self {
        let parsed = header.and_then(|bytes| serde_json::from_slice::<Self>(bytes).ok());
        parsed
            .filter(|tags| tags.version == TAGS_FORMAT_VERSION)
            .unwrap_or_default()
    }
}
