//! Uploads an object in parts while it is still being made, so that it is never held whole.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use dredger_base::{Result, Task};

use crate::contract::{Protection, Put, PutMode, Store, Upload};

/// S3 wants parts of at least 5 MiB, and at most 10,000 of them.
const PART_BYTES: usize = 8 << 20;
/// Larger parts would save little more, and a part that fails is sent again whole.
const MAX_PART_BYTES: usize = 32 << 20;

/// A disk takes any size, and memory that is soon reused is faster than fresh.
pub const LOCAL_PART_BYTES: usize = 2 << 20;

/// The size of part for an upload that may hold `memory_bytes` in flight, where each request has a price. In parts
/// of 8 MiB, an output's requests cost more than the time to write it.
pub fn thrifty_part_bytes(memory_bytes: u64) -> usize {
    let for_two_at_once = memory_bytes as usize / 2;
    for_two_at_once.clamp(PART_BYTES, MAX_PART_BYTES)
}

/// Cuts the bytes that are written to it into parts.
pub struct Parts {
    part_bytes: usize,
    full: Vec<Bytes>,
    open: Vec<u8>,
}

impl Default for Parts {
    fn default() -> Self {
        Self::of(PART_BYTES)
    }
}

impl Parts {
    pub fn of(part_bytes: usize) -> Self {
        Self {
            part_bytes,
            full: Vec::new(),
            open: Vec::new(),
        }
    }

    pub fn take_full(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.full)
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(self.part_bytes - self.open.len());
        self.open.extend_from_slice(&bytes[..taken]);
        if self.open.len() == self.part_bytes {
            let part = std::mem::replace(&mut self.open, Vec::with_capacity(self.part_bytes));
            self.full.push(part.into());
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An object on its way to the store. One that never fills a part takes a single request.
pub struct ObjectWriter {
    store: Arc<dyn Store>,
    key: String,
    mode: PutMode,
    protection: Protection,
    upload: Option<Arc<dyn Upload>>,
    in_flight: VecDeque<Task<()>>,
    memory_bytes: u64,
    parts_sent: usize,
    bytes_sent: u64,
}

impl ObjectWriter {
    /// `memory_bytes` bounds the parts that are in flight.
    pub fn new(
        store: Arc<dyn Store>,
        key: String,
        mode: PutMode,
        protection: Protection,
        memory_bytes: u64,
    ) -> Self {
        Self {
            store,
            key,
            mode,
            protection,
            upload: None,
            in_flight: VecDeque::new(),
            memory_bytes,
            parts_sent: 0,
            bytes_sent: 0,
        }
    }

    /// Starts to upload `parts`. It waits while too many are in flight.
    pub async fn send(&mut self, parts: Vec<Bytes>) -> Result<()> {
        for part in parts {
            let upload = self.upload().await?;
            let most_in_flight = self.memory_bytes as usize / part.len().max(PART_BYTES);
            self.wait_for_parts(most_in_flight.saturating_sub(1))
                .await?;
            let index = self.parts_sent;
            let offset = self.bytes_sent;
            self.parts_sent += 1;
            self.bytes_sent += part.len() as u64;
            self.in_flight.push_back(Task::spawn(async move {
                upload.put_part(index, offset, part).await
            }));
        }
        Ok(())
    }

    /// Sends the `rest` of the object, and makes it visible.
    pub async fn finish(&mut self, rest: Parts) -> Result<Put> {
        self.send(rest.full).await?;
        let last = Bytes::from(rest.open);
        let Some(upload) = self.upload.clone() else {
            return self
                .store
                .write(&self.key, last, self.mode.clone(), &self.protection)
                .await;
        };
        if !last.is_empty() {
            self.send(vec![last]).await?;
        }
        self.wait_for_parts(0).await?;
        upload.finish().await
    }

    /// Vacuum collects whatever this fails to remove.
    pub async fn abandon(mut self) {
        let _ = self.wait_for_parts(0).await;
        if let Some(upload) = self.upload {
            let _ = upload.abort().await;
        }
    }

    async fn upload(&mut self) -> Result<Arc<dyn Upload>> {
        if let Some(upload) = &self.upload {
            return Ok(upload.clone());
        }
        let upload = self
            .store
            .start_upload(&self.key, self.mode.clone(), &self.protection)
            .await?;
        Ok(self.upload.insert(upload.into()).clone())
    }

    async fn wait_for_parts(&mut self, allowed_in_flight: usize) -> Result<()> {
        let surplus = self.in_flight.len().saturating_sub(allowed_in_flight);
        let oldest: Vec<_> = self.in_flight.drain(..surplus).collect();
        for mut part in oldest {
            part.join().await?;
        }
        Ok(())
    }
}
