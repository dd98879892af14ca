//! The second opinion on checkpoints. One that has lost a file misleads every reader, so only the commits can show it.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use dredger_base::{MIB, Result, plural};
use dredger_store::file_name;
use dredger_table::{Reading, SecondReader, SeenFile, Table, View, disagreement};

use crate::log::{Add, LogListing, file_identity, log_key, split_version};
use crate::snapshot::DeltaSnapshot;

const HINT_NAME: &str = "_last_checkpoint";
/// The second reader holds the path of every action that it replays, so the replay is bounded.
const MAX_REPLAYED_COMMITS: usize = 10_000;
const MAX_REPLAYED_BYTES: u64 = 128 * MIB;

/// A view in which `version` is loaded from as early a checkpoint as the bounds allow, or from none.
pub fn view_from_further_back(table: &Table, listing: &LogListing, version: u64) -> Option<View> {
    let mut first_replayed = version + 1;
    let mut bytes = 0;
    for (at, commit) in listing
        .commits
        .range(..=version)
        .rev()
        .take(MAX_REPLAYED_COMMITS)
    {
        bytes += commit.size;
        if at + 1 != first_replayed || bytes > MAX_REPLAYED_BYTES {
            break;
        }
        first_replayed = *at;
    }
    let first_hidden = match first_replayed.checked_sub(1) {
        None => 0,
        Some(earliest_start) => listing.checkpoints.range(earliest_start..).next()?.0 + 1,
    };
    let oldest_hidden = listing.checkpoints.range(first_hidden..).next();
    oldest_hidden.filter(|(at, _)| **at <= version)?;
    let hidden = summaries_of(listing, first_hidden..=version);
    Some(view_without(table, version, hidden))
}

/// The keys of the checkpoints, and of the like, of some versions.
fn summaries_of(listing: &LogListing, versions: RangeInclusive<u64>) -> Vec<String> {
    let is_wanted =
        |key: &&String| split_version(file_name(key)).is_some_and(|(at, _)| versions.contains(&at));
    let keys = listing.others.iter().map(|file| &file.key);
    keys.filter(is_wanted).cloned().collect()
}

fn view_without(table: &Table, version: u64, mut hidden: Vec<String>) -> View {
    hidden.push(log_key(table, HINT_NAME));
    View {
        version: Some(version),
        hidden: hidden.into_iter().collect(),
    }
}

/// Fails unless `reader` finds the files of `base` in its checkpoint, once the `expired` keys are gone.
pub async fn cross_check_checkpoint(
    table: &Table,
    reader: &dyn SecondReader,
    base: &DeltaSnapshot,
    listing: &LogListing,
    expired: &[String],
) -> Result<Reading> {
    let mut ours = HashSet::new();
    let note = |add: Add| {
        ours.insert(file_identity(&add.path, add.deletion_vector.as_deref()));
        Ok(())
    };
    base.for_each_file(table, note).await?;
    let comparison = Comparison {
        table,
        reader,
        version: base.version,
        ours,
    };
    let reading = comparison
        .read_without(expired.to_vec(), "in that checkpoint")
        .await?;
    if matches!(reading, Reading::Whole) {
        // The commits may be gone already, which is no fault.
        let checkpoint = summaries_of(listing, base.version..=base.version);
        comparison
            .read_without(checkpoint, "in the commits that it replaces")
            .await?;
    }
    Ok(reading)
}

struct Comparison<'a> {
    table: &'a Table,
    reader: &'a dyn SecondReader,
    version: u64,
    /// The identities of the files that we read in the checkpoint.
    ours: HashSet<u128>,
}

impl Comparison<'_> {
    async fn read_without(&self, hidden: Vec<String>, source: &str) -> Result<Reading> {
        let view = view_without(self.table, self.version, hidden);
        let mut unseen = self.ours.clone();
        let mut first_extra = None;
        let mut compare = |file: SeenFile| {
            unseen.remove(&file.identity.0);
            if !self.ours.contains(&file.identity.0) {
                first_extra.get_or_insert(file.path);
            }
        };
        let reading = self.reader.read(self.table, view, &mut compare).await?;
        let name = self.reader.name();
        let difference = match (&reading, first_extra) {
            (Reading::Unable(_), _) => return Ok(reading),
            (_, Some(path)) => format!("lacks {path}, but {name} finds it"),
            (_, None) if unseen.is_empty() => return Ok(reading),
            (_, None) => format!(
                "has {} that {name} does not find",
                plural(unseen.len(), "file")
            ),
        };
        Err(disagreement(&format!(
            "as Dredger reads it, checkpoint {} {difference} {source}",
            self.version
        )))
    }
}
