//! Finds the tables that need files outside their own folders.

mod catalog_view;
mod record;
mod survey;

pub use self::catalog_view::CatalogView;
pub use self::survey::Survey;
