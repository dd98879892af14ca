//! Which columns have statistics, and of what kind.

use arrow_schema::{DataType, Field, Fields};

use super::{Column, Schema, Type};
use crate::error::Result;
use crate::settings::{Properties, parse};

const DEFAULT_INDEXED_COLUMNS: i64 = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum StatsKind {
    Bounds(DataType),
    NullCount,
    /// A void column takes up one of the indexed places, but is not stored.
    Nothing,
}

/// A column that is reached through structs alone.
#[derive(Clone, Debug, PartialEq)]
pub struct StatsColumn {
    /// Physical names.
    pub path: Vec<String>,
    pub kind: StatsKind,
}

impl StatsColumn {
    /// Whether every engine skips files by its bounds. Spark ignores those of booleans.
    pub fn helps_skipping(&self) -> bool {
        matches!(&self.kind, StatsKind::Bounds(data_type) if *data_type != DataType::Boolean)
    }
}

/// A minimum or a maximum, as Parquet stores it. Dates, times and unscaled decimals are integers.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Bound {
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

/// What one file holds in one column.
#[derive(Clone, Debug, PartialEq)]
pub struct ColumnStatistics {
    pub column: StatsColumn,
    pub nulls: Option<u64>,
    /// `None` without values, with a NaN, or for a kind that has no bounds.
    pub min: Option<Bound>,
    pub max: Option<Bound>,
}

fn collect(column: &Column, parent: &[String], leaves: &mut Vec<StatsColumn>) {
    let path = [parent, std::slice::from_ref(&column.physical_name)].concat();
    let kind = match &column.kind {
        _ if column.is_user_defined => StatsKind::NullCount,
        Type::Struct(children) => return children.iter().for_each(|child| collect(child, &path, leaves)),
        Type::Void => StatsKind::Nothing,
        Type::Primitive(DataType::Binary) => StatsKind::NullCount,
        Type::Primitive(data_type) => StatsKind::Bounds(data_type.clone()),
        Type::Interval(_) | Type::Array { .. } | Type::Map { .. } | Type::Variant => StatsKind::NullCount,
    };
    leaves.push(StatsColumn { path, kind });
}

impl Schema {
    /// Every column that could have statistics, in the schema's order.
    pub fn stats_candidates(&self, partition_columns: &[String]) -> Vec<StatsColumn> {
        let mut leaves = Vec::new();
        let stored = self.columns.iter().filter(|column| !partition_columns.contains(&column.physical_name));
        stored.for_each(|column| collect(column, &[], &mut leaves));
        leaves
    }

    /// Those of `candidates` that the table's properties ask for.
    pub fn indexed(&self, mut candidates: Vec<StatsColumn>, properties: &Properties) -> Result<Vec<StatsColumn>> {
        let list = |text: &str| if text.trim().is_empty() { Ok(Vec::new()) } else { parse::columns(text) };
        let number = |text: &str| text.trim().parse::<i64>().map_err(|_| "a whole number, or -1 for all columns");
        if let Some(named) = properties.parse("delta.dataSkippingStatsColumns", list)? {
            let named: Vec<_> = named.iter().filter_map(|path| self.physical_path(path)).collect();
            candidates.retain(|leaf| named.iter().any(|path| leaf.path.starts_with(path)));
        } else {
            let count = properties.parse("delta.dataSkippingNumIndexedCols", number)?;
            candidates.truncate(count.unwrap_or(DEFAULT_INDEXED_COLUMNS).try_into().unwrap_or(usize::MAX));
        }
        Ok(candidates)
    }
}

/// The fields of a checkpoint's `stats_parsed`.
pub fn stats_fields(columns: &[StatsColumn]) -> Fields {
    let typed = |type_of: fn(&StatsKind) -> Option<DataType>| {
        let leaves: Vec<_> = columns.iter().filter_map(|leaf| Some((&leaf.path[..], type_of(&leaf.kind)?))).collect();
        nest(&leaves)
    };
    let bounds = typed(|kind| if let StatsKind::Bounds(data_type) = kind { Some(data_type.clone()) } else { None });
    let counts = typed(|kind| (*kind != StatsKind::Nothing).then_some(DataType::Int64));
    let groups = [("minValues", bounds.clone()), ("maxValues", bounds), ("nullCount", counts)];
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
            let below: Vec<_> = below.map(|(path, data_type)| (&path[1..], data_type.clone())).collect();
            Field::new_struct(&path[0], nest(&below), true)
        }
    };
    leaves.chunk_by(|a, b| a.0.first() == b.0.first()).map(field).collect()
}
