//! Local folders as a store. A key is an absolute path without its first `/`.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::{Error, Failure, Result, Time, Topic, blocking, limits};
use futures::stream::{self, BoxStream, StreamExt};
use rustix::io::Errno;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use crate::contract::{
    Capabilities, Listing, Meta, Object, Page, Protection, Put, PutMode, Store, StoreId, Upload,
};

/// The local filesystem.
pub struct LocalStore;

fn path_of(key: &str) -> PathBuf {
    format!("/{key}").into()
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn etag(metadata: &Metadata) -> String {
    let (seconds, nanos) = (metadata.mtime(), metadata.mtime_nsec());
    let (inode, length) = (metadata.ino(), metadata.len());
    format!("{inode:x}-{seconds:x}.{nanos:x}-{length:x}")
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        // A link that leads round in a circle.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => Ok(None),
        other => other.map(Some),
    }
}

async fn on_disk<T: Send + 'static>(
    key: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path_of(key);
    blocking(move || work(&path)).await?.map_err(|error| {
        let remedy = "check its permissions and the free space";
        let describe = if error.kind() == ErrorKind::IsADirectory {
            Error::damaged
        } else {
            Error::transient
        };
        let is_denied = error.kind() == ErrorKind::PermissionDenied;
        describe(format!("/{key}: {error}"))
            .with_remedy(remedy)
            .with_topic_if(is_denied, Topic::Denied)
            .with_source(error)
    })
}

fn read(mut file: File, metadata: &Metadata, range: Range<u64>) -> io::Result<Object> {
    let length = range.end.min(metadata.len()).saturating_sub(range.start);
    let mut bytes = Vec::with_capacity(length as usize);
    if range.start > 0 {
        file.seek(SeekFrom::Start(range.start))?;
    }
    while (bytes.len() as u64) < length {
        // One call for the whole file: `read_to_end` would feel its way up from 8 KiB.
        if rustix::io::retry_on_intr(|| {
            rustix::io::read(&file, rustix::buffer::spare_capacity(&mut bytes))
        })? == 0
        {
            break;
        }
    }
    bytes.truncate(length as usize);
    Ok(Object {
        bytes: bytes.into(),
        etag: etag(metadata),
        protection: Protection::of_file(&file, metadata),
        labels: Vec::new(),
    })
}

fn open(path: &Path) -> io::Result<Option<(File, Metadata)>> {
    unless_absent(File::open(path))?
        .map(|file| file.metadata().map(|metadata| (file, metadata)))
        .transpose()
}

/// Spark on a local disk would judge the new contents by the checksum of the old, and call them corrupt.
fn remove_hadoop_checksum(path: &Path) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    unless_absent(fs::remove_file(path.with_file_name(format!(".{name}.crc")))).map(drop)
}

/// A hidden file to write and then rename, so that a reader or a crash never sees half an object.
fn stage(path: &Path, protection: &Protection) -> io::Result<NamedTempFile> {
    protection.make_folder(parent(path))?;
    let staged = tempfile::Builder::new()
        .prefix(".dredger-")
        .permissions(Permissions::from_mode(protection.first_mode()))
        .tempfile_in(parent(path))?;
    protection.give_to(staged.as_file())?;
    Ok(staged)
}

fn write(path: &Path, bytes: &[u8], mode: &PutMode, protection: &Protection) -> io::Result<Put> {
    let mut staged = stage(path, protection)?;
    staged.write_all(bytes)?;
    publish(staged, path, mode)
}

/// A link to a folder is no object, and is never followed: it may lead out of the table.
fn describe(key: String) -> io::Result<Option<Meta>> {
    let Some(metadata) = unless_absent(fs::metadata(path_of(&key)))?.filter(Metadata::is_file)
    else {
        return Ok(None);
    };
    let modified = metadata.modified()?.into();
    Ok(Some(Meta {
        key,
        size: metadata.len(),
        modified,
        etag: etag(&metadata),
        storage_class: None,
    }))
}

