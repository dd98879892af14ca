//! Which columns a Delta table keeps statistics on, and the struct in which a checkpoint holds them.

use arrow_schema::{DataType, Field, Fields};
use dredger_base::Result;
use dredger_parquet::{Schema, StatsColumn, StatsKind};
use dredger_table::{Properties, parse};

pub const STATS_COLUMNS_PROPERTY: &str = "delta.dataSkippingStatsColumns";
pub const INDEXED_COUNT_PROPERTY: &str = "delta.dataSkippingNumIndexedCols";
const DEFAULT_INDEXED_COLUMNS: i64 = 32;

/// Those of `candidates` that the table's properties ask for.
pub fn indexed_columns(
    schema: &Schema,
    mut candidates: Vec<StatsColumn>,
    properties: &Properties,
) -> Result<Vec<StatsColumn>> {
    let list = |text: &str| match text.trim() {
        "" => Ok(Vec::new()),
        _ => parse::columns(text),
    };
    let expected = "a whole number, or -1 for all columns";
    let number = |text: &str| text.trim().parse::<i64>().map_err(|_| expected);
    if let Some(named) = properties.parse(STATS_COLUMNS_PROPERTY, list)? {
        let named: Vec<_> = named
            .iter()
            .filter_map(|path| schema.physical_path(path))
            .collect();
        candidates.retain(|leaf| named.iter().any(|path| leaf.path.starts_with(path)));
    } else {
        let count = properties.parse(INDEXED_COUNT_PROPERTY, number)?;
        let count = count.unwrap_or(DEFAULT_INDEXED_COLUMNS);
        candidates.truncate(count.try_into().unwrap_or(usize::MAX));
    }
    Ok(candidates)
}

/// Those of `candidates` on which the table's owner has not ruled out bounds. Writers count columns in different
/// ways, so some give bounds to more than [`indexed_columns`] has.
pub fn permitted_columns(
    schema: &Schema,
    mut candidates: Vec<StatsColumn>,
    properties: &Properties,
) -> Result<Vec<StatsColumn>> {
    if properties.get(STATS_COLUMNS_PROPERTY).is_some() {
        return indexed_columns(schema, candidates, properties);
    }
    let count = properties
        .get(INDEXED_COUNT_PROPERTY)
        .and_then(|it| it.trim().parse().ok());
    let columns = candidates.chunk_by(|a, b| a.path.first() == b.path.first());
    let leaves = columns
        .take(count.unwrap_or(usize::MAX))
        .map(<[_]>::len)
        .sum();
    candidates.truncate(leaves);
    Ok(candidates)
}

/// The fields of a checkpoint's `stats_parsed`.
pub fn stats_fields(columns: &[StatsColumn]) -> Fields {
    let typed = |type_of: fn(&StatsKind) -> Option<DataType>| {
        let leaves: Vec<_> = columns
            .iter()
            .filter_map(|leaf| Some((&leaf.path[..], type_of(&leaf.kind)?)))
            .collect();
        nest(&leaves)
    };
    let bounds = typed(|kind| match kind {
        StatsKind::Bounds(data_type) => Some(data_type.clone()),
        _ => None,
    });
    let counts = typed(|kind| (*kind != StatsKind::Nothing).then_some(DataType::Int64));
    let groups = [
        ("minValues", bounds.clone()),
        ("maxValues", bounds),
        ("nullCount", counts),
    ];
    let groups = groups.into_iter().filter(|(_, fields)| !fields.is_empty());
    [Field::new("numRecords", DataType::Int64, true)]
        .into_iter()
        .chain(groups.map(|(name, fields)| Field::new_struct(name, fields, true)))
        .chain([Field::new("tightBounds", DataType::Boolean, true)])
        .collect()
}

fn nest(leaves: &[(&[String], DataType)]) -> Fields {
    let field = |group: &[(&[String], DataType)]| match &group[0] {
        ([name], data_type) => Field::new(name, data_type.clone(), true),
        (path, _) => {
            let below = group.iter().filter(|(path, _)| path.len() > 1);
            let below: Vec<_> = below
                .map(|(path, data_type)| (&path[1..], data_type.clone()))
                .collect();
            Field::new_struct(&path[0], nest(&below), true)
        }
    };
    leaves
        .chunk_by(|a, b| a.0.first() == b.0.first())
        .map(field)
        .collect()
}
