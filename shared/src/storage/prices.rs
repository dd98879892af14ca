//! What the cloud that Dredger is deployed on charges, and how fast it is. A dry run's estimate rests on these.

use crate::limits::{GIB, MIB};
use crate::text::size;

pub const NETWORK_MIB_PER_SECOND: f64 = 70.0;
pub const SECONDS_PER_READ: f64 = 0.025 / 64.0;
pub const USD_PER_READ: f64 = 0.0004 / 1_000.0;
pub const USD_PER_WRITE: f64 = 0.005 / 1_000.0;

const FUNCTION_MIB_PER_CORE: f64 = 1_769.0;
const USD_PER_GB_SECOND: f64 = 0.000_016_666_7;

/// How many cores a function with `memory` bytes has.
pub fn function_cores(memory: u64) -> f64 {
    (memory / MIB) as f64 / FUNCTION_MIB_PER_CORE
}

pub fn function_usd(memory: u64, seconds: f64) -> f64 {
    seconds * memory as f64 / GIB as f64 * USD_PER_GB_SECOND
}

/// The figures above, in words.
pub fn assumptions(memory: u64) -> [String; 2] {
    let memory = size(memory);
    [
        format!(
            "S3 moves {NETWORK_MIB_PER_SECOND} MiB a second in all, and answers 64 requests at a time in 25 ms"
        ),
        format!(
            "cost: an x86 Lambda of {memory} at ${USD_PER_GB_SECOND} per GB-second, and S3's GET and PUT prices"
        ),
    ]
}
