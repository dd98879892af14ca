//! What a table's features and properties ask of the files that are written for it.

use arrow_schema::{DataType, Field};
use dredger_base::Result;
use dredger_parquet::{Matching, OutputSchema, Role, with_id};
use dredger_table::{Properties, Settings};

use super::features::Features;
use crate::schema::ColumnMapping;

/// The ids that Iceberg reserves for row lineage.
const ICEBERG_ROW_ID: i64 = 2_147_483_540;
const ICEBERG_ROW_COMMIT_VERSION: i64 = 2_147_483_539;

pub fn output_schema_of(
    features: &Features,
    properties: &Properties,
    settings: &Settings,
) -> Result<OutputSchema> {
    let mut columns = Vec::new();
    let mut partition_columns = Vec::new();
    for column in &features.schema.columns {
        let Some(field) = column.to_field()? else {
            continue;
        };
        match features
            .partition_columns
            .iter()
            .position(|name| *name == column.physical_name)
        {
            Some(position) => partition_columns.push((field, Role::Partition(position))),
            None => columns.push((field, Role::Data)),
        }
    }
    if features.stores_partition_columns() {
        columns.extend(partition_columns);
    }
    if let Some([row_id, commit_version]) = &features.row_tracking_columns {
        let hidden = |name, id| {
            with_id(
                Field::new(name, DataType::Int64, true),
                (features.iceberg_compat_version == Some(3)).then_some(id),
            )
        };
        columns.push((hidden(row_id, ICEBERG_ROW_ID), Role::RowId));
        columns.push((
            hidden(commit_version, ICEBERG_ROW_COMMIT_VERSION),
            Role::RowCommitVersion,
        ));
    }

    let matching = if features.mapping == ColumnMapping::Id {
        Matching::ById
    } else {
        Matching::ByName
    };
    let mut schema = OutputSchema::new(columns, matching)?;
    schema.codec = settings.compression;
    schema.uses_v2_pages = properties
        .get("delta.parquet.format.version")
        .is_some_and(|version| version.starts_with('2'));
    let knows_shredding =
        features.has("variantShredding") || features.has("variantShredding-preview");
    schema.may_shred = knows_shredding && properties.is_on("delta.enableVariantShredding");
    schema.stats_columns = features.stats_columns(properties)?;

    Ok(schema)
}
