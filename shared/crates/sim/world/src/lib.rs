//! A world for tests: a store that goes wrong, a clock that jumps, other writers, and a model of what a table should hold.
//!
//! It links no table format and no Parquet engine of ours, so it is an independent judge, and any crate's tests can use it.

#![expect(clippy::unwrap_used, reason = "it runs only in tests")]

mod create;
mod delta;
mod iceberg;
mod model;
mod runtime;
mod store;
mod world;

pub use self::delta::{DAYS, LOG, LONGEST_STALL, SPARK, commit_key, info, timed};
pub use self::iceberg::{BUCKET, METADATA, iceberg_world, metadata_key, writer};
pub use self::model::TABLE;
pub use self::runtime::run;
pub use self::store::URL;
pub use self::world::{Hook, Inner, World};
