//! Iceberg in the simulated world.

mod damage;
mod simulation;
