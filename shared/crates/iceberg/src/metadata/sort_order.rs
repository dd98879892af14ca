//! From a table's sort order to one that the rewrite can give.

use std::sync::Arc;

use arrow_schema::SortOptions;
use dredger_parquet::{KeyFunction, Order, OrderKind};

use super::table::Metadata;
use super::transform::Transform;
use super::types::leaves;

/// A table's sort order, up to any key that Dredger cannot sort by.
#[derive(Clone, Debug)]
pub struct TableOrder {
    pub id: i32,
    pub order: Order,
    /// Whether rows in that order follow the whole of the table's, so that their files may say so.
    pub is_exact: bool,
}

/// `None` if the table has no order, or one whose first key Dredger cannot sort by.
pub fn table_order(metadata: &Metadata) -> Option<TableOrder> {
    let declared = metadata
        .sort_orders
        .iter()
        .find(|it| it.id == metadata.default_sort_order_id)?;
    let leaves = leaves(metadata.columns());
    let mut order = Order::new(OrderKind::Sort, Vec::new());
    for (position, key) in declared.fields.iter().enumerate() {
        let leaf = leaves.iter().find(|leaf| leaf.field.id == key.source_id);
        let Some(leaf) = leaf.filter(|leaf| key.transform.can_sort(leaf.kind)) else {
            break;
        };
        order.columns.push(leaf.path());
        order.directions.push(SortOptions {
            descending: key.direction.eq_ignore_ascii_case("desc"),
            nulls_first: key.null_order.eq_ignore_ascii_case("nulls-first"),
        });
        // No later key needs the ties of a last one, and the column's own order lets readers skip more.
        let is_last = position + 1 == declared.fields.len();
        let is_plain =
            key.transform == Transform::Identity || (is_last && key.transform.keeps_order());
        let function: Arc<dyn KeyFunction> = Arc::new(key.transform.clone());
        order.functions.push((!is_plain).then_some(function));
    }
    let is_exact = order.columns.len() == declared.fields.len();
    (!order.columns.is_empty()).then_some(TableOrder {
        id: declared.id,
        order,
        is_exact,
    })
}
