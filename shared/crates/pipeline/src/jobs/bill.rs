//! What an invocation cost in a deployed stack, or would have.

use dredger_base::Memory;
use dredger_ops::Receipt;
use dredger_store::{prices, thrifty_part_bytes};

use crate::history::Entry;

/// What some workers have spent.
#[derive(Clone, Copy, Default)]
pub struct Bill {
    invocations: usize,
    seconds: f64,
    usd: f64,
}

fn parts(bytes: u64, memory: Memory) -> u64 {
    bytes / thrifty_part_bytes(memory.uploads()) as u64
}

impl Bill {
    pub fn add(&mut self, receipt: &Receipt, memory: Memory) {
        let writes = receipt.written_sizes().map(|size| 1 + parts(size, memory));
        let reads = receipt.inputs_done() as u64;
        self.invocations += receipt.invocations;
        self.seconds += receipt.seconds;
        self.usd += prices::job_usd(memory.0, receipt.seconds, reads, writes.sum());
    }
}

/// Gives `entry` its cost, when it has its own seconds. With `workers`, it was they who read and wrote its files.
pub fn put_price_on(entry: &mut Entry, workers: Option<Bill>, memory: Memory) {
    let figures = &mut entry.figures;
    let (reads, writes) = match workers {
        _ if entry.dry_run => (0, 0),
        Some(_) => (2 * figures.files_added, 0),
        None => (
            figures.files_removed,
            figures.files_added + parts(figures.bytes_added, memory),
        ),
    };
    let workers = workers.unwrap_or_default();
    figures.usd = prices::job_usd(memory.0, figures.seconds, reads, writes) + workers.usd;
    figures.seconds += workers.seconds;
    entry.worker_invocations = workers.invocations;
}
