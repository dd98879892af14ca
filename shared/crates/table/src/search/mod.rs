//! Finding tables by their files, under a folder or inside another table.

mod catalog;
mod cohabitants;
mod walk;

pub use self::catalog::Catalog;
pub use self::cohabitants::{Cohabitants, FOLDERS_TO_LOOK_IN, tables_inside};
pub use self::walk::{Found, Reach, Search, Visit, search_folders};
