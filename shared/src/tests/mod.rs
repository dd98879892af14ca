//! Tests that run whole operations over a store, queues and a clock that they control.

mod clone;
mod cloud;
mod delta_model;
mod discovery;
mod events;
mod hostile;
pub mod iceberg;
mod layering;
mod ledger;
mod lock;
mod long_logs;
mod model;
mod nested_tables;
mod other_vacuums;
mod overwrites;
mod progress;
mod races;
mod rhythm;
mod safeguards;
mod simulation;
mod spellings;
mod store;
mod store_contract;
mod sweep;
mod unruly;
mod vacuum;
mod world;
mod writer;

pub use self::world::World;

/// Runs `test` on one thread with a clock that jumps whenever every task is waiting.
pub fn run<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(Box::pin(test))
}
