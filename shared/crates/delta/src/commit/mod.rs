//! Commits rewritten files. The argument for safety is at the top of `committer`.

mod actions;
mod committer;
mod conservation;
mod other_vacuums;

pub use self::committer::Committer;
