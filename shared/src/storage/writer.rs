//! Uploads an object in parts while it is still being made, so that it is never held whole.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;

use super::{Encryption, Put, PutMode, Store, Upload};
use crate::error::Result;
use crate::host::Task;

/// S3 wants parts of at least 5 MiB, and at most 10,000 of them.
pub const PART_BYTES: usize = 8 << 20;

/// Cuts the bytes that are written to it into parts.
#[derive(Default)]
pub struct Parts {
    full: Vec<Bytes>,
    open: Vec<u8>,
}

impl Parts {
    pub fn take_full(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.full)
    }
}

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PART_BYTES - self.open.len());
        self.open.extend_from_slice(&bytes[..taken]);
        if self.open.len() == PART_BYTES {
            let part = std::mem::replace(&mut self.open, Vec::with_capacity(PART_BYTES));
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
    encryption: Encryption,
    upload: Option<Arc<dyn Upload>>,
    in_flight: VecDeque<Task<()>>,
    max_in_flight: usize,
    parts_sent: usize,
}

impl ObjectWriter {
    /// `memory_bytes` bounds the parts that are in flight.
    pub fn new(
        store: Arc<dyn Store>,
        key: String,
        mode: PutMode,
        encryption: Encryption,
        memory_bytes: u64,
    ) -> Self {
        let max_in_flight = (memory_bytes as usize / PART_BYTES).max(1);
        Self {
            store,
            key,
            mode,
            encryption,
            upload: None,
            in_flight: VecDeque::new(),
            max_in_flight,
            parts_sent: 0,
        }
    }

    /// Starts to upload `parts`. It waits while too many are in flight.
    pub async fn send(&mut self, parts: Vec<Bytes>) -> Result<()> {
        for part in parts {
            let upload = self.upload().await?;
            self.wait_for_parts(self.max_in_flight - 1).await?;
            let index = self.parts_sent;
            let offset = (index * PART_BYTES) as u64;
            self.parts_sent += 1;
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
                .write(&self.key, last, self.mode.clone(), &self.encryption)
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
            .start_upload(&self.key, self.mode.clone(), &self.encryption)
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
