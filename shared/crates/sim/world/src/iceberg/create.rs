//! A world with an Iceberg table.

use dredger_base::DAY;
use serde_json::Value;

use super::model::IcebergModel;
use super::writer::create;
use crate::model::Model;
use crate::world::World;

/// A world with an empty table, which keeps its snapshots for a day.
pub fn iceberg_world(seed: u64, mut properties: Value) -> World {
    // Its writer never overwrites a version.
    properties["dredger.writers"] = "conditional".into();
    let world = World::new(seed);
    let mut inner = world.lock();
    inner.model = Model::new(&IcebergModel);
    inner.model.retention = DAY;
    create(&mut inner, properties);
    drop(inner);
    world
}
