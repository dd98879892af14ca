//! Which columns have statistics, and of what kind.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::columns::{Column, Schema, Type};

/// Which statistics a column can have.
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
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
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
        Type::Struct(children) => {
            return children
                .iter()
                .for_each(|child| collect(child, &path, leaves));
        }
        Type::Void => StatsKind::Nothing,
        Type::Primitive(DataType::Binary) => StatsKind::NullCount,
        Type::Primitive(data_type) => StatsKind::Bounds(data_type.clone()),
        Type::Interval(_) | Type::Array { .. } | Type::Map { .. } | Type::Variant => {
            StatsKind::NullCount
        }
    };
    leaves.push(StatsColumn { path, kind });
}

impl Schema {
    /// Every column that could have statistics, in the schema's order.
    pub fn stats_candidates(&self, partition_columns: &[String]) -> Vec<StatsColumn> {
        let mut leaves = Vec::new();
        let stored = self
            .columns
            .iter()
            .filter(|column| !partition_columns.contains(&column.physical_name));
        stored.for_each(|column| collect(column, &[], &mut leaves));
        leaves
    }
}
