//! What a vacuum needs of an Iceberg table. It commits the expiry of snapshots first, and deletes their files afterwards.

mod expire;
mod expiry;
mod flink;
mod reachable;
mod restorable;
mod retention;

pub use self::restorable::restorable;
pub use self::retention::IcebergRetention;
