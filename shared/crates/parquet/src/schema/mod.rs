//! A table's columns, with the physical names and ids that its files use.

mod columns;
mod default;
mod fields;
mod partitions;
mod stats;

pub use self::columns::{Column, ColumnPath, Schema, Type, position_by_name};
pub use self::default::{has_default, repeated_default, to_array, with_default};
pub use self::fields::{
    as_needed, field_id, is_needed, is_shredded, is_uuid, is_variant, unshredded_variant,
    uuid_field, variant_field, with_id,
};
pub use self::partitions::parse_partition_values;
pub use self::stats::{Bound, ColumnStatistics, StatsColumn, StatsKind};
