//! The limits that no output file may pass, whatever its rows are like.

use dredger_base::FOOTER_BYTES;
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::ColumnDescPtr;

use crate::bounds::PARQUET_BOUND_BYTES;
use crate::job::Rewrite;

/// Well below the 16 bits with which Parquet numbers them.
const MAX_ROW_GROUPS: u64 = 10_000;
/// What a chunk's metadata and page indexes take until the file is finished.
const CHUNK_MEMORY_BYTES: u64 = 1_500;
/// What a footer spends on a chunk, beside its path and any long bounds.
const CHUNK_FOOTER_BYTES: usize = 150;

/// For the files of one rewrite.
#[derive(Clone, Copy)]
pub struct FileLimits {
    /// Short of twice the target, which leaves room for the footer and the indexes.
    pub data_bytes: u64,
    /// As many as keep the footer within the memory, and within what we would read again.
    pub row_groups: u64,
}

impl FileLimits {
    pub fn of(rewrite: &Rewrite) -> Self {
        let leaves = rewrite.schema.parquet.columns();
        let footer_bytes: u64 = leaves.iter().map(chunk_footer_bytes).sum();
        let by_footer = FOOTER_BYTES / 2 / footer_bytes;
        let by_memory = rewrite.memory.output_footer() / (leaves.len() as u64 * CHUNK_MEMORY_BYTES);
        Self {
            data_bytes: (rewrite.target_size / 4).saturating_mul(7),
            // With fewer than two, a merge might never lessen the number of files.
            row_groups: by_footer.min(by_memory).clamp(2, MAX_ROW_GROUPS),
        }
    }
}

fn chunk_footer_bytes(leaf: &ColumnDescPtr) -> u64 {
    let bound_bytes = match leaf.physical_type() {
        PhysicalType::BYTE_ARRAY => 2 * PARQUET_BOUND_BYTES,
        _ => 0,
    };
    let path_bytes: usize = leaf.path().parts().iter().map(String::len).sum();
    (CHUNK_FOOTER_BYTES + bound_bytes + path_bytes) as u64
}
