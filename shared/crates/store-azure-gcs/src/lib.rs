//! A container of Azure or OneLake, or a bucket of Google Cloud Storage, as a store.

mod client;
mod connect;
mod keys;
mod list;
mod single_delete;
mod store;
mod upload;
mod variables;

pub use self::connect::{open_azure, open_gcs};
