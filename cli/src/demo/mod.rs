//! `dredger demo`: a streaming writer, the real handlers, and a check of the rows by another reader.

pub mod delta;
pub mod iceberg;
mod run;
mod script;

pub use self::run::run;
