//! Tests that run whole operations over a store, queues and a clock that they control.

#![cfg(test)]

mod cloud;
mod commits;
mod fan_out;
mod iceberg;
mod pipeline;
mod seeds;
mod simulation;
mod stores;
mod tables;
mod vacuum;
