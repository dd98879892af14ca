//! State and rules that lie on this machine.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use dredger_base::{Error, ErrorKind, Result};
use dredger_store::{Folder, LocalStore};

const LOCK_NAME: &str = "watch.lock";

pub fn local_folder(path: &Path) -> Result<Folder> {
    if path.to_string_lossy().contains("://") {
        return Err(
            Error::usage("it is a URL, where a folder on this machine is needed")
                .with_remedy("give --state a local folder")
                .about(path.display()),
        );
    }
    let path = std::path::absolute(path).map_err(|error| {
        Error::usage(&error)
            .with_source(error)
            .about(path.display())
    })?;
    Ok(Folder::new(Arc::new(LocalStore), &path.to_string_lossy()))
}

/// The key of an existing rules file on this machine. A link stays one, to whatever it is set to next.
pub fn local_key(path: &Path) -> Result<String> {
    if !path.is_file() {
        return Err(Error::refused("there is no such rules file")
            .with_remedy("check the path")
            .about(path.display()));
    }
    Ok(local_folder(path)?.prefix.trim_end_matches('/').into())
}

/// A lock that lasts while the file is open. `None` if another watch holds it.
pub fn claim_state(folder: &Path) -> Result<Option<File>> {
    let failed = |error| {
        let error = Error::wrap(ErrorKind::Refused)(error);
        error.with_remedy("check --state").about(folder.display())
    };
    fs::create_dir_all(folder).map_err(failed)?;
    let file = File::create(folder.join(LOCK_NAME)).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}
