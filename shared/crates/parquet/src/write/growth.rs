//! Notices a merge that makes the data much larger.

use dredger_base::{Error, MIB, size};
use parquet::basic::Compression;

use crate::fault::{Culprit, Fault};
use crate::job::RewriteResult;
use crate::read::OpenFile;
use crate::shape::OutputSchema;

/// Less growth than this costs less than the small files do.
const HARMLESS_BYTES: u64 = MIB;

fn strength(codec: Compression) -> u8 {
    match codec {
        Compression::UNCOMPRESSED => 0,
        Compression::ZSTD(_) | Compression::GZIP(_) => 2,
        Compression::BROTLI(_) => 3,
        _ => 1,
    }
}

/// If so, growth is what the table's owner chose.
pub fn has_stronger_codec(file: &OpenFile, output: &OutputSchema) -> bool {
    let ours = strength(output.compression());
    let first_group = file.footer.metadata.row_groups().first();
    let mut chunks = first_group.into_iter().flat_map(|group| group.columns());
    chunks.any(|chunk| strength(chunk.compression()) > ours)
}

/// Fails if the outputs are over half as large again as the inputs.
pub fn check_growth(result: &RewriteResult) -> Result<(), Fault> {
    let read: u64 = result.inputs.iter().map(|input| input.file.size).sum();
    let written: u64 = result.outputs.iter().map(|output| output.size).sum();
    if written <= read + (read / 2).max(HARMLESS_BYTES) {
        return Ok(());
    }
    let cause = format!(
        "the merge that it is part of would grow from {} to {}, so all of those files stay",
        size(read),
        size(written)
    );
    let ids = result.inputs.iter().map(|input| input.id);
    Err(Fault {
        culprit: Culprit::Growth(ids.collect()),
        error: Error::refused(cause).with_remedy("try vorder, which searches for better encodings"),
    })
}
