//! From a table's `write.parquet.*` properties to the options of the Parquet writer.

use dredger_base::{MIB, Result};
use dredger_parquet::{BloomFilter, Codec, LeafOptions, WriterOptions};
use dredger_table::{Parsed, parse};
use parquet::schema::types::{ColumnPath, SchemaDescriptor};

use crate::metadata::Metadata;

const DEFAULT_FALSE_POSITIVES: f64 = 0.01;
const DEFAULT_BLOOM_FILTER_BYTES: u64 = MIB;
/// A filter is held in memory for each column that has one.
const MOST_BLOOM_FILTER_BYTES: u64 = 16 * MIB;

pub fn writer_options(
    metadata: &Metadata,
    columns: &SchemaDescriptor,
    codec: Codec,
) -> Result<WriterOptions> {
    // Our own choices are near Iceberg's defaults, so spelling one out need not stop chunks from being copied.
    let unless_default = |name: &str, default: u64| -> Result<Option<u64>> {
        let number = metadata
            .properties
            .parse(&format!("write.parquet.{name}"), above_zero)?;
        Ok(number.filter(|number| *number != default))
    };
    let mut options = WriterOptions {
        row_group_bytes: unless_default("row-group-size-bytes", 128 * MIB)?,
        page_bytes: unless_default("page-size-bytes", MIB)?,
        page_rows: unless_default("page-row-limit", 20_000)?,
        dictionary_bytes: unless_default("dict-size-bytes", 2 * MIB)?,
        compression_level: compression_level(metadata, codec)?,
        ..WriterOptions::default()
    };
    for leaf in columns.columns() {
        let asked = leaf_options(metadata, leaf.path())?;
        if asked != LeafOptions::default() {
            options.leaves.insert(leaf.path().clone(), asked);
        }
    }
    Ok(options)
}

/// A level outside the codec's range becomes the nearest within it, as it may have been meant for another codec.
fn compression_level(metadata: &Metadata, codec: Codec) -> Result<Option<i32>> {
    let (lowest, highest) = match codec {
        Codec::Zstd => (1, 22),
        Codec::Gzip => (0, 9),
        Codec::Brotli => (0, 11),
        Codec::Snappy | Codec::Lz4 | Codec::Uncompressed => return Ok(None),
    };
    let whole = |text: &str| text.trim().parse::<i32>().map_err(|_| "a whole number");
    let level = metadata
        .properties
        .parse("write.parquet.compression-level", whole)?;
    // To gzip and Brotli, -1 means their default, and to zstd 0 does.
    let means_default = |level: &i32| {
        if codec == Codec::Zstd {
            *level == 0
        } else {
            *level < 0
        }
    };
    let level = level.filter(|level| !means_default(level));
    Ok(level.map(|level| level.clamp(lowest, highest)))
}

fn leaf_options(metadata: &Metadata, path: &ColumnPath) -> Result<LeafOptions> {
    let bloom_filter = match of_column(metadata, "bloom-filter-enabled", path, parse::switch)? {
        None => BloomFilter::AsTheInputs,
        Some(false) => BloomFilter::Off,
        Some(true) => {
            let false_positives = of_column(metadata, "bloom-filter-fpp", path, probability)?;
            let bytes = metadata.number("write.parquet.bloom-filter-max-bytes")?;
            BloomFilter::On {
                false_positives: false_positives.unwrap_or(DEFAULT_FALSE_POSITIVES),
                most_bytes: bytes
                    .unwrap_or(DEFAULT_BLOOM_FILTER_BYTES)
                    .min(MOST_BLOOM_FILTER_BYTES),
            }
        }
    };
    let dictionary = of_column(metadata, "dict-encoding-enabled", path, parse::switch)?;
    Ok(LeafOptions {
        bloom_filter,
        forbids_dictionary: dictionary == Some(false),
    })
}

/// Writers name a list's elements as Iceberg does, `tags.element`, or as Parquet does, `tags.list.element`.
fn of_column<T>(
    metadata: &Metadata,
    property: &str,
    path: &ColumnPath,
    parser: fn(&str) -> Parsed<T>,
) -> Result<Option<T>> {
    let in_parquet = path.string();
    let in_iceberg = in_parquet
        .replace(".list.element", ".element")
        .replace(".key_value.", ".");
    let value_for = |name: &str| {
        let name = format!("write.parquet.{property}.column.{name}");
        metadata.properties.parse(&name, parser)
    };
    Ok(value_for(&in_iceberg)?.or(value_for(&in_parquet)?))
}

fn above_zero(text: &str) -> Parsed<u64> {
    let number = text.trim().parse().ok();
    number.filter(|it| *it > 0).ok_or("a whole number above 0")
}

fn probability(text: &str) -> Parsed<f64> {
    let number = text.trim().parse().ok();
    let within = number.filter(|it: &f64| 0.0 < *it && *it < 1.0);
    within.ok_or("a number above 0 and below 1")
}
