//! Checks a file's statistics against its rows, sharing no code with what made them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::DataType;
use dredger_base::Result;

use crate::schema::{Bound, ColumnStatistics};

/// Some columns' statistics, and what their rows have shown so far.
#[derive(Default)]
pub struct StatisticsCheck(Vec<ColumnCheck>);

struct ColumnCheck {
    claimed: ColumnStatistics,
    nulls: u64,
    is_out_of_bounds: bool,
}

impl StatisticsCheck {
    pub fn of(statistics: &[ColumnStatistics]) -> Self {
        let check = |claimed: &ColumnStatistics| ColumnCheck {
            claimed: claimed.clone(),
            nulls: 0,
            is_out_of_bounds: false,
        };
        Self(statistics.iter().map(check).collect())
    }

    pub fn take_in(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        self.0
            .iter_mut()
            .try_for_each(|column| column.take_in(&rows))
    }

    /// Once every row has been taken in.
    pub fn first_false_column(&self) -> Option<String> {
        let is_false = |it: &&ColumnCheck| {
            it.is_out_of_bounds || it.claimed.nulls.is_some_and(|nulls| nulls != it.nulls)
        };
        self.0
            .iter()
            .find(is_false)
            .map(|column| column.claimed.column.path.join("."))
    }
}

impl ColumnCheck {
    fn take_in(&mut self, rows: &ArrayRef) -> Result<()> {
        let mut array = rows;
        let mut nulls = None;
        for name in &self.claimed.column.path {
            let Some(child) = array
                .as_struct_opt()
                .and_then(|parent| parent.column_by_name(name))
            else {
                return Ok(());
            };
            array = child;
            nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
        }
        self.nulls += nulls.as_ref().map_or(0, NullBuffer::null_count) as u64;
        let ColumnStatistics { min, max, .. } = &self.claimed;
        if min.is_none() && max.is_none() {
            return Ok(());
        }
        // A NaN is within no bounds.
        let is_within = |value: &Bound| {
            min.as_ref().is_none_or(|min| min <= value)
                && max.as_ref().is_none_or(|max| value <= max)
        };
        let is_present = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let values = as_bounds(array)?;
        self.is_out_of_bounds |= values
            .iter()
            .enumerate()
            .any(|(row, value)| is_present(row) && !is_within(value));
        Ok(())
    }
}

/// One for each row, whether it is null or not.
fn as_bounds(array: &ArrayRef) -> Result<Vec<Bound>> {
    let text = |bytes: Option<&[u8]>| Bound::Bytes(bytes.unwrap_or_default().into());
    Ok(match array.data_type() {
        DataType::Boolean => array
            .as_boolean()
            .values()
            .iter()
            .map(Bound::Boolean)
            .collect(),
        DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
            let bytes = cast(array, &DataType::Binary)?;
            bytes.as_binary::<i32>().iter().map(text).collect()
        }
        DataType::Decimal128(..) => array
            .as_primitive::<Decimal128Type>()
            .values()
            .iter()
            .copied()
            .map(Bound::Integer)
            .collect(),
        DataType::Float32 | DataType::Float64 => {
            let floats = cast(array, &DataType::Float64)?;
            let values = floats.as_primitive::<Float64Type>().values();
            values.iter().copied().map(Bound::Float).collect()
        }
        _ => {
            let integers = cast(array, &DataType::Int64)?;
            let values = integers.as_primitive::<Int64Type>().values().iter();
            values.map(|it| Bound::Integer((*it).into())).collect()
        }
    })
}

#[cfg(test)]
mod tests {
    use arrow_array::Int32Array;

    use super::*;
    use crate::schema::{StatsColumn, StatsKind};

    #[test]
    fn a_false_bound_or_null_count_is_found() {
        let values: ArrayRef = Arc::new(Int32Array::from(vec![Some(5), None, Some(99)]));
        let batch = RecordBatch::try_from_iter([("x", values)]).unwrap();
        for (min, max, nulls, is_true) in [
            (5, 99, 1, true),
            (6, 99, 1, false),
            (5, 90, 1, false),
            (5, 99, 0, false),
        ] {
            let mut check = StatisticsCheck::of(&[ColumnStatistics {
                column: StatsColumn {
                    path: vec!["x".into()],
                    kind: StatsKind::Bounds(DataType::Int32),
                },
                nulls: Some(nulls),
                min: Some(Bound::Integer(min)),
                max: Some(Bound::Integer(max)),
            }]);
            check.take_in(&batch).unwrap();
            assert_eq!(
                check.first_false_column().is_none(),
                is_true,
                "{min} {max} {nulls}"
            );
        }
    }
}
