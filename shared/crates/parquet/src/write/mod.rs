//! Encodes rows, and turns row groups into files.

mod cutter;
mod file_limits;
mod growth;
mod inspect;
mod output;
mod results;
mod stand_in;
mod stats;
mod tuning;

pub use self::cutter::Blocks;
pub use self::output::{
    KEYS_ENDING, has_our_marks, is_output_key, is_scratch_key, new_output_name, new_scratch_name,
};
pub use self::results::{PassProgress, ResultWriter, RowStream};
pub use self::stand_in::SkippingWriter;
pub use self::stats::{file_statistics, row_group_offsets};
pub use self::tuning::{Care, Tuning};
