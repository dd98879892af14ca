//! Makes an object from ranges of other objects, which the store copies itself, and an ending that is uploaded.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use dredger_base::{Error, Result, Task};
use futures::future::try_join_all;
use tokio::runtime::Handle;

use crate::contract::{Extract, Protection, Store, Upload};

const MAX_PARTS: usize = 10_000;
const COPIES_IN_FLIGHT: usize = 8;

/// How joining ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joined {
    Written,
    /// The object of the extract at this position has been replaced or deleted. Nothing was written.
    SourceChanged(usize),
}

/// An object to be made in a store that copies parts.
pub struct Joining {
    pub store: Arc<dyn Store>,
    pub key: String,
    pub protection: Protection,
    /// Each of at least `MIN_EXTRACT_BYTES`.
    pub extracts: Vec<Extract>,
    /// Follows the extracts. It must not be empty.
    pub ending: Bytes,
}

impl Joining {
    /// After an error there may be an object under the key, and it must not be used.
    pub async fn run(self) -> Result<Joined> {
        let parts: Vec<Extract> = self.extracts.iter().flat_map(Extract::parts).collect();
        if parts.len() >= MAX_PARTS {
            return Err(Error::refused("it would have too many parts"));
        }
        let upload = self
            .store
            .start_upload_with_copies(&self.key, &self.protection)
            .await?;
        let upload: Arc<dyn Upload> = upload.into();
        let mut guard = AbortOnDrop(Some(upload.clone()));
        let outcome = self.fill(&upload, parts).await;
        if !matches!(outcome, Ok(Joined::Written)) {
            // Vacuum collects the upload if this fails.
            let _ = upload.abort().await;
        }
        guard.disarm();
        outcome
    }

    async fn fill(&self, upload: &Arc<dyn Upload>, parts: Vec<Extract>) -> Result<Joined> {
        let ending_index = parts.len();
        let copied = copy_parts(upload, parts).await;
        // This explains a copy that failed, and also catches a server that ignores the ETag in one.
        if let Some(position) = self.first_changed_source().await? {
            return Ok(Joined::SourceChanged(position));
        }
        copied?;
        let ending_offset: u64 = self.extracts.iter().map(Extract::size).sum();
        upload
            .put_part(ending_index, ending_offset, self.ending.clone())
            .await?;
        upload.finish().await?;
        self.check_size(ending_offset + self.ending.len() as u64)
            .await?;
        Ok(Joined::Written)
    }

    async fn first_changed_source(&self) -> Result<Option<usize>> {
        let mut checks = Vec::new();
        for extract in &self.extracts {
            checks.push(has_changed(self.store.clone(), extract.clone()));
        }
        let answers = try_join_all(checks).await?;
        Ok(answers.into_iter().position(|has_changed| has_changed))
    }

    /// A server that ignored the ranges would have made an object of another size.
    async fn check_size(&self, size: u64) -> Result<()> {
        let around_the_end = size.saturating_sub(1)..size + 1;
        let found = self
            .store
            .get_expecting(&self.key, around_the_end, 1)
            .await?;
        if found.is_some_and(|object| object.bytes.len() == 1) {
            return Ok(());
        }
        Err(Error::refused(
            "the store did not copy the ranges that it was asked to",
        ))
    }
}

async fn has_changed(store: Arc<dyn Store>, extract: Extract) -> Result<bool> {
    let found = store.get_range(&extract.key, 0..1).await?;
    Ok(found.is_none_or(|object| object.etag != extract.etag))
}

async fn copy_parts(upload: &Arc<dyn Upload>, parts: Vec<Extract>) -> Result<()> {
    let mut in_flight: VecDeque<Task<()>> = VecDeque::new();
    for (index, part) in parts.into_iter().enumerate() {
        if in_flight.len() == COPIES_IN_FLIGHT
            && let Some(mut oldest) = in_flight.pop_front()
        {
            oldest.join().await?;
        }
        let upload = upload.clone();
        in_flight.push_back(Task::spawn(
            async move { upload.copy_part(index, &part).await },
        ));
    }
    for mut copy in in_flight {
        copy.join().await?;
    }
    Ok(())
}

/// Aborts an upload whose owner is cancelled, as at a deadline, since its parts are paid for while it is open.
struct AbortOnDrop(Option<Arc<dyn Upload>>);

impl AbortOnDrop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(upload) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move { upload.abort().await });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::contract::{Extract, MAX_PART_BYTES, MIN_EXTRACT_BYTES};

    #[test]
    fn parts_cover_an_extract_and_none_is_too_short_or_long() {
        for size in [
            MIN_EXTRACT_BYTES,
            MAX_PART_BYTES,
            MAX_PART_BYTES + 1,
            (6 << 30) + 7,
        ] {
            let extract = Extract {
                key: String::new(),
                etag: String::new(),
                range: 4..4 + size,
            };
            let mut position = 4;
            for part in extract.parts() {
                assert_eq!(part.range.start, position);
                assert!((MIN_EXTRACT_BYTES..=MAX_PART_BYTES).contains(&part.size()));
                position = part.range.end;
            }
            assert_eq!(position, extract.range.end);
        }
    }
}
