//! The second reader of the tables, if this build has one.

use dredger_table::NewSecondReader;

#[cfg(feature = "cross-check")]
pub const SECOND_READER: Option<NewSecondReader> =
    Some(|deadline| Box::new(dredger_delta_check::Deltalake { deadline }));

#[cfg(not(feature = "cross-check"))]
pub const SECOND_READER: Option<NewSecondReader> = None;
