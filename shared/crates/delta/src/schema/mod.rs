//! A table's columns, statistics and properties, as the log spells them.

mod indexed;
mod key_ranges;
mod parse;
mod properties;
mod statistics;
mod types;

pub use self::indexed::{
    INDEXED_COUNT_PROPERTY, STATS_COLUMNS_PROPERTY, indexed_columns, permitted_columns,
    stats_fields,
};
pub use self::key_ranges::key_ranges;
pub use self::parse::{ColumnMapping, parse_schema};
pub use self::properties::{
    DEFAULT_RETENTION, DELTA_PROPERTIES, MANIFESTS_PROPERTY, deleted_file_retention,
};
pub use self::statistics::{collect_columns_with_minimum, statistics_json};
