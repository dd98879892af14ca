//! Avro files, as Iceberg uses them.

mod read;
mod split;
mod write;

pub use self::read::{AvroFile, Datum};
pub use self::split::Parts;
pub use self::write::{AvroWriter, list_type, optional, record_type, required};
