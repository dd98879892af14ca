//! Commits beside other writers.

mod lock;
mod other_vacuums;
mod overwrites;
mod races;
mod safeguards;
mod spellings;
