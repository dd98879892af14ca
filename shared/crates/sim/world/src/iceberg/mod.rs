//! An Iceberg table of format 2 in Hadoop's layout, so that the store's faults reach its commits.

mod create;
mod model;
pub mod writer;

pub use self::create::iceberg_world;
pub use self::model::{BUCKET, METADATA, metadata_key};
