//! Parquet in, Parquet out, with typed statistics. It knows no table format.
//!
//! The row groups of the inputs are fetched ahead. Several of them become one row group of the output, a column at a
//! time, each column by the fastest path that can take it: copied whole, merged page by page, or decoded through Arrow.
//! Large outputs of our own are not fetched at all, where the store can join them.

mod allowance;
mod annotations;
mod assemble;
mod batch;
mod bounds;
mod chunk;
mod conversion;
mod fault;
mod in_store;
mod job;
mod leaf_source;
mod merge;
mod nesting;
mod nullability;
mod ordered;
mod output_schema;
mod pace;
mod passes;
mod read;
mod row_sizes;
mod shredding;
mod sort;
mod stats_check;
#[cfg(test)]
mod tests;
mod verify;
mod write;
mod writer_options;

pub use self::bounds::PARQUET_BOUND_BYTES;
pub use self::chunk::ChunkCounts;
pub use self::job::{Event, Layout, Output, Rewrite, RewriteResult};
pub use self::output_schema::{Lineage, OutputSchema, Role};
pub use self::read::{DeletedRows, FileRows, Input, metadata_bytes};
pub use self::sort::{GROUP_BYTES, MAX_ZORDER_COLUMNS, column_at, comparable, group_bytes};
pub use self::writer_options::{BloomFilter, LeafOptions, WriterOptions};
