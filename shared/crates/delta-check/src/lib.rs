//! The `deltalake` crate as a second reader of a Delta log. No other crate of the core links it.

mod log_store;
mod reader;

pub use self::reader::Deltalake;
