//! Gives a new local file the permissions of those that it replaces or follows, whatever the umask.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown};
use std::path::Path;

use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};

use crate::contract::{FileAccess, Protection};

const ACL_ATTRIBUTE: &str = "system.posix_acl_access";
/// Room for 2,000 entries. The kernel clears as much for each call, so it is less than the most that Linux allows.
const LONGEST_ATTRIBUTE: usize = 16 << 10;

/// `None` if it has none, or its filesystem knows none.
fn acl_of(file: &File) -> Option<Vec<u8>> {
    let mut acl = Vec::with_capacity(LONGEST_ATTRIBUTE);
    match fgetxattr(
        file,
        ACL_ATTRIBUTE,
        rustix::buffer::spare_capacity(&mut acl),
    ) {
        // No file can be given this, so nothing is written with fewer restrictions.
        Err(rustix::io::Errno::RANGE) => return Some(vec![0]),
        other => other.ok()?,
    };
    acl.shrink_to_fit();
    Some(acl)
}

impl Protection {
    pub(crate) fn of_file(file: &File, metadata: &Metadata) -> Self {
        let access = FileAccess {
            mode: metadata.mode() & 0o777,
            owner: metadata.uid(),
            group: metadata.gid(),
        };
        Self {
            access: Some(access),
            acl: acl_of(file),
            ..Self::default()
        }
    }

    /// The mode to create a file with, so that nobody can open it before it has its own.
    pub(crate) fn first_mode(&self) -> u32 {
        if self.access.is_some() { 0o600 } else { 0o666 }
    }

    pub(crate) fn give_to(&self, file: &File) -> io::Result<()> {
        let Some(access) = self.access else {
            return Ok(());
        };
        // Only root may give a file away, and others only to a group of their own. It matters where it decides who reads.
        let changes = [
            (
                fchown(file, None, Some(access.group)),
                access.deciding_group(),
            ),
            (
                fchown(file, Some(access.owner), None),
                access.deciding_owner(),
            ),
        ];
        for (change, deciding) in changes {
            if let (Err(error), Some(_)) = (change, deciding) {
                let cause =
                    format!("it cannot be given the owner and group of the table's files: {error}");
                return Err(io::Error::new(error.kind(), cause));
            }
        }
        match &self.acl {
            Some(acl) => fsetxattr(file, ACL_ATTRIBUTE, acl, XattrFlags::empty())?,
            // The folder has given it one that the other files lack.
            None if acl_of(file).is_some() => fremovexattr(file, ACL_ATTRIBUTE)?,
            None => {}
        }
        match file.set_permissions(Permissions::from_mode(access.mode)) {
            // Some mounts give every file the same mode, and refuse to be asked.
            Err(_) if file.metadata()?.mode() & 0o777 == access.mode => Ok(()),
            other => other,
        }
    }

    /// Makes `folder` and those above it. Where files keep their permissions, each new folder takes its parent's.
    pub(crate) fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder
            .parent()
            .filter(|_| self.access.is_some() && !folder.is_dir())
        else {
            return fs::create_dir_all(folder);
        };
        self.make_folder(parent)?;
        match fs::create_dir(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            other => other?,
        }
        // Where these fail, the files inside still have their own permissions.
        let like = fs::metadata(parent)?;
        let _ = chown(folder, None, Some(like.gid()));
        let _ = chown(folder, Some(like.uid()), None);
        let _ = fs::set_permissions(folder, like.permissions());
        Ok(())
    }
}
