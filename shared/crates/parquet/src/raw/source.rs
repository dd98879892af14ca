//! Bytes of a Parquet file, fetched into memory or, when they are too many, into a temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use dredger_base::{Error, ErrorKind, KIB, MIB, Result, blocking};
use dredger_store::{Protection, Store};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use xxhash_rust::xxh3::xxh3_64;

use super::trailer::footer_length;

/// One connection to a bucket is slower than a function's network, so longer reads are split.
const RANGE_BYTES: u64 = 8 * MIB;
const RANGES_IN_FLIGHT: usize = 3;
const LIKELY_FOOTER_BYTES: u64 = 256 * KIB;

/// A file that is known to be in a store, and how large it should be.
#[derive(Clone)]
pub struct RemoteFile {
    pub store: Arc<dyn Store>,
    pub key: String,
    pub size: u64,
    /// Where it begins and its checksum, if it is one of several files in its object.
    within: Option<(u64, u64)>,
    protection: Arc<OnceLock<Protection>>,
    etag: Arc<OnceLock<String>>,
}

impl RemoteFile {
    pub fn new(store: Arc<dyn Store>, key: String, size: u64) -> Self {
        Self {
            store,
            key,
            size,
            within: None,
            protection: Arc::default(),
            etag: Arc::default(),
        }
    }

    /// The file of this size that begins at `start` in the same object. Loading it whole checks it against `checksum`.
    pub fn starting_at(self, start: u64, checksum: u64) -> Self {
        Self {
            within: Some((start, checksum)),
            ..self
        }
    }

    pub fn has_checksum(&self) -> bool {
        self.within.is_some()
    }

    /// Known once any of the file has been read.
    pub fn protection(&self) -> Option<&Protection> {
        self.protection.get()
    }

    /// The ETag that the file had when any of it was first read.
    pub fn etag(&self) -> Option<&str> {
        self.etag.get().map(String::as_str)
    }

    /// The file at its real size, if that is smaller than it should be. Readers go by the real size then. They
    /// disagree on a file that is larger, since some never look beyond the size that they were told.
    pub async fn if_smaller(&self) -> Result<Option<Self>> {
        let found = self.store.describe(&self.key).await?;
        let real_size = found.map(|file| file.size).filter(|size| *size < self.size);
        Ok(real_size.map(|size| Self {
            size,
            ..self.clone()
        }))
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let wanted = range.end.saturating_sub(range.start);
        if range.end > self.size {
            return Err(Error::damaged("it points beyond its own end"));
        } else if wanted == 0 {
            return Ok(Bytes::new());
        }
        // One byte more shows a file that is longer than the log says.
        let end = if range.end == self.size && self.within.is_none() {
            range.end.saturating_add(1)
        } else {
            range.end
        };
        let shift = self.within.map_or(0, |(start, _)| start);
        let in_object = range.start.saturating_add(shift)..end.saturating_add(shift);
        match self
            .store
            .get_expecting(&self.key, in_object, wanted)
            .await?
        {
            Some(object) if object.bytes.len() as u64 == wanted => {
                if self.protection.get().is_none() {
                    let whole = self
                        .store
                        .complete_protection(&self.key, object.protection)
                        .await?;
                    self.protection.get_or_init(|| whole);
                }
                self.etag.get_or_init(|| object.etag);
                Ok(object.bytes)
            }
            Some(_) => Err(Error::damaged(format!(
                "its size is not the {} bytes that the log says",
                self.size
            ))),
            None => Err(Error::damaged("it is missing")),
        }
    }

    fn pieces(&self, range: Range<u64>) -> impl Stream<Item = Result<Bytes>> + Send {
        let starts = stream::iter((range.start..range.end).step_by(RANGE_BYTES as usize));
        starts
            .map(move |start| self.read(start..range.end.min(start + RANGE_BYTES)))
            .buffered(RANGES_IN_FLIGHT)
    }

    /// The end of the file, with all of its footer.
    pub async fn tail(&self) -> Result<Bytes> {
        self.tail_of_about(LIKELY_FOOTER_BYTES).await
    }

