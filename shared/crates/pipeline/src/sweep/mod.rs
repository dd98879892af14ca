//! The `sweep` handler, which visits every table on a schedule.

mod barren;
mod handler;