/// The prefix of the folder that the link at `key` leads to.
fn folder_behind(key: &str) -> Option<String> {
    let real = path_of(key)
        .canonicalize()
        .ok()
        .filter(|real| real.is_dir())?;
    Some(format!("{}/", real.to_str()?.strip_prefix('/')?))
}

fn publish(staged: NamedTempFile, path: &Path, mode: &PutMode) -> io::Result<Put> {
    staged.as_file().sync_data()?;
    let folder = File::open(parent(path))?;
    if let PutMode::Replace(expected) = mode {
        folder.lock()?;
        if unless_absent(fs::metadata(path))?.is_none_or(|current| etag(&current) != *expected) {
            return Ok(Put::Lost);
        }
    }
    if *mode != PutMode::Create {
        remove_hadoop_checksum(path)?;
    }
    let renamed = if *mode == PutMode::Create {
        staged.persist_noclobber(path)
    } else {
        staged.persist(path)
    };
    match renamed {
        Ok(_) => folder.sync_all().map(|()| Put::Written),
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(Put::Lost),
        Err(failed) => Err(failed.error),
    }
}

#[async_trait]
impl Store for LocalStore {
    fn id(&self) -> &StoreId {
        &StoreId::Local
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_remote: false,
            concurrency: 2 * rayon::current_num_threads(),
            has_exclusive_commits: true,
            has_aliases: true,
            copies_parts: false,
        }
    }

    async fn get(&self, key: &str, limit: u64) -> Result<Option<Object>> {
        let attempt = move |path: &Path| {
            let Some((file, metadata)) = open(path)? else {
                return Ok(Ok(None));
            };
            match limits::check("the file", metadata.len(), limit) {
                Ok(()) => Ok(Ok(Some(read(file, &metadata, 0..limit)?))),
                Err(error) => Ok(Err(error.about(path.display()))),
            }
        };
        on_disk(key, attempt).await?
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        on_disk(key, move |path| {
            open(path)?
                .map(|(file, metadata)| read(file, &metadata, range))
                .transpose()
        })
        .await
    }

    async fn write(
        &self,
        key: &str,
        bytes: Bytes,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Put> {
        let protection = protection.clone();
        on_disk(key, move |path| write(path, &bytes, &mode, &protection)).await
    }

    async fn start_upload(
        &self,
        key: &str,
        mode: PutMode,
        protection: &Protection,
    ) -> Result<Box<dyn Upload>> {
        let (key_to_keep, protection) = (key.to_owned(), protection.clone());
        let start = move |path: &Path| LocalUpload::start(key_to_keep, path, mode, &protection);
        let upload = on_disk(key, start).await?;
        Ok(Box::new(upload))
    }

    /// A network filesystem dates files by its server's clock. A folder that cannot be written tells no time.
    async fn time(&self, prefix: &str) -> Result<Option<Time>> {
        let date_of_new_file =
            |folder: &Path| tempfile::tempfile_in(folder)?.metadata()?.modified();
        on_disk(prefix, move |folder| {
            Ok(date_of_new_file(folder).ok().map(Time::from))
        })
        .await
    }

    async fn look_up(&self, keys: &[String]) -> Result<Vec<Option<Meta>>> {
        let Some(first) = keys.first() else {
            return Ok(Vec::new());
        };
        let keys = keys.to_vec();
        on_disk(first, move |_| keys.into_iter().map(describe).collect()).await
    }

    fn list(&self, listing: Listing) -> BoxStream<'_, Result<Page>> {
        let walk = Walk {
            pending: vec![listing.prefix.clone()],
            listing,
        };
        let pages = stream::try_unfold(walk, |mut walk| async move {
            if walk.pending.is_empty() {
                return Ok(None);
            }
            let prefix = walk.listing.prefix.clone();
            on_disk(&prefix, move |_| Ok(Some((walk.next_page()?, walk)))).await
        });
        pages.boxed()
    }

    async fn delete(&self, keys: &[String]) -> Result<Vec<Failure>> {
        let keys = keys.to_vec();
        let failure = |key: String| {
            let removed = unless_absent(fs::remove_file(path_of(&key)));
            removed.err().map(|error| Failure::new(key, error))
        };
        blocking(move || keys.into_iter().filter_map(failure).collect()).await
    }
}