    /// The same, in one request if the footer is within `bytes`.
    pub async fn tail_of_about(&self, bytes: u64) -> Result<Bytes> {
        let tail = self
            .read(self.size.saturating_sub(bytes)..self.size)
            .await?;
        match footer_length(&tail)? {
            length if length <= tail.len() as u64 => Ok(tail),
            length => self.read(self.size.saturating_sub(length)..self.size).await,
        }
    }

    pub async fn load_whole(&self) -> Result<Bytes> {
        let bytes = self.load(0..self.size).await?;
        match self.within {
            Some((_, checksum)) if xxh3_64(&bytes) != checksum => {
                Err(Error::damaged("it has changed since it was written"))
            }
            _ => Ok(bytes),
        }
    }

    pub async fn load(&self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start);
        if length <= 2 * RANGE_BYTES
            || !self.store.capabilities().is_remote
            || range.end > self.size
        {
            return self.read(range).await;
        }
        let join = |mut all: Vec<u8>, piece: Bytes| async move {
            all.extend_from_slice(&piece);
            Ok(all)
        };
        let buffer = Vec::with_capacity(length as usize);
        Ok(self.pieces(range).try_fold(buffer, join).await?.into())
    }

    /// Fetches `range`, into a temporary file if it is longer than `memory_bytes`.
    pub async fn source(&self, range: Range<u64>, memory_bytes: u64) -> Result<Source> {
        if range.end.saturating_sub(range.start) <= memory_bytes {
            return Ok(Source::in_memory(
                self.load(range.clone()).await?,
                range.start,
            ));
        }
        let no_disk = |error| {
            Error::transient(format!("temporary storage: {error}"))
                .with_remedy("give it more disk or more memory")
                .with_source(error)
        };
        let file = Arc::new(tempfile::tempfile().map_err(no_disk)?);
        let mut pieces = std::pin::pin!(self.pieces(range.clone()));
        let mut offset = 0;
        while let Some(piece) = pieces.try_next().await? {
            let file = file.clone();
            let length = piece.len() as u64;
            blocking(move || file.write_all_at(&piece, offset))
                .await?
                .map_err(no_disk)?;
            offset += length;
        }
        Ok(Source {
            held: Held::Disk(file),
            range,
        })
    }
}

#[derive(Clone)]
enum Held {
    Memory(Bytes),
    Disk(Arc<File>),
}

/// A range of a file, addressed by the file's own offsets.
#[derive(Clone)]
pub struct Source {
    held: Held,
    range: Range<u64>,
}

impl Source {
    pub fn in_memory(bytes: Bytes, start: u64) -> Self {
        Self {
            range: start..start + bytes.len() as u64,
            held: Held::Memory(bytes),
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.held, Held::Memory(_))
    }

    fn locate(&self, range: Range<u64>) -> Result<Range<usize>> {
        if range.start < self.range.start || range.end > self.range.end || range.start > range.end {
            return Err(Error::damaged("it points outside its own data"));
        }
        Ok((range.start - self.range.start) as usize..(range.end - self.range.start) as usize)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Cow<'_, [u8]>> {
        let at = self.locate(range)?;
        match &self.held {
            Held::Memory(bytes) => Ok(Cow::Borrowed(&bytes[at])),
            Held::Disk(file) => {
                let mut bytes = vec![0; at.len()];
                file.read_exact_at(&mut bytes, at.start as u64)
                    .map_err(Error::wrap(ErrorKind::Transient))?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    pub fn bytes(&self, range: Range<u64>) -> Result<Bytes> {
        match &self.held {
            Held::Memory(bytes) => Ok(bytes.slice(self.locate(range)?)),
            Held::Disk(_) => Ok(self.read(range)?.into_owned().into()),
        }
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Source {
    type T = BufReader<SourceReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        let reader = SourceReader(self.clone(), start);
        Ok(BufReader::with_capacity(256, reader))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.bytes(start..start.saturating_add(length as u64))
            .map_err(|error| ParquetError::General(error.to_string()))
    }
}

/// Reads on from an offset. The `parquet` crate reads only page headers this way.
pub struct SourceReader(Source, u64);

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(source, offset) = self;
        let end = source
            .range
            .end
            .min(offset.saturating_add(buffer.len() as u64));
        let bytes = source.read(*offset..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        *offset = end;
        Ok(bytes.len())
    }
}
