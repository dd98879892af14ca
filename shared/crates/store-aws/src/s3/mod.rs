//! One S3 bucket as a store.

mod client;
mod delete;
mod list;
mod read;
mod server;
mod store;
mod undelete;
mod upload;
mod versioning;
mod write;

pub use self::client::{S3Store, check_bucket_name, s3_client};
