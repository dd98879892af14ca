//! Encodes rows, and turns row groups into files.

mod encode;
mod output;
mod results;
mod stats;

pub use self::encode::{Encoder, Tuning};
pub use self::output::{has_our_marks, is_output_key, new_output_name};
pub use self::results::{Batches, PassProgress, ResultWriter, RowStream};
pub use self::stats::file_statistics;
