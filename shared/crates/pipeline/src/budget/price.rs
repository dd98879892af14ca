//! What a partition's job would cost and gain, from its tally alone. Pure.

use dredger_base::Memory;
use dredger_ops::{Classifier, Load, Speed};
use dredger_store::prices;
use dredger_table::{Settings, Tally};

use crate::messages::{Price, Reason};

/// A ledger does not know the table's width, which matters only for tiny files.
const USUAL_COLUMNS: usize = 20;

pub fn load_of(tally: &Tally, classifier: &Classifier, reason: Reason) -> Load {
    let (files, bytes) = tally.work(&classifier.policy, reason == Reason::Cold);
    Load { files, bytes }
}

/// Without what a job costs however little it does.
pub fn price_of(load: Load, classifier: &Classifier, settings: &Settings, memory: Memory) -> Price {
    let is_ordered = classifier.layout_tag.is_some();
    let speed = Speed::new(settings, is_ordered, USUAL_COLUMNS, memory);
    let outputs = load.bytes.div_ceil(classifier.policy.target_size.max(1));
    Price {
        usd: speed.usd(load, outputs),
        // A purge or a sort may leave as many files, but queries gain by it too.
        files: load
            .files
            .saturating_sub(outputs)
            .max(load.files / 2)
            .max(1),
    }
}

/// What a job costs however little it does.
pub fn overhead(memory: Memory) -> Price {
    let usd = prices::job_overhead_usd(memory.0);
    Price { usd, files: 0 }
}

/// Of a job for the partitions that have these prices. `None` if there are none.
pub fn total_price(of_partitions: impl Iterator<Item = Price>, memory: Memory) -> Option<Price> {
    let mut total = None;
    for price in of_partitions {
        *total.get_or_insert(overhead(memory)) += price;
    }
    total
}
