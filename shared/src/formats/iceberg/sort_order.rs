//! From a table's sort order to one that the rewrite can give.

use arrow_schema::SortOptions;

use super::metadata::{Metadata, Transform};
use super::types::{Primitive, leaves};
use crate::settings::{Order, OrderKind};

/// As much of the table's sort order as sorting by plain columns gives.
#[derive(Clone, Debug)]
pub struct TableOrder {
    pub id: i32,
    pub order: Order,
    /// Whether rows in that order follow the whole of the table's, so that their files may say so.
    pub is_exact: bool,
}

/// `None` if the table has no order, or one that begins with a bucket.
pub fn table_order(metadata: &Metadata) -> Option<TableOrder> {
    let declared = metadata
        .sort_orders
        .iter()
        .find(|it| it.id == metadata.default_sort_order_id)?;
    let leaves = leaves(metadata.columns());
    let mut order = Order::new(OrderKind::Sort, Vec::new());
    for key in &declared.fields {
        let leaf = leaves.iter().find(|leaf| leaf.field.id == key.source_id);
        // Engines disagree on the order of UUIDs.
        let Some(leaf) =
            leaf.filter(|leaf| leaf.kind.arrow_type().is_some() && *leaf.kind != Primitive::Uuid)
        else {
            break;
        };
        if matches!(
            key.transform,
            Transform::Bucket | Transform::Void | Transform::Unknown(_)
        ) {
            break;
        }
        order.columns.push(leaf.path());
        order.directions.push(SortOptions {
            descending: key.direction.eq_ignore_ascii_case("desc"),
            nulls_first: key.null_order.eq_ignore_ascii_case("nulls-first"),
        });
        // Sorting by a column sorts by its day or its prefix too, but then no later key can decide.
        if key.transform != Transform::Identity {
            break;
        }
    }
    let is_exact = order.columns.len() == declared.fields.len();
    (!order.columns.is_empty()).then_some(TableOrder {
        id: declared.id,
        order,
        is_exact,
    })
}
