//! Commits rewritten files.
//!
//! # Why it is safe
//!
//! The outputs of a *replacement* hold the rows that its inputs had in the planned snapshot, whose sequence number is S.
//! `landing.rs` sees to it that our snapshot directly follows the version that is judged here.
//!
//! 1. Every replacement is lost if the table's definition has changed, or its main branch no longer builds on the
//!    planned snapshot.
//! 2. One is lost unless each input is still live, once, with the same sequence number and row ids, and with the same
//!    position deletes, deletion vector and equality deletes up to S (`conflicts.rs`).
//! 3. The outputs keep their inputs' spec and partition, and take S as their sequence number. So an equality delete
//!    after S applies to them just as it did to the inputs, and none up to S is applied twice.
//! 4. A delete file is dropped only if it was in the planned snapshot and applies to no data file that stays. It cannot
//!    apply to an output: by 3 if it is an equality delete, and otherwise because it is older than the output's name.
//!    A file of positions is read first, and stays if it names such a file, whatever its manifest says.
//! 5. A replacement is lost if an output has gone, as when another engine has taken it for an orphan.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use dredger_base::{Deadline, Error, Result};
use dredger_table::{
    Commit, CommitResult, DataFile, Fate, FileIdentity, FileReplacement, LAYOUT_TAG, NewFile,
    Operation, Settings, missing_outputs,
};

use super::conflicts::{Standing, Tracker};
use super::draft::Draft;
use super::landing::{Proposal, land, new_snapshot_id, unknown_outcome};
use super::manifest_writer::ManifestWriter;
use crate::files::{LiveFile, as_live_file, identity_of};
use crate::manifests::{Checksum, DeleteId, Entry, FileRecord, Status};
use crate::metadata::{Ancestry, table_order};
use crate::outputs::{MeasuredColumn, measured_columns, metrics_of};
use crate::version::Version;

/// Commits to an Iceberg table on behalf of one plan.
pub struct Committer {
    planned: Arc<Version>,
    measured: Vec<MeasuredColumn>,
    /// Zero unless the outputs follow the table's sort order.
    sort_order_id: i32,
    is_plan_void: bool,
    settings: Settings,
    is_automatic: bool,
}

impl Committer {
    pub fn new(planned: Arc<Version>, settings: &Settings, operation: &Operation) -> Result<Self> {
        let order = table_order(&planned.metadata);
        let followed =
            order.filter(|it| it.is_exact && Some(&it.order) == operation.order.as_ref());
        Ok(Self {
            measured: measured_columns(&planned.metadata)?,
            sort_order_id: followed.map_or(0, |it| it.id),
            planned,
            is_plan_void: false,
            settings: settings.clone(),
            is_automatic: operation.is_automatic,
        })
    }

    /// The sequence number of the outputs.
    fn planned_sequence(&self) -> Option<i64> {
        self.planned
            .metadata
            .head()
            .map(|head| head.sequence_number)
    }

    /// Whether `base` has a reason to wait that the planned version had not. The next plan then names it.
    fn must_wait_at(&self, base: &Version) -> bool {
        let has_moved = base.pointer.metadata_path != self.planned.pointer.metadata_path;
        let is_unsettled = has_moved && base.is_marked_as_ours() && base.is_exposed(&self.settings);
        is_unsettled || (self.is_automatic && base.metadata.waiting_branches().next().is_some())
    }
}

#[async_trait]
impl Commit for Committer {
    async fn prepare(&self, inputs: &[&dyn DataFile]) -> Result<()> {
        let planned = &self.planned;
        planned.registry.check_store(planned).await?;
        let targets = inputs.iter().map(|input| Ok(&as_live_file(*input)?.target));
        let targets: Vec<_> = targets.collect::<Result<_>>()?;
        let deletes = planned.deletes().await?;
        deletes
            .read_names(planned, deletes.that_may_name(&targets))
            .await
    }