/// A depth-first walk in the order that S3 lists keys.
struct Walk {
    listing: Listing,
    /// Keys and folders still to visit, last first.
    pending: Vec<String>,
}

impl Walk {
    fn next_page(&mut self) -> io::Result<Page> {
        let mut page = Page::default();
        while page.objects.len() + page.folders.len() < self.listing.page_size {
            let Some(key) = self.pending.pop() else { break };
            if key == self.listing.prefix || (key.ends_with('/') && self.listing.recursive) {
                self.enter(&key)?;
            } else if key.ends_with('/') {
                page.folders.push(key);
            } else if let Some(file) = describe(key.clone())? {
                page.objects.push(file);
            } else {
                page.linked_folders.extend(folder_behind(&key));
            }
        }
        Ok(page)
    }

    fn enter(&mut self, folder: &str) -> io::Result<()> {
        let after = self.listing.after.as_deref().unwrap_or_default();
        let mut children = Vec::new();
        for entry in unless_absent(fs::read_dir(path_of(folder)))?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let is_folder = unless_absent(entry.file_type())?.is_some_and(|kind| kind.is_dir());
            let key = format!("{folder}{name}{}", if is_folder { "/" } else { "" });
            if key.as_str() > after || (is_folder && after.starts_with(&key)) {
                children.push(key);
            }
        }
        children.sort_unstable_by(|a, b| b.cmp(a));
        self.pending.extend(children);
        Ok(())
    }
}

struct LocalUpload {
    key: String,
    /// A filesystem takes one write to a file at a time, and a second would spin while it waited.
    file: Mutex<Arc<File>>,
    mode: PutMode,
    /// `None` where the file is written in place.
    staged: Mutex<Option<NamedTempFile>>,
}

impl LocalUpload {
    fn start(key: String, path: &Path, mode: PutMode, protection: &Protection) -> io::Result<Self> {
        if mode == PutMode::Overwrite {
            // Nobody reads a data file before its commit, and under its own name vacuum can collect it after a crash.
            protection.make_folder(parent(path))?;
            let mut options = File::options();
            options.write(true).create(true).truncate(true);
            let file = Arc::new(options.mode(protection.first_mode()).open(path)?);
            protection.give_to(&file)?;
            return Ok(Self {
                key,
                file: Mutex::new(file),
                mode,
                staged: Mutex::new(None),
            });
        }
        let staged = stage(path, protection)?;
        let file = Arc::new(staged.as_file().try_clone()?);
        Ok(Self {
            key,
            file: Mutex::new(file),
            mode,
            staged: Mutex::new(Some(staged)),
        })
    }
}

#[async_trait]
impl Upload for LocalUpload {
    async fn put_part(&self, _index: usize, offset: u64, bytes: Bytes) -> Result<()> {
        let turn = self.file.lock().await;
        let file = turn.clone();
        let write = move |_: &Path| {
            file.write_all_at(&bytes, offset)?;
            // Linux answers this by starting to write the part out, so the disk works while the next is being made.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                &*file,
                offset,
                (bytes.len() as u64).try_into().ok(),
                rustix::fs::Advice::DontNeed,
            );
            Ok(())
        };
        on_disk(&self.key, write).await
    }

    async fn finish(&self) -> Result<Put> {
        if let Some(staged) = self.staged.lock().await.take() {
            let mode = self.mode.clone();
            return on_disk(&self.key, move |path| publish(staged, path, &mode)).await;
        }
        let file = self.file.lock().await.clone();
        let make_durable = move |path: &Path| {
            file.sync_data()?;
            File::open(parent(path))?.sync_all()?;
            Ok(Put::Written)
        };
        on_disk(&self.key, make_durable).await
    }

    async fn abort(&self) -> Result<()> {
        if self.mode == PutMode::Overwrite {
            return on_disk(&self.key, |path| fs::remove_file(path)).await;
        }
        // A staged file is removed when it is dropped.
        self.staged.lock().await.take();
        Ok(())
    }
}
