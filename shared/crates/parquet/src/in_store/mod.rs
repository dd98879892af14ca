//! Joins large outputs of our own inside the store, so that only their footers and page indexes pass through here.
//!
//! This changes no row, because:
//!
//! - A source has exactly the output's schema and codec and no deleted rows, so its row groups are what would have been
//!   written. Only their offsets change.
//! - Its footer is our own, so its bounds were computed from the values, and may become the table's statistics.
//! - It is copied under the ETag that it had when that footer was read.
//!
//! Whatever is in doubt is left to the ordinary passes.

mod ending;
mod group;
mod pass;
mod source;

pub use self::pass::join_in_store;
