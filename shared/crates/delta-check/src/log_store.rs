//! A table's log as the object store that `deltalake` reads. Nothing can be written through it.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Debug, Display, Formatter};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use dredger_base::{Error, KIB, MIB, Result};
use dredger_store::{Folder, Listing, Meta};
use dredger_table::Table;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error as LibraryError, GetOptions, GetResult, GetResultPayload, ListResult,
    MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result as LibraryResult,
};
use parking_lot::Mutex;
use tokio::runtime::Handle;

/// The library opens a thousand commits at once. Those up to this size are fetched then, and larger ones in turn.
const FETCHED_AHEAD_BYTES: u64 = 64 * KIB;
const PIECE_BYTES: u64 = 8 * MIB;

/// Paths are relative to the table.
#[derive(Clone)]
pub struct LogStore(Arc<Shared>);

struct Shared {
    root: Folder,
    hidden: HashSet<String>,
    /// The library may call from a runtime of its own, which the store's connections must not be tied to.
    runtime: Handle,
    listed: Mutex<HashMap<String, Meta>>,
    first_failure: OnceLock<Error>,
    is_closed: AtomicBool,
}

/// Makes every later request fail when it is dropped.
pub struct Guard(LogStore);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.0.is_closed.store(true, Ordering::Relaxed);
    }
}

fn library_error(cause: impl Display) -> LibraryError {
    LibraryError::Generic {
        store: "log",
        source: cause.to_string().into(),
    }
}

fn read_only() -> LibraryError {
    library_error("it can only be read and listed")
}

impl LogStore {
    pub fn new(table: &Table, hidden: HashSet<String>) -> Self {
        Self(Arc::new(Shared {
            root: table.root.clone(),
            hidden,
            runtime: Handle::current(),
            listed: Mutex::default(),
            first_failure: OnceLock::new(),
            is_closed: AtomicBool::new(false),
        }))
    }

    pub fn guard(&self) -> Guard {
        Guard(self.clone())
    }

    /// The library passes over some failures, and reports the others as its own.
    pub fn first_failure(&self) -> Option<Error> {
        self.0.first_failure.get().cloned()
    }

    async fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> LibraryResult<T> {
        if self.0.is_closed.load(Ordering::Relaxed) {
            return Err(library_error("the reading was given up"));
        }
        let result = self.0.runtime.spawn(request).await.map_err(library_error)?;
        result.map_err(|error| library_error(self.0.first_failure.get_or_init(|| error)))
    }

    fn object_of(&self, file: &Meta) -> Option<ObjectMeta> {
        let relative = file.key.strip_prefix(&self.0.root.prefix)?;
        Some(ObjectMeta {
            location: Path::parse(relative).ok()?,
            last_modified: file.modified,
            size: file.size,
            e_tag: None,
            version: None,
        })
    }

    async fn describe(&self, key: String) -> LibraryResult<Option<Meta>> {
        if self.0.hidden.contains(&key) {
            return Ok(None);
        }
        if let Some(file) = self.0.listed.lock().get(&key) {
            return Ok(Some(file.clone()));
        }
        let store = self.0.root.store.clone();
        let found = self.request(async move { store.look_up(&[key]).await });
        Ok(found.await?.pop().flatten())
    }

    async fn read_piece(self, file: Meta, range: Range<u64>) -> LibraryResult<Bytes> {
        let store = self.0.root.store.clone();
        let length = range.end - range.start;
        let is_hint = file.key.ends_with("_last_checkpoint");
        let read = async move {
            match store.get_expecting(&file.key, range, length).await? {
                Some(piece) if piece.bytes.len() as u64 == length => Ok(piece.bytes),
                // Writers replace the hint all the time, and a reader does without one that it cannot parse.
                _ if is_hint => Ok(Bytes::new()),
                _ => Err(Error::transient("it changed while it was being read")
                    .with_remedy("try again")
                    .about(&file.key)),
            }
        };
        self.request(read).await
    }

    /// Only the folder's own files, since the library looks at no others.
    fn list_folder(
        &self,
        folder: Option<&Path>,
        after: Option<&Path>,
    ) -> BoxStream<'static, LibraryResult<ObjectMeta>> {
        let root = self.0.root.clone();
        let prefix = folder.map_or(root.prefix.clone(), |it| root.key(&format!("{it}/")));
        let listing = Listing::children(prefix).after(after.map(|it| root.key(it.as_ref())));
        let log = self.clone();
        let objects = async move {
            let page = log.request(async move { root.store.list_all(listing).await });
            let mut files = page.await?.objects;
            files.retain(|file| !log.0.hidden.contains(&file.key));
            let objects: Vec<_> = files.iter().filter_map(|it| log.object_of(it)).collect();
            let by_key = files.into_iter().map(|file| (file.key.clone(), file));
            log.0.listed.lock().extend(by_key);
            Ok::<_, LibraryError>(stream::iter(objects).map(Ok::<_, LibraryError>))
        };
        stream::once(objects).try_flatten().boxed()
    }
}

impl Display for LogStore {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.root.url())
    }
}

impl Debug for LogStore {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

#[async_trait]
impl ObjectStore for LogStore {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> LibraryResult<GetResult> {
        let file = self.describe(self.0.root.key(path.as_ref())).await?;
        let Some((meta, file)) = file.and_then(|file| Some((self.object_of(&file)?, file))) else {
            return Err(LibraryError::NotFound {
                path: path.to_string(),
                source: "there is no such file".into(),
            });
        };
        let range = match options.range {
            _ if options.head => 0..0,
            Some(range) => range.as_range(file.size).map_err(library_error)?,
            None => 0..file.size,
        };
        let log = self.clone();
        let end = range.end;
        let read = move |start: u64| {
            let piece = start..end.min(start + PIECE_BYTES);
            log.clone().read_piece(file.clone(), piece)
        };
        let starts = range.clone().step_by(PIECE_BYTES as usize);
        let mut pieces = stream::iter(starts).then(read).boxed();
        if range.end - range.start <= FETCHED_AHEAD_BYTES {
            pieces = stream::iter(pieces.collect::<Vec<_>>().await).boxed();
        }
        Ok(GetResult {
            payload: GetResultPayload::Stream(pieces),
            meta,
            range,
            attributes: Default::default(),
        })
    }

    fn list(&self, folder: Option<&Path>) -> BoxStream<'static, LibraryResult<ObjectMeta>> {
        self.list_folder(folder, None)
    }

    fn list_with_offset(
        &self,
        folder: Option<&Path>,
        after: &Path,
    ) -> BoxStream<'static, LibraryResult<ObjectMeta>> {
        self.list_folder(folder, Some(after))
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> LibraryResult<ListResult> {
        Err(library_error("it cannot list folders"))
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> LibraryResult<PutResult> {
        Err(read_only())
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> LibraryResult<Box<dyn MultipartUpload>> {
        Err(read_only())
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, LibraryResult<Path>>,
    ) -> BoxStream<'static, LibraryResult<Path>> {
        paths.map(|_| Err(read_only())).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> LibraryResult<()> {
        Err(read_only())
    }
}
