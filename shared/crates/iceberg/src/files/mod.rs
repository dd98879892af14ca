//! A snapshot's data files, as the operations see them.

mod changes;
mod data_file;
mod pin;
mod scan;

pub use self::changes::{read_changes, row_changes};
pub use self::data_file::{LiveFile, as_live_file, name_mark};
pub use self::pin::prepare_deletes;
pub use self::scan::{Scanner, partition_fields};
