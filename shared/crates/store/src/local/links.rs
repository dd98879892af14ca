//! Follows links on a local disk, where a file that a table needs can lead to others that it needs just as much.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Remembers where each folder really is, so that most files take one system call.
#[derive(Default)]
pub struct Links {
    real_folders: HashMap<PathBuf, Option<PathBuf>>,
}

impl Links {
    /// The other keys of the local store that a reader of `key` passes through, up to the file itself.
    pub fn follow(&mut self, key: &str) -> Vec<String> {
        let mut keys = Vec::new();
        let mut path = PathBuf::from(format!("/{key}"));
        for _ in 0..MAX_LINKS {
            let Some(real) = self.in_real_folder(&path) else {
                break;
            };
            let real_key = real.to_string_lossy();
            let real_key = real_key.trim_start_matches('/');
            if real_key != key {
                keys.push(real_key.to_owned());
            }
            let Ok(target) = fs::read_link(&real) else {
                break;
            };
            path = real.with_file_name("").join(target);
        }
        keys
    }

    fn in_real_folder(&mut self, path: &Path) -> Option<PathBuf> {
        let folder = path.parent()?;
        if !self.real_folders.contains_key(folder) {
            self.real_folders
                .insert(folder.into(), folder.canonicalize().ok());
        }
        let real_folder = self.real_folders.get(folder)?.as_ref()?;
        Some(real_folder.join(path.file_name()?))
    }
}
