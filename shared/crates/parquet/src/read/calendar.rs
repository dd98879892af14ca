//! The legacy calendar of old Spark and of Hive. Files marked with it hold old dates as other numbers, and the mark covers a whole file,
//! so such dates cannot share a file with others.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use dredger_base::{Error, Result};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;

use super::input::FetchedRowGroup;
use super::rows::{DecodedRows, leaves_of};
use crate::shape::OutputSchema;

pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";

/// The two calendars agree on dates from 1582-10-15.
const FIRST_SAFE_DAY: i32 = -141_427;
/// They agree on timestamps only from 1900, because their time zones differ before that.
const FIRST_SAFE_MICROSECOND: i64 = -25_567 * 86_400_000_000;

fn is_legacy(file: &FileMetaData) -> bool {
    let entry = |key: &str| file.key_value_metadata()?.iter().find(|it| it.key == key);
    let mut leaves = file.schema_descr().columns().iter();
    let mut has_int96 = || leaves.any(|leaf| leaf.physical_type() == PhysicalType::INT96);
    if entry("org.apache.spark.legacyDateTime")
        .or(entry("org.apache.spark.legacyINT96"))
        .is_some()
    {
        return true;
    }
    let hive_mark = entry("writer.date.proleptic").and_then(|entry| entry.value.as_deref());
    if hive_mark.is_some_and(|is_proleptic| is_proleptic.eq_ignore_ascii_case("false")) {
        return true;
    }
    match entry(SPARK_VERSION_KEY).and_then(|entry| entry.value.as_deref()) {
        Some(version) => {
            version.starts_with("1.")
                || version.starts_with("2.")
                || (version.starts_with("3.0") && has_int96())
        }
        // Spark did not record its version until 2.4.6.
        None => entry("org.apache.spark.sql.parquet.row.metadata").is_some(),
    }
}

fn has_ancient_value(leaf: &dyn Array) -> bool {
    if let Some(dates) = leaf.as_primitive_opt::<Date32Type>() {
        return dates.iter().flatten().any(|day| day < FIRST_SAFE_DAY);
    }
    let timestamps = leaf.as_primitive_opt::<TimestampMicrosecondType>();
    let is_unsafe = |micros| micros < FIRST_SAFE_MICROSECOND;
    timestamps.is_some_and(|all| all.iter().flatten().any(is_unsafe))
}

pub fn check_calendar(row_group: &Arc<FetchedRowGroup>, schema: &OutputSchema) -> Result<()> {
    if !is_legacy(row_group.file().footer.metadata.file_metadata()) {
        return Ok(());
    }
    let mut columns = schema.all_columns();
    columns.retain(|&column| {
        let data_type = schema.lenient.field(column).data_type();
        data_type.is_temporal() || data_type.is_nested()
    });
    for batch in DecodedRows::new(row_group.clone(), schema, &columns) {
        if batch
            .map_err(|fault| fault.error)?
            .columns()
            .iter()
            .flat_map(leaves_of)
            .any(|leaf| has_ancient_value(leaf))
        {
            return Err(Error::refused(
                "it holds dates before 1582 or timestamps before 1900 in the legacy calendar, which a rewrite would \
                 shift",
            )
            .with_remedy("rewrite it with Spark"));
        }
    }
    Ok(())
}
