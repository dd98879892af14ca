//! Lets the `parquet` crate lay out a file without handling its data.
//!
//! The crate takes offsets from the count of the bytes that it has written, so zeros stand in for the data, and are
//! dropped on their way out.

use std::io::{self, Read, Write};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

/// Keeps only what is written after the next `to_skip` bytes.
#[derive(Default)]
pub struct SkippingWriter {
    pub to_skip: u64,
    pub kept: Vec<u8>,
}

impl Write for SkippingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.to_skip.min(bytes.len() as u64);
        self.to_skip -= skipped;
        self.kept.extend_from_slice(&bytes[skipped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// So many zeros, in place of a chunk.
pub struct Zeros(pub u64);

impl Length for Zeros {
    fn len(&self) -> u64 {
        self.0
    }
}

impl ChunkReader for Zeros {
    type T = io::Take<io::Repeat>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(io::repeat(0).take(self.0.saturating_sub(start)))
    }

    fn get_bytes(&self, _start: u64, _length: usize) -> Result<Bytes> {
        Err(ParquetError::General("a stand-in has no pages".into()))
    }
}
