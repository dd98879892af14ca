//! Page compression, with contexts that are reused, since making one costs more than a small page does.

use std::cell::RefCell;
use std::io::{Read, Write};

use dredger_base::{Error, ErrorKind, Result};
use libdeflater::{CompressionLvl, Compressor, Decompressor};
use parquet::basic::Compression;
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

/// Compression that saves less than one byte in this many is not worth its time.
const WORTHWHILE_SAVING: usize = 32;
/// A page that shrinks this many times is repetitive.
const REPETITIVE_RATIO: usize = 3;
const BROTLI_BUFFER_BYTES: usize = 4_096;
const BROTLI_WINDOW_BITS: u32 = 22;

thread_local! {
    /// With room for a page at its worst, so that what is kept of each takes only the memory that it needs.
    static COMPRESSOR: RefCell<(CCtx<'static>, Vec<u8>)> = RefCell::new((CCtx::create(), Vec::new()));
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

/// How hard to compress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Little more than framing, for data that does not shrink.
    Token,
    /// On most pages it comes within a few percent of the higher levels, at a fraction of their time.
    Ordinary,
    /// On repetitive pages, such as those of JSON, it finds more matches in the same time.
    Extra,
    /// A level of zstd that was asked for.
    Level(i32),
}

impl Effort {
    /// What suits pages like one that went from `before` to `after` bytes.
    pub fn suited_to(before: usize, after: usize) -> Self {
        if after * REPETITIVE_RATIO < before {
            Self::Extra
        } else if after + before / WORTHWHILE_SAVING < before {
            Self::Ordinary
        } else {
            Self::Token
        }
    }

    /// What suits a page of which nothing is known.
    pub fn unless_measured(self) -> Self {
        match self {
            Self::Level(_) => self,
            _ => Self::Ordinary,
        }
    }

    fn zstd_level(self) -> i32 {
        match self {
            Self::Token => -1_000,
            Self::Ordinary => 1,
            Self::Extra => 2,
            Self::Level(level) => level,
        }
    }
}

/// Whether a page that cannot be unpacked here may still be sound: gzip in several members, or LZ4 in another frame.
pub fn has_rare_forms(codec: Compression) -> bool {
    matches!(
        codec,
        Compression::GZIP(_) | Compression::LZ4 | Compression::LZO
    )
}

/// `None` unless `body` unpacks to exactly `length` bytes.
pub fn decompress<'a>(
    codec: Compression,
    body: &'a [u8],
    length: usize,
    buffer: &'a mut Vec<u8>,
) -> Option<&'a [u8]> {
    if codec == Compression::UNCOMPRESSED || length == 0 {
        return body.get(..length);
    } else if buffer.len() < length {
        // Zeroed memory is not touched until it is written, so a header that lies costs nothing.
        *buffer = vec![0; length + length / 4];
    }
    let out = &mut buffer[..length];
    let written = match codec {
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(body, out).ok()?,
        Compression::ZSTD(_) => DECOMPRESSOR
            .with_borrow_mut(|context| context.decompress(out, body))
            .ok()?,
        Compression::GZIP(_) => INFLATER
            .with_borrow_mut(|context| context.gzip_decompress(body, out))
            .ok()?,
        Compression::LZ4_RAW => lz4_flex::block::decompress_into(body, out).ok()?,
        Compression::LZ4 => decompress_hadoop_lz4(body, out)?,
        Compression::BROTLI(_) => {
            let mut reader = brotli::Decompressor::new(body, BROTLI_BUFFER_BYTES);
            reader.read_exact(out).ok()?;
            length + reader.read(&mut [0]).ok()?
        }
        _ => return None,
    };
    (written == length).then_some(out)
}

/// Hadoop puts each block behind its two sizes.
fn decompress_hadoop_lz4(mut body: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut written = 0;
    while let Some((unpacked_bytes, rest)) = body.split_first_chunk() {
        let (packed_bytes, rest) = rest.split_first_chunk()?;
        let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*packed_bytes) as usize)?;
        let length = lz4_flex::block::decompress_into(block, &mut out[written..]).ok()?;
        if length != u32::from_be_bytes(*unpacked_bytes) as usize {
            return None;
        }
        written += length;
        body = rest;
    }
    body.is_empty().then_some(written)
}

/// Only zstd goes by `effort`.
pub fn compress(codec: Compression, effort: Effort, page: &[u8]) -> Result<Vec<u8>> {
    let mut packed = match codec {
        Compression::UNCOMPRESSED => page.to_vec(),
        Compression::ZSTD(_) => compress_zstd(page, effort.zstd_level())?,
        Compression::SNAPPY => snap::raw::Encoder::new()
            .compress_vec(page)
            .map_err(Error::wrap(ErrorKind::Transient))?,
        Compression::GZIP(level) => compress_gzip(page, level.compression_level())?,
        Compression::LZ4_RAW => lz4_flex::block::compress(page),
        Compression::BROTLI(level) => compress_brotli(page, level.compression_level())?,
        Compression::LZ4 | Compression::LZO => {
            return Err(Error::refused(format!("Dredger does not write {codec}")));
        }
    };
    packed.shrink_to_fit();
    Ok(packed)
}

fn compress_zstd(page: &[u8], level: i32) -> Result<Vec<u8>> {
    let packed = COMPRESSOR.with_borrow_mut(|(context, scratch)| {
        scratch.clear();
        scratch.reserve(compress_bound(page.len()));
        context
            .compress(scratch, page, level)
            .map(|_| scratch.clone())
    });
    packed.map_err(|code| Error::transient(zstd::zstd_safe::get_error_name(code)))
}

fn compress_gzip(page: &[u8], level: u32) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(level as i32).unwrap_or_default());
    let mut packed = vec![0; compressor.gzip_compress_bound(page.len())];
    let length = compressor.gzip_compress(page, &mut packed);
    packed.truncate(length.map_err(Error::wrap(ErrorKind::Transient))?);
    Ok(packed)
}

fn compress_brotli(page: &[u8], level: u32) -> Result<Vec<u8>> {
    let mut writer =
        brotli::CompressorWriter::new(Vec::new(), BROTLI_BUFFER_BYTES, level, BROTLI_WINDOW_BITS);
    writer
        .write_all(page)
        .map_err(Error::wrap(ErrorKind::Transient))?;
    Ok(writer.into_inner())
}
