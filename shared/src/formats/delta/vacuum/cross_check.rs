//! The second opinion on a checkpoint that is about to be the only record of all before it.

use std::collections::HashSet;

use crate::error::Result;
use crate::formats::delta::actions::{Add, file_identity};
use crate::formats::delta::listing::{LogListing, file_name, split_version};
use crate::formats::delta::paths::log_key;
use crate::formats::delta::snapshot::DeltaSnapshot;
use crate::table::{Reading, SecondReader, SeenFile, Table, View, disagreement};
use crate::text::plural;

const HINT_NAME: &str = "_last_checkpoint";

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
        .read_without(expired.iter().cloned(), "in that checkpoint")
        .await?;
    if matches!(reading, Reading::Whole) {
        // Both have read the same checkpoint, so only the commits can show that it is wrong. They may be gone already.
        let is_of_base = |key: &String| {
            split_version(file_name(key)).is_some_and(|(version, _)| version == base.version)
        };
        let others = listing.others.iter().map(|file| file.key.clone());
        comparison
            .read_without(others.filter(is_of_base), "in the commits that it replaces")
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
    async fn read_without(
        &self,
        hidden: impl Iterator<Item = String>,
        source: &str,
    ) -> Result<Reading> {
        let view = View {
            version: Some(self.version),
            hidden: hidden.chain([log_key(self.table, HINT_NAME)]).collect(),
        };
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
