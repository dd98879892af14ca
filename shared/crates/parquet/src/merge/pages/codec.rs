//! Page compression, with contexts that are reused, since making one costs more than a small page does.

use std::cell::RefCell;

use dredger_base::{Error, ErrorKind, Result};
use parquet::basic::Compression;
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

/// Compression that saves less than one byte in this many is not worth its time.
const WORTHWHILE_SAVING: usize = 32;
/// A page that shrinks this many times is repetitive.
const REPETITIVE_RATIO: usize = 4;

thread_local! {
    /// With room for a page at its worst, so that what is kept of each takes only the memory that it needs.
    static COMPRESSOR: RefCell<(CCtx<'static>, Vec<u8>)> = RefCell::new((CCtx::create(), Vec::new()));
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// How hard to compress.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Little more than framing, for data that does not shrink.
    Token,
    /// On most pages it comes within a few percent of the higher levels, at a fraction of their time.
    Ordinary,
    /// On repetitive pages, such as those of JSON, it finds more matches in the same time.
    Extra,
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

    fn zstd_level(self) -> i32 {
        match self {
            Self::Token => -1_000,
            Self::Ordinary => 1,
            Self::Extra => 2,
        }
    }
}

pub fn is_supported(codec: Compression) -> bool {
    matches!(
        codec,
        Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::ZSTD(_)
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
        _ => DECOMPRESSOR
            .with_borrow_mut(|context| context.decompress(out, body))
            .ok()?,
    };
    (written == length).then_some(out)
}

pub fn compress(codec: Compression, effort: Effort, page: Vec<u8>) -> Result<Vec<u8>> {
    match codec {
        Compression::SNAPPY => snap::raw::Encoder::new()
            .compress_vec(&page)
            .map_err(Error::wrap(ErrorKind::Transient)),
        Compression::ZSTD(_) => {
            let level = effort.zstd_level();
            let packed = COMPRESSOR.with_borrow_mut(|(context, scratch)| {
                scratch.clear();
                scratch.reserve(compress_bound(page.len()));
                context
                    .compress(scratch, &page, level)
                    .map(|_| scratch.clone())
            });
            packed.map_err(|code| Error::transient(zstd::zstd_safe::get_error_name(code)))
        }
        _ => Ok(page),
    }
}
