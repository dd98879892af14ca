//! Reading the log's files, many at a time and in bounded memory.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use dredger_base::{Error, MIB, Result, limits};
use dredger_store::{Meta, Object, Protection};
use dredger_table::Table;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::actions::{Action, Line};

/// The most bytes of commits in flight. A larger commit is read in pieces of this size.
const WINDOW_BYTES: u64 = 16 * MIB;

/// A file of the log, which may keep its bytes so that a second replay costs no request.
#[derive(Clone, Debug)]
pub struct LogFile {
    pub meta: Meta,
    kept: Option<Arc<OnceLock<Bytes>>>,
    protection: OnceLock<Protection>,
    has_write_id: OnceLock<bool>,
}

impl From<Meta> for LogFile {
    fn from(meta: Meta) -> Self {
        Self {
            meta,
            kept: None,
            protection: OnceLock::new(),
            has_write_id: OnceLock::new(),
        }
    }
}

impl LogFile {
    /// Keeps its bytes if they fit in what is left of `budget`.
    pub fn keeping(meta: Meta, budget: &mut u64) -> Self {
        let left = budget.checked_sub(meta.size);
        *budget = left.unwrap_or(*budget);
        Self {
            kept: left.map(|_| Arc::default()),
            ..meta.into()
        }
    }

    pub fn is_kept(&self) -> bool {
        self.kept.is_some()
    }

    /// Known once the file itself has been read.
    pub fn protection(&self) -> Option<&Protection> {
        self.protection.get()
    }

    /// Whether the file has been read, and had Spark's mark of a conditional PUT.
    pub fn has_write_id(&self) -> bool {
        self.has_write_id.get() == Some(&true)
    }

    /// The ETag ties what is read to what was listed, even if the file is overwritten between the two.
    /// The length matters as much: a commit cut at the end of a line would still parse.
    fn unchanged(&self, object: Option<Object>, length: u64) -> Result<Bytes> {
        let object = object
            .filter(|object| object.etag == self.meta.etag && object.bytes.len() as u64 == length);
        let object = object.ok_or_else(|| {
            Error::transient("it changed while it was being read").with_remedy("try again")
        })?;
        self.protection.get_or_init(|| object.protection);
        let is_write_id = |label: &String| label.eq_ignore_ascii_case(WRITE_ID_LABEL);
        let _ = self.has_write_id.set(object.labels.iter().any(is_write_id));
        Ok(object.bytes)
    }

    pub async fn bytes(&self, table: &Table) -> Result<Bytes> {
        if let Some(bytes) = self.kept.as_ref().and_then(|kept| kept.get()) {
            return Ok(bytes.clone());
        }
        let object = table
            .store()
            .get(&self.meta.key, self.meta.size.max(WINDOW_BYTES))
            .await?;
        let bytes = self.unchanged(object, self.meta.size)?;
        let kept = self
            .kept
            .as_ref()
            .map(|it| it.get_or_init(|| bytes.clone()));
        Ok(kept.cloned().unwrap_or(bytes))
    }

    pub fn blame(&self, table: &Table) -> impl Fn(Error) -> Error {
        let name = table.relative(&self.meta.key);
        move |error| match error.about(name) {
            error if error.is_permanent() => error.with_remedy("repair or restore the log"),
            error => error,
        }
    }
}

/// Parses as many whole actions as `bytes` holds, and returns how many bytes they took. Writers put one on each
/// line, but readers take any stream of JSON values.
fn parse_whole_actions(
    bytes: &[u8],
    visit: &mut impl FnMut(Action) -> Result<()>,
) -> Result<usize> {
    let mut lines = serde_json::Deserializer::from_slice(bytes).into_iter::<Line>();
    let mut parsed = 0;
    while let Some(line) = lines.next() {
        if line.as_ref().is_err_and(serde_json::Error::is_eof) {
            return Ok(parsed);
        }
        let line = line?;
        let length = (lines.byte_offset() - parsed) as u64;
        limits::check("an action", length, limits::ACTION_BYTES)?;
        parsed = lines.byte_offset();
        line.into_action().map_or(Ok(()), &mut *visit)?;
    }
    Ok(bytes.len())
}

/// Parses a whole commit, or the end of one.
pub fn parse_actions(bytes: &[u8], visit: &mut impl FnMut(Action) -> Result<()>) -> Result<()> {
    std::str::from_utf8(bytes).map_err(|_| Error::damaged("it is not UTF-8"))?;
    if parse_whole_actions(bytes, visit)? < bytes.len() {
        return Err(Error::damaged(
            "invalid JSON: it ends in the middle of an action",
        ));
    }
    Ok(())
}

async fn read_in_pieces(
    table: &Table,
    file: &LogFile,
    mut visit: impl FnMut(Action) -> Result<()>,
) -> Result<()> {
    limits::check("the commit", file.meta.size, limits::COMMIT_BYTES)?;
    let mut pending = Vec::new();
    for start in (0..file.meta.size).step_by(WINDOW_BYTES as usize) {
        limits::check("an action", pending.len() as u64, limits::ACTION_BYTES)?;
        let piece = table
            .store()
            .get_range(&file.meta.key, start..start + WINDOW_BYTES)
            .await?;
        pending
            .extend_from_slice(&file.unchanged(piece, WINDOW_BYTES.min(file.meta.size - start))?);
        let complete = pending.iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
        let parsed = parse_whole_actions(&pending[..complete], &mut visit)?;
        pending.drain(..parsed);
    }
    parse_actions(&pending, &mut visit)
}

pub async fn read_from_log(
    table: &Table,
    mut files: &[LogFile],
    mut visit: impl FnMut(&LogFile, Action) -> Result<()>,
) -> Result<()> {
    while let Some(first) = files.first() {
        let mut bytes = 0;
        let fits = |file: &&LogFile| {
            bytes += file.meta.size;
            bytes <= WINDOW_BYTES
        };
        let (window, rest) = files.split_at(files.iter().take_while(fits).count());
        if window.is_empty() {
            read_in_pieces(table, first, |action| visit(first, action))
                .await
                .map_err(first.blame(table))?;
            files = &files[1..];
            continue;
        }
        let fetch = |at: usize| {
            window[at]
                .bytes(table)
                .map(move |bytes| bytes.map_err(window[at].blame(table)))
        };
        let mut contents = stream::iter(0..window.len())
            .map(fetch)
            .buffered(table.store().capabilities().concurrency)
            .boxed();
        for file in window {
            let bytes = contents.try_next().await?.unwrap_or_default();
            parse_actions(&bytes, &mut |action| visit(file, action)).map_err(file.blame(table))?;
        }
        files = rest;
    }
    Ok(())
}

/// Spark attaches this to a commit that it has created by conditional PUT.
pub const WRITE_ID_LABEL: &str = "delta-log-store-write-id";
