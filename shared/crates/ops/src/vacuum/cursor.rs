//! A cursor is the path of the last file that a run dealt with. The next run must tell it from a mistyped one, and
//! cannot look up a file that was untracked and is now deleted. So such a cursor ends in a check of itself.

use xxhash_rust::xxh3::xxh3_64;

/// It sorts directly after `path`.
pub fn with_check(path: &str) -> String {
    format!("{path}+{:04x}", xxh3_64(path.as_bytes()) as u16)
}

pub fn has_check(cursor: &str) -> bool {
    cursor
        .rsplit_once('+')
        .is_some_and(|(path, _)| with_check(path) == cursor)
}
