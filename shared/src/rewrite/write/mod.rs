//! Encodes rows, and turns row groups into files.

mod encode;
mod output;
mod results;
mod stats;

pub use self::encode::{Encoder, Tuning};
pub use self::results::{Batches, PassProgress, ResultWriter, RowStream};
