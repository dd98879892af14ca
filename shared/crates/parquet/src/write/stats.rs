//! A file's statistics, from the footer that we wrote for it.

use parquet::basic::{ConvertedType, Repetition};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::schema::{Bound, ColumnStatistics, StatsColumn, StatsKind};
use crate::shape::OutputSchema;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Min,
    Max,
}

/// Of each of the wanted columns that the file stores.
pub fn file_statistics(schema: &OutputSchema, footer: &ParquetMetaData) -> Vec<ColumnStatistics> {
    let of_column = |column| column_statistics(column, footer);
    schema.stats_columns.iter().filter_map(of_column).collect()
}

/// Where each row group begins.
pub fn row_group_offsets(footer: &ParquetMetaData) -> Vec<u64> {
    let first_chunks = footer.row_groups().iter().map(|group| group.column(0));
    first_chunks.map(|chunk| chunk.byte_range().0).collect()
}

fn column_statistics(column: &StatsColumn, footer: &ParquetMetaData) -> Option<ColumnStatistics> {
    // Not the table's schema: a rewrite can adapt that to its inputs.
    let schema = footer.file_metadata().schema_descr();
    let leaves = schema.columns();
    let first_leaf = leaves
        .iter()
        .position(|leaf| leaf.path().parts().starts_with(&column.path))?;
    let row_groups = footer.row_groups().iter();
    let chunks: Vec<_> = row_groups.map(|group| group.column(first_leaf)).collect();
    let level = definition_level(schema, &column.path)?;
    let has_bounds = matches!(column.kind, StatsKind::Bounds(_));
    Some(ColumnStatistics {
        column: column.clone(),
        nulls: chunks.iter().map(|chunk| null_count(chunk, level)).sum(),
        min: bound(&chunks, Side::Min).filter(|_| has_bounds),
        max: bound(&chunks, Side::Max).filter(|_| has_bounds),
    })
}

/// The definition level from which the column at `path` is not null: one for each optional field on the way to it.
fn definition_level(schema: &SchemaDescriptor, path: &[String]) -> Option<usize> {
    let mut node = schema.root_schema();
    let mut level = 0;
    for name in path {
        node = node
            .get_fields()
            .iter()
            .find(|field| field.name() == name)?;
        level += usize::from(node.get_basic_info().repetition() == Repetition::OPTIONAL);
    }
    Some(level)
}

/// The rows in which `chunk` is not defined up to `level`.
fn null_count(chunk: &ColumnChunkMetaData, level: usize) -> Option<u64> {
    if level == 0 {
        return Some(0);
    }
    if level == chunk.column_descr().max_def_level() as usize {
        return chunk.statistics()?.null_count_opt();
    }
    let below_level = chunk.definition_level_histogram()?.values().get(..level)?;
    Some(below_level.iter().sum::<i64>() as u64)
}

/// `None` if there are no values, or any chunk with values has no bound.
fn bound(chunks: &[&ColumnChunkMetaData], side: Side) -> Option<Bound> {
    let mut best: Option<Bound> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        let next = chunk_bound(statistics, side, chunk.column_descr())?;
        let is_better = |best: &Bound| {
            if side == Side::Min {
                next < *best
            } else {
                next > *best
            }
        };
        if best.as_ref().is_none_or(is_better) {
            best = Some(next);
        }
    }
    best
}

fn chunk_bound(statistics: &Statistics, side: Side, leaf: &ColumnDescriptor) -> Option<Bound> {
    let bytes = if side == Side::Min {
        statistics.min_bytes_opt()
    } else {
        statistics.max_bytes_opt()
    }?;
    Some(match statistics {
        Statistics::Boolean(_) => Bound::Boolean(*bytes.first()? != 0),
        Statistics::Int32(_) => Bound::Integer(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        Statistics::Int64(_) => Bound::Integer(i64::from_le_bytes(bytes.try_into().ok()?).into()),
        Statistics::Float(_) => Bound::Float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
        Statistics::Double(_) => Bound::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
        Statistics::ByteArray(_) => Bound::Bytes(bytes.into()),
        Statistics::FixedLenByteArray(_) if leaf.converted_type() != ConvertedType::DECIMAL => {
            Bound::Bytes(bytes.into())
        }
        Statistics::FixedLenByteArray(_) => {
            // A decimal: big-endian, with the sign in its first byte.
            let (first, rest) = bytes.split_first()?;
            let append = |value: i128, byte: &u8| value << 8 | i128::from(*byte);
            Bound::Integer(rest.iter().fold((*first as i8).into(), append))
        }
        Statistics::Int96(_) => return None,
    })
}
