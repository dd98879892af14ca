//! The ledger: a cache, per table, of what each partition has waiting. Losing it costs one snapshot.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::job::Reason;
use super::overwrites::OwnCommits;
use crate::compact::{Classifier, Partition, is_our_output, wanted_order};
use crate::error::{Error, Result};
use crate::host::{Time, from_millis};
use crate::log::actions::{Action, Add, Metadata};
use crate::log::{CLUSTERING_DOMAIN, Prepared, Snapshot, Table};
use crate::plan::Tally;
use crate::settings::{Layers, Properties};
use crate::storage::Meta;

pub const FORMAT_VERSION: u32 = 1;
/// The ledger is rewritten for every commit, so it keeps only the most recent partitions that have nothing to do.
const MAX_FINISHED_PARTITIONS: usize = 200;
/// Beyond this, the partitions with the fewest files wait for a later rebuild.
const MAX_UNFINISHED_PARTITIONS: usize = 50_000;

/// The small files of the partitions that a ledger has dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forgotten {
    pub files: u64,
    pub bytes: u64,
}

impl Forgotten {
    fn is_nothing(&self) -> bool {
        self.files == 0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionRecord {
    pub tally: Tally,
    /// When another writer last changed it.
    pub changed: Time,
    /// The last version to change it, ours too.
    pub changed_in: u64,
    pub last_job: Option<Time>,
    /// Jobs since our last commit to it.
    pub fruitless_jobs: u32,
    pub has_changed_since_job: bool,
    /// A job for this reason found nothing that it could do, so there will be no more until it changes.
    pub exhausted: Option<Reason>,
    pub due_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub version: u32,
    /// The last commit counted, and its ETag.
    pub commit: u64,
    pub etag: String,
    pub rebuilt: Time,
    /// A hash of all outside the table that the tallies depend on.
    pub basis: u64,
    /// A hash of the table's id, partition columns and properties.
    pub definition: u64,
    pub properties: Properties,
    /// `None` if the table is refused.
    pub classifier: Option<Classifier>,
    /// A commit could not be tallied exactly, so the sweep will rebuild this.
    pub is_inexact: bool,
    pub last_row_change: Option<Time>,
    /// When the delayed message that is already on the count queue is due.
    pub wake_at: Option<Time>,
    #[serde(default, skip_serializing_if = "OwnCommits::is_empty")]
    pub own_commits: OwnCommits,
    #[serde(default, skip_serializing_if = "Forgotten::is_nothing")]
    pub forgotten: Forgotten,
    #[serde(with = "as_pairs")]
    pub partitions: BTreeMap<Partition, PartitionRecord>,
}

/// JSON has no map whose keys are lists.
mod as_pairs {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Partition, PartitionRecord};

    pub fn serialize<S: Serializer>(
        map: &BTreeMap<Partition, PartitionRecord>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<Partition, PartitionRecord>, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into_iter().collect())
    }
}

fn definition(metadata: &Metadata) -> u64 {
    xxh3_64(serde_json::json!([metadata.id, metadata.partition_columns, metadata.configuration]).to_string().as_bytes())
}

/// What one commit has shown so far.
#[derive(Default)]
pub struct CommitFacts {
    is_ours: bool,
    has_removes: bool,
    rearranges: bool,
}

