//! What a vacuum needs of an Iceberg table. It commits the expiry of snapshots first, and deletes their files afterwards.

mod expire;
mod expiry;
mod neighbours;
mod reachable;
mod retention;

pub use self::retention::IcebergRetention;
