//! The order that a table's rows should have.

use dredger_base::{Error, Result, Topic};
use dredger_parquet::{ColumnPath, MAX_ZORDER_COLUMNS, Order, OrderKind, StatsColumn};
use dredger_table::{Definition, Prepared, Settings, Strength, Table};

const COLUMNS_TO_SUGGEST: usize = 20;

/// The table's own clustering, or else the order that the settings ask for, or else the one that the table declares.
/// It is by physical paths.
pub fn wanted_order(table: &Table, prepared: &Prepared) -> Result<Option<Order>> {
    if let Some(columns) = &prepared.definition.clustering_columns {
        return clustering_order(columns, &prepared.settings);
    }
    let Some(order) = &prepared.settings.order else {
        return Ok(prepared.declared_order().cloned());
    };
    if order.kind == OrderKind::ZOrder && order.columns.len() > MAX_ZORDER_COLUMNS {
        return Err(
            Error::refused(format!("zorder takes at most {MAX_ZORDER_COLUMNS} columns"))
                .with_remedy("name fewer"),
        );
    }
    let indexed = prepared.rewritable().stats_columns()?;
    let mut columns = Vec::new();
    for path in &order.columns {
        let physical = physical_key(table, &prepared.definition, &indexed, path);
        columns.push(
            physical.map_err(|error| error.about(format!("cannot order by {}", path.join("."))))?,
        );
    }
    Ok(Some(Order::new(order.kind, columns)))
}

fn clustering_order(columns: &[ColumnPath], settings: &Settings) -> Result<Option<Order>> {
    if settings
        .strongest_order()
        .is_some_and(|(strength, _)| strength > Strength::StackDefault)
    {
        let cause = "a table with the clustering feature keeps to its own columns";
        return Err(Error::refused(cause).with_remedy("drop sort and zorder"));
    }
    let columns: Vec<ColumnPath> = columns.iter().take(MAX_ZORDER_COLUMNS).cloned().collect();
    Ok((!columns.is_empty()).then_some(Order::new(OrderKind::ZOrder, columns)))
}

/// The physical path of a column that is worth ordering by.
fn physical_key(
    table: &Table,
    definition: &Definition,
    indexed: &[StatsColumn],
    path: &[String],
) -> Result<ColumnPath> {
    let Some(physical) = definition.schema.physical_path(path) else {
        let columns = definition.schema.columns.iter().take(COLUMNS_TO_SUGGEST);
        let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
        return Err(Error::refused("the table has no such column")
            .with_remedy(format!("its columns begin {}", names.join(", "))));
    };
    if definition.partition_columns.contains(&physical[0]) {
        let cause = "it is a partition column, so every row of a file has the same value";
        return Err(Error::refused(cause).with_remedy("leave it out"));
    }
    if !indexed
        .iter()
        .any(|leaf| leaf.path == physical && leaf.helps_skipping())
    {
        let cause =
            "it has no min and max statistics that all readers use, so they could not skip by it";
        let remedy = format!(
            "choose a number, string or time column that {}",
            (table.profile.statistics_advice)()
        );
        return Err(Error::refused(cause)
            .with_remedy(remedy)
            .with_topic(Topic::MissingStatistics));
    }
    Ok(physical)
}