    async fn commit(
        &mut self,
        replacements: &[&FileReplacement],
        deadline: Deadline,
    ) -> Result<CommitResult> {
        let planned = &self.planned;
        let mut inputs = Vec::new();
        for replacement in replacements {
            inputs.extend(inputs_of(replacement)?);
        }
        let snapshot_id = new_snapshot_id(&*planned.table.host);
        let mut proposal = Replacing {
            committer: self,
            snapshot_id,
            replacements,
            missing_outputs: missing_outputs(&planned.table, replacements).await?,
            tracker: Tracker::new(planned, inputs).await?,
            is_plan_void: self.is_plan_void,
            fates: Vec::new(),
            last_draft: None,
        };
        let version = land(planned, snapshot_id, &mut proposal, deadline).await?;
        let Replacing {
            fates,
            is_plan_void,
            ..
        } = proposal;
        self.is_plan_void = is_plan_void;
        Ok(CommitResult { version, fates })
    }

    fn is_plan_void(&self) -> bool {
        self.is_plan_void
    }
}

fn inputs_of(replacement: &FileReplacement) -> Result<Vec<&LiveFile>> {
    let inputs = replacement.inputs.iter();
    inputs.map(|input| as_live_file(&**input)).collect()
}

/// What a commit takes out of the table, and from which manifests.
#[derive(Default, PartialEq)]
struct Removal {
    inputs: HashSet<FileIdentity>,
    deletes: BTreeSet<DeleteId>,
    manifests: HashSet<String>,
}

/// The proposal of some replacements.
struct Replacing<'a> {
    committer: &'a Committer,
    snapshot_id: i64,
    replacements: &'a [&'a FileReplacement],
    missing_outputs: HashSet<String>,
    tracker: Tracker<'a>,
    is_plan_void: bool,
    /// As the last attempt judged them.
    fates: Vec<Fate>,
    /// An attempt that only lost to an append can use its manifests again.
    last_draft: Option<(Removal, Draft)>,
}

#[async_trait]
impl Proposal for Replacing<'_> {
    async fn draft(&mut self, base: &Arc<Version>, is_in_doubt: bool) -> Result<Option<Draft>> {
        let planned = &self.committer.planned;
        let builds_on_the_plan = planned
            .metadata
            .head()
            .map(|head| base.metadata.ancestry(head));
        self.is_plan_void |= base.fingerprint() != planned.fingerprint()
            || builds_on_the_plan != Some(Ancestry::Descends)
            || self.committer.must_wait_at(base);
        let standing = match self.is_plan_void {
            true => None,
            false => Some(self.tracker.standing_in(base).await?),
        };
        let judge = |it: &&FileReplacement| self.fate_of(it, standing.as_ref());
        let fates: Vec<Fate> = self.replacements.iter().map(judge).collect();
        if is_in_doubt && fates != self.fates {
            return Err(unknown_outcome());
        }
        self.fates = fates;
        let Some(standing) = standing.filter(|_| self.fates.contains(&Fate::Committed)) else {
            return Ok(None);
        };
        let removal = self.removal(base, standing).await?;
        let draft = match self.last_draft.take() {
            Some((last, draft)) if last == removal => draft,
            _ => self.write_manifests(base, &removal).await?,
        };
        self.last_draft = Some((removal, draft.clone()));
        Ok(Some(draft))
    }
}

