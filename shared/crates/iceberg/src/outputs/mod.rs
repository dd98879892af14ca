//! What a table asks of the files that are written for it.

mod metrics;
mod parquet_properties;
mod schema;

pub use self::metrics::{MODE_PROPERTY, MeasuredColumn, measured_columns, metrics_of};
pub use self::parquet_properties::writer_options;
pub use self::schema::{
    Converter, NAME_MAPPING_PROPERTY, give_constants, matched_by_id, output_schema_of,
    planner_columns,
};
