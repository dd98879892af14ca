//! Reads outputs back, and compares them with the inputs.

mod rows;
mod statistics;

pub use self::rows::verify_result;
