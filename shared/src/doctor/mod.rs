//! A table's health, with advice. It changes nothing.

mod diagnosis;
mod examine;
mod findings;
mod skipping;
mod survey;

pub use self::diagnosis::{Checkup, Diagnosis, Visited};
pub use self::examine::doctor;
