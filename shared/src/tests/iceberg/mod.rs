//! Iceberg in the simulated world: a table of format 2 in Hadoop's layout, so that the store's faults reach its commits.

mod damage;
mod model;
mod simulation;
pub mod writer;

use std::sync::Arc;

use serde_json::Value;

use self::model::IcebergModel;
use super::World;
use super::model::Model;
use crate::formats::iceberg::{Hadoop, iceberg_format};
use crate::host::DAY;
use crate::table::Table;

/// A world with an empty table, which keeps its snapshots for a day.
pub fn new_table(seed: u64, mut properties: Value) -> (World, Table) {
    // Its writer never overwrites a version.
    properties["dredger.writers"] = "conditional".into();
    let world = World::new(seed);
    let mut inner = world.lock();
    inner.model = Model::new(&IcebergModel);
    inner.model.retention = DAY;
    writer::create(&mut inner, properties);
    drop(inner);
    let table = Table {
        format: iceberg_format(Arc::new(Hadoop)),
        ..world.table()
    };
    (world, table)
}
