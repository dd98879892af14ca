//! What a later version of the table holds of a compaction's inputs. Catalogs make none of these checks.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use dredger_base::Result;
use dredger_table::FileIdentity;

use crate::files::{LiveFile, identity_of};
use crate::manifests::{DeleteId, DeleteIndex, Entry, Manifest, ManifestId, Target};
use crate::version::Version;

/// What one data manifest holds. Manifests never change, so each is read once however many attempts there are.
#[derive(Default)]
struct Findings {
    /// Each input, and whether its entry is as it was planned.
    inputs: Vec<(FileIdentity, bool)>,
    /// The planned delete files that apply to its other files.
    deletes_in_use: HashSet<DeleteId>,
}

/// Follows some inputs from the planned version to later ones.
pub struct Tracker<'a> {
    planned: &'a Version,
    inputs: HashMap<FileIdentity, &'a LiveFile>,
    findings: HashMap<ManifestId, Findings>,
}

/// The inputs as one version has them.
pub struct Standing {
    /// The manifest of each input that is live once, and unchanged.
    pub manifests: HashMap<FileIdentity, String>,
    /// The planned delete files that apply to any other data file.
    pub deletes_in_use: HashSet<DeleteId>,
}

impl<'a> Tracker<'a> {
    pub async fn new(planned: &'a Version, inputs: Vec<&'a LiveFile>) -> Result<Self> {
        let mut findings: HashMap<ManifestId, Findings> = HashMap::new();
        // Without delete files, the plan has shown all that matters of its own manifests.
        if planned.deletes().await?.is_empty() {
            for manifest in planned.data_manifests().await? {
                findings.insert(manifest.id(), Findings::default());
            }
            for input in &inputs {
                let own = findings
                    .entry(ManifestId::clone(&input.manifest))
                    .or_default();
                own.inputs.push((identity_of(&input.target.path), true));
            }
        }
        let inputs = inputs
            .into_iter()
            .map(|input| (identity_of(&input.target.path), input))
            .collect();
        Ok(Self {
            planned,
            inputs,
            findings,
        })
    }

    pub async fn standing_in(&mut self, base: &Version) -> Result<Standing> {
        let manifests = base.data_manifests().await?;
        self.read_new(base, &manifests).await?;
        let mut standing = Standing {
            manifests: HashMap::new(),
            deletes_in_use: HashSet::new(),
        };
        let mut changed = Vec::new();
        for manifest in manifests {
            let findings = self.findings.entry(manifest.id()).or_default();
            standing.deletes_in_use.extend(&findings.deletes_in_use);
            for (input, is_unchanged) in &findings.inputs {
                let is_repeated = standing
                    .manifests
                    .insert(*input, manifest.path.clone())
                    .is_some();
                if is_repeated || !is_unchanged {
                    changed.push(*input);
                }
            }
        }
        let planned_deletes = self.planned.deletes().await?;
        let deletes = self.deletes_of(base).await?;
        let known = planned_deletes.ids();
        let targets: Vec<&Target> = self.inputs.values().map(|input| &input.target).collect();
        let mut new_deletes = deletes.that_may_name(&targets);
        new_deletes.retain(|delete| !known.contains(&delete.id));
        deletes.read_names(base, new_deletes).await?;
        let head = self.planned.metadata.head();
        let planned_sequence = head.map_or(0, |head| head.sequence_number);
        for (identity, input) in &self.inputs {
            let applied = |index| deletes_to_apply(index, &input.target, planned_sequence);
            let is_newly_named = deletes
                .naming(*identity)
                .iter()
                .any(|it| !known.contains(&it.id));
            if is_newly_named || applied(planned_deletes) != applied(&deletes) {
                changed.push(*identity);
            }
        }
        for input in changed {
            standing.manifests.remove(&input);
        }
        Ok(standing)
    }

    async fn deletes_of(&self, base: &Version) -> Result<Arc<DeleteIndex>> {
        let paths = |manifests: Vec<&Manifest>| {
            BTreeSet::from_iter(manifests.iter().map(|it| it.path.clone()))
        };
        let is_unchanged =
            paths(base.delete_manifests().await?) == paths(self.planned.delete_manifests().await?);
        if is_unchanged { self.planned } else { base }
            .deletes()
            .await
            .cloned()
    }

    async fn read_new(&mut self, base: &Version, manifests: &[&Manifest]) -> Result<()> {
        let planned_deletes = self.planned.deletes().await?;
        let mut unread = manifests.to_vec();
        unread.retain(|manifest| !self.findings.contains_key(&manifest.id()));
        // They are recorded only at the end, so that a failure leaves no manifest half known.
        let mut found: HashMap<&str, Findings> = HashMap::new();
        let mut entries = base.manifests.entries(unread.clone());
        while let Some(batch) = entries.next().await? {
            for (manifest, entry) in batch.iter().filter(|(_, entry)| entry.is_live()) {
                let findings = found.entry(&manifest.path).or_default();
                let identity = identity_of(&entry.file.path);
                let target = Target::of(entry, manifest, &base.manifests)?;
                let is_unchanged = self
                    .inputs
                    .get(&identity)
                    .map(|input| is_as_planned(input, entry, &target));
                findings
                    .inputs
                    .extend(is_unchanged.map(|is_unchanged| (identity, is_unchanged)));
                if is_unchanged != Some(true) {
                    findings
                        .deletes_in_use
                        .extend(planned_deletes.applying_to(&target).iter().map(|it| it.id));
                }
            }
        }
        for manifest in unread {
            self.findings.insert(
                manifest.id(),
                found.remove(manifest.path.as_str()).unwrap_or_default(),
            );
        }
        Ok(())
    }
}

/// A file can be removed and added again, or be given row ids.
fn is_as_planned(input: &LiveFile, entry: &Entry, target: &Target) -> bool {
    let planned = &input.target;
    (&planned.path, &planned.place, planned.sequence)
        == (&target.path, &target.place, target.sequence)
        && input.first_row_id == entry.file.first_row_id
}

/// Those that the outputs must already lack the rows of. A later equality delete applies to the outputs as well.
fn deletes_to_apply(
    index: &DeleteIndex,
    target: &Target,
    planned_sequence: i64,
) -> BTreeSet<DeleteId> {
    let mut deletes = index.applying_to(target);
    deletes.retain(|delete| !delete.is_equality() || delete.sequence <= planned_sequence);
    deletes.iter().map(|delete| delete.id).collect()
}