impl Replacing<'_> {
    fn fate_of(&self, replacement: &FileReplacement, standing: Option<&Standing>) -> Fate {
        let mut inputs = replacement
            .inputs
            .iter()
            .map(|input| identity_of(input.path()));
        if !standing
            .is_some_and(|standing| inputs.all(|input| standing.manifests.contains_key(&input)))
        {
            Fate::Lost
        } else if replacement
            .outputs
            .iter()
            .any(|output| self.missing_outputs.contains(&output.key))
        {
            Fate::LostToVacuum
        } else {
            Fate::Committed
        }
    }

    async fn removal(&self, base: &Version, standing: Standing) -> Result<Removal> {
        let planned_deletes = self.committer.planned.deletes().await?;
        let mut removal = Removal {
            deletes: planned_deletes.ids(),
            ..Removal::default()
        };
        removal
            .deletes
            .retain(|delete| !standing.deletes_in_use.contains(delete));
        for (replacement, fate) in self.replacements.iter().zip(&self.fates) {
            for input in inputs_of(replacement)? {
                let identity = identity_of(&input.target.path);
                if *fate == Fate::Committed {
                    removal.inputs.insert(identity);
                    removal
                        .manifests
                        .extend(standing.manifests.get(&identity).cloned());
                } else {
                    for delete in planned_deletes.applying_to(&input.target) {
                        removal.deletes.remove(&delete.id);
                    }
                }
            }
        }
        planned_deletes
            .keep_those_in_use(base, &mut removal.deletes, &removal.inputs)
            .await?;
        if !removal.deletes.is_empty() {
            let mut entries = base.manifests.entries(base.delete_manifests().await?);
            while let Some(batch) = entries.next().await? {
                let dropped = batch
                    .iter()
                    .filter(|(_, it)| it.is_live() && removal.deletes.contains(&DeleteId::of(it)));
                removal
                    .manifests
                    .extend(dropped.map(|(manifest, _)| manifest.path.clone()));
            }
        }
        Ok(removal)
    }

    async fn write_manifests(&self, base: &Version, removal: &Removal) -> Result<Draft> {
        let mut draft = Draft {
            replaced: removal.manifests.clone(),
            ..Draft::default()
        };
        let mut writer = ManifestWriter::new(base, self.snapshot_id);
        for (replacement, fate) in self.replacements.iter().zip(&self.fates) {
            if *fate != Fate::Committed {
                continue;
            }
            draft.intended += self.change_by(replacement)?;
            let like = as_live_file(&*replacement.inputs[0])?;
            for output in &replacement.outputs {
                let entry = self.entry_of(output, like, replacement);
                draft.totals.add(&entry.file);
                writer.append(like.target.place.0, entry).await?;
            }
        }
        let mut replaced = Vec::from_iter(base.head_manifests().await?);
        replaced.retain(|it| removal.manifests.contains(&it.path));
        let mut entries = base.manifests.entries(replaced);
        while let Some(batch) = entries.next().await? {
            for (manifest, mut entry) in batch {
                if !entry.is_live() {
                    continue;
                }
                let is_removed = match manifest.holds_deletes {
                    true => removal.deletes.contains(&DeleteId::of(&entry)),
                    false => removal.inputs.contains(&identity_of(&entry.file.path)),
                };
                entry.status = if is_removed {
                    Status::Deleted
                } else {
                    Status::Existing
                };
                if is_removed {
                    entry.snapshot_id = self.snapshot_id;
                    draft.totals.remove(&entry.file);
                }
                if is_removed && manifest.holds_deletes {
                    draft.intended -= entry.checksum();
                }
                writer.append(manifest.spec_id, entry).await?;
            }
        }
        if draft.totals.get("deleted-data-files") != removal.inputs.len() as u64 {
            let cause = "its manifests list a file twice, so nothing was committed";
            return Err(
                Error::damaged(cause).with_remedy("rewrite it with the engine that wrote it")
            );
        }
        draft.written = writer.finish().await?;
        Ok(draft)
    }

    fn change_by(&self, replacement: &FileReplacement) -> Result<Checksum> {
        let sequence = self.committer.planned_sequence().unwrap_or(0);
        let checksum = |output: &NewFile| Checksum::of(&output.path, sequence, None);
        let mut change: Checksum = replacement.outputs.iter().map(checksum).sum();
        for input in inputs_of(replacement)? {
            change -= Checksum::of(&input.target.path, input.target.sequence, None);
        }
        Ok(change)
    }

    /// `like` is one of its inputs.
    fn entry_of(&self, output: &NewFile, like: &LiveFile, replacement: &FileReplacement) -> Entry {
        let committer = self.committer;
        let contents = &output.contents;
        let file = FileRecord {
            path: output.path.clone(),
            format: "PARQUET".into(),
            partition: like.partition.to_vec(),
            rows: contents.rows,
            size: contents.size,
            metrics: metrics_of(contents, &committer.measured),
            split_offsets: Some(
                contents
                    .row_group_offsets
                    .iter()
                    .map(|offset| *offset as i64)
                    .collect(),
            ),
            sort_order_id: Some(committer.sort_order_id),
            ..FileRecord::default()
        };

        // The layout is in the file's name.
        let tags = replacement
            .tags
            .iter()
            .filter(|(name, _)| *name != LAYOUT_TAG);
        Entry {
            status: Status::Added,
            snapshot_id: self.snapshot_id,
            sequence: committer.planned_sequence(),
            file_sequence: None,
            file,
            tags: tags
                .map(|(name, value)| ((*name).into(), value.clone()))
                .collect(),
        }
    }
}
