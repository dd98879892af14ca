//! What a dry run would do in each partition, so that two dry runs can be told to have seen the same files.

use std::collections::BTreeMap;

use dredger_table::{Partition, partition_hash};
use serde::{Deserialize, Serialize};

use super::partition::Bin;

/// The files that a dry run would merge in one partition. The history stores it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// A hash of the partition's values.
    pub partition: u64,
    pub files: u64,
    pub bytes: u64,
    pub outputs: u64,
    /// When the first and the last of the files were written, in milliseconds since 1970.
    pub oldest: i64,
    pub newest: i64,
    /// What the automatic jobs that merged them would cost.
    pub usd: f64,
}

/// One for each partition of `bins`, without its price.
pub fn backlogs_of(bins: &[Bin], outputs_of: impl Fn(&Bin) -> u64) -> Vec<Backlog> {
    let mut backlogs: BTreeMap<&Partition, Backlog> = BTreeMap::new();
    for bin in bins {
        let backlog = backlogs.entry(&bin.partition).or_insert(Backlog {
            partition: partition_hash(&bin.partition),
            files: 0,
            bytes: 0,
            outputs: 0,
            oldest: i64::MAX,
            newest: i64::MIN,
            usd: 0.0,
        });
        backlog.files += bin.files.len() as u64;
        backlog.bytes = backlog.bytes.saturating_add(bin.bytes());
        backlog.outputs = backlog.outputs.saturating_add(outputs_of(bin));
        for planned in &bin.files {
            let written = planned.file.written().timestamp_millis();
            backlog.oldest = backlog.oldest.min(written);
            backlog.newest = backlog.newest.max(written);
        }
    }
    backlogs.into_values().collect()
}
