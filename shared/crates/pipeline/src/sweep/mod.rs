//! The `sweep` handler, which visits every table on a schedule.

mod auction;
mod barren;
mod handler;