impl Ledger {
    /// Counts a table from its snapshot, keeping the job history of the `earlier` ledger. Also returns why the table
    /// is refused, if it is.
    pub async fn rebuild(
        table: &Table,
        layers: &Layers,
        basis: u64,
        earlier: Option<Self>,
    ) -> Result<(Self, Option<Error>)> {
        let (snapshot, now) = (Snapshot::load(table).await?, table.host.now());
        let mut ledger = Self {
            version: FORMAT_VERSION,
            commit: snapshot.version,
            etag: snapshot.head.etag.clone(),
            rebuilt: now,
            basis,
            definition: definition(&snapshot.state.metadata),
            properties: snapshot.state.metadata.configuration.clone(),
            classifier: None,
            is_inexact: false,
            last_row_change: snapshot.last_row_change.max(earlier.as_ref().and_then(|earlier| earlier.last_row_change)),
            wake_at: None,
            own_commits: OwnCommits::default(),
            forgotten: Forgotten::default(),
            partitions: BTreeMap::new(),
        };
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.definition == ledger.definition) {
            ledger.own_commits = earlier.own_commits.clone();
        }
        let prepared = Prepared::from_snapshot(table, layers, snapshot).await;
        let (classifier, prepared) =
            match prepared.and_then(|ok| Ok((Classifier::new(&ok, wanted_order(&ok)?.as_ref()), ok))) {
                Err(error) if error.is_permanent() => return Ok((ledger, Some(error))),
                other => other?,
            };
        let count = |add: Add| {
            let record = ledger.partitions.entry(classifier.partition(&add.partition_values)).or_default();
            record.tally.add(&classifier.added(&add), &classifier.policy);
            if !is_our_output(&add.path) {
                record.changed = record.changed.max(from_millis(add.modification_time).min(now));
            }
            Ok(())
        };
        prepared.snapshot.for_each_file(table, count).await?;
        ledger.classifier = Some(classifier);
        ledger.inherit(earlier);
        Ok((ledger, None))
    }

    fn inherit(&mut self, earlier: Option<Self>) {
        let is_same_basis = earlier
            .as_ref()
            .is_some_and(|earlier| (earlier.basis, earlier.definition) == (self.basis, self.definition));
        let mut earlier = earlier.map(|earlier| earlier.partitions).unwrap_or_default();
        self.partitions.retain(|_, record| !record.tally.is_empty());
        for (partition, record) in &mut self.partitions {
            let (old, tally) = (earlier.remove(partition).unwrap_or_default(), std::mem::take(&mut record.tally));
            let is_unchanged = is_same_basis && old.tally == tally;
            let has_shrunk = tally.files() < old.tally.files();
            *record = PartitionRecord { tally, changed: record.changed.max(old.changed), ..old };
            if !is_unchanged {
                record.touch(self.commit);
            }
            if has_shrunk || !is_same_basis {
                (record.fruitless_jobs, record.due_since) = (0, None);
            }
        }
    }

    /// Counts one action of the commit after `self.commit`. Returns false if only a rebuild can account for it.
    pub fn count(&mut self, commit: &Meta, version: u64, facts: &mut CommitFacts, action: &Action) -> bool {
        let has_layout = self.classifier.as_ref().is_none_or(|classifier| classifier.layout_tag.is_some());
        let partition = match (action, &self.classifier) {
            (Action::Protocol(_), _) => return false,
            (Action::Metadata(metadata), _) => return !has_layout && definition(metadata) == self.definition,
            (Action::DomainMetadata(domain), _) => return domain.domain != CLUSTERING_DOMAIN,
            (Action::CommitInfo(info), _) => {
                facts.is_ours = info.is_ours();
                self.last_row_change = info.changes_existing_rows().then_some(commit.modified).or(self.last_row_change);
                return true;
            }
            (Action::Add(add), Some(classifier)) => {
                facts.rearranges |= !add.data_change;
                let partition = classifier.partition(&add.partition_values);
                // It may be a dropped partition, whose other files only a rebuild can find.
                self.is_inexact |= !self.forgotten.is_nothing() && !self.partitions.contains_key(&partition);
                self.partitions
                    .entry(partition.clone())
                    .or_default()
                    .tally
                    .add(&classifier.added(add), &classifier.policy);
                partition
            }
            (Action::Remove(remove), Some(classifier)) => {
                facts.has_removes = true;
                let Some((partition, file)) = classifier.removed(remove) else {
                    self.is_inexact = true;
                    return true;
                };
                // Other writers need not repeat a file's tags or statistics when they remove it.
                let may_be_misjudged = (has_layout || classifier.has_clustering_feature) && !facts.is_ours;
                let was_counted =
                    self.partitions.entry(partition.clone()).or_default().tally.remove(&file, &classifier.policy);
                self.is_inexact |= !was_counted || may_be_misjudged || (file.deleted_rows > 0 && file.rows.is_none());
                partition
            }
            _ => return true,
        };
        let record = self.partitions.entry(partition).or_default();
        record.touch(version);
        if facts.is_ours {
            (record.fruitless_jobs, record.due_since) = (0, None);
        } else {
            record.changed = commit.modified;
        }
        true
    }

    pub fn end_commit(&mut self, commit: &Meta, version: u64, facts: &CommitFacts) {
        // Such a commit adds files again that were counted already, to give them statistics or row ids.
        self.is_inexact |= facts.rearranges && !facts.has_removes;
        (self.commit, self.etag) = (version, commit.etag.clone());
        if !facts.is_ours {
            self.own_commits.forget_before(version);
        }
    }

    /// Drops partitions, so that the ledger's size follows the backlog and not the table.
    pub fn trim(&mut self) {
        let Some(classifier) = &self.classifier else { return };
        let has_work =
            |record: &PartitionRecord| record.tally.is_due(&classifier.policy) || record.tally.needs_last_pass();
        let records = std::mem::take(&mut self.partitions).into_iter();
        let (mut unfinished, mut finished): (Vec<_>, Vec<_>) = records.partition(|(_, record)| has_work(record));
        unfinished.sort_by_key(|(_, record)| Reverse(record.tally.files()));
        finished.sort_by_key(|(_, record)| Reverse((record.changed_in, record.changed)));
        self.is_inexact |= unfinished.len() > MAX_UNFINISHED_PARTITIONS;
        self.keep_first(unfinished, MAX_UNFINISHED_PARTITIONS);
        self.keep_first(finished, MAX_FINISHED_PARTITIONS);
    }

    fn keep_first(&mut self, mut records: Vec<(Partition, PartitionRecord)>, count: usize) {
        for (_, dropped) in records.drain(count.min(records.len())..) {
            self.forgotten.files = self.forgotten.files.saturating_add(dropped.tally.files());
            self.forgotten.bytes = self.forgotten.bytes.saturating_add(dropped.tally.bytes());
        }
        self.partitions.extend(records);
    }
}

impl PartitionRecord {
    fn touch(&mut self, version: u64) {
        (self.changed_in, self.has_changed_since_job, self.exhausted) = (version, true, None);
    }
}
