//! The world's table, opened as the operations take it.

use std::sync::Arc;

use dredger_estate::{as_iceberg, catalog};
use dredger_iceberg::Hadoop;
use dredger_ops::Options;
use dredger_sim_world::{TABLE, World, iceberg_world};
use dredger_table::OpenTable;
use serde_json::Value;

/// The world itself knows no format of ours.
pub trait Tables {
    fn table(&self) -> OpenTable;
}

impl Tables for World {
    fn table(&self) -> OpenTable {
        catalog(
            self.folder("tables"),
            "tables/".into(),
            Arc::new(self.clone()),
        )
        .open(TABLE)
    }
}

/// A world with an empty Iceberg table, which keeps its snapshots for a day.
pub fn new_table(seed: u64, properties: Value) -> (World, OpenTable) {
    let world = iceberg_world(seed, properties);
    let table = as_iceberg(world.table(), Arc::new(Hadoop));
    (world, table)
}

pub fn options_with(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}
