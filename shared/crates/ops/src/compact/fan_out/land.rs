//! The committer's side: checks what workers have made, and commits it.
//!
//! # Why it is safe
//!
//! 1. Workers and the committer all load the planned version, with the planner's settings (`basis.rs`). So the commit is
//!    judged as one process's would be: against everything that has happened to the table since that version.
//! 2. A share has one final receipt, however often it was worked on. No two shares have the same file, and a receipt that
//!    names one twice is refused. So no row is committed twice.
//! 3. Each output's footer is read here. It must be whole and ours, and the outputs of a replacement must have as many
//!    rows as its inputs had live. Their statistics come from those footers.
//! 4. A sort that workers shared is one replacement, since any output may hold rows of any input. It is committed only if
//!    every piece was sorted, and had the checksum that it was written with.
//!    Its rows cannot be traced, so a delete that races it loses it.
//! 5. A committer can die, or run twice, and so offer a replacement that is in the table already. Its inputs are gone then,
//!    so it is lost. That is why no output is ever deleted here: vacuum alone can tell whether the table needs it.

use std::collections::{BTreeSet, HashSet};

use dredger_base::{Error, Result, total};
use dredger_parquet::{ChunkCounts, Output, RowMap};
use dredger_table::{FileReplacement, NewFile, ScanScope, ScannedFile, not_conserved};
use futures::{StreamExt, TryStreamExt, stream};

use super::basis::Pinned;
use super::share::{Read, Receipt, Share, Written};
use super::work::malformed;
use crate::compact::batcher::CommitBatcher;
use crate::compact::plan::{Bin, PlannedFile};
use crate::compact::report::CompactReport;
use crate::compact::rewriting::Rewritten;

/// Work that is ready to be committed.
pub struct Finished {
    /// One share that was rewritten by itself, or all the splitters of a sort.
    pub shares: Vec<(Share, Receipt)>,
    /// The receipts of that sort's sorters.
    pub sorters: Option<Vec<Receipt>>,
}

/// A replacement, as the workers describe it.
struct Claim {
    bin: Bin,
    reads: Vec<Read>,
    outputs: Vec<Written>,
    chunks: ChunkCounts,
}

impl Finished {
    /// `files` are those of each share.
    fn into_claims(self, files: &[Vec<PlannedFile>]) -> Result<Vec<Claim>> {
        let pieces = self
            .shares
            .iter()
            .flat_map(|(_, receipt)| receipt.outputs());
        let pieces: usize = pieces.map(|object| object.pieces.len()).sum();
        let mut claims: Vec<Claim> = Vec::new();
        for ((share, receipt), files) in self.shares.into_iter().zip(files) {
            if receipt.done().len() != receipt.inputs_done() {
                return Err(malformed());
            }
            for result in receipt.results {
                let positions = result.inputs.iter().map(|input| input.position);
                let bins = share.bins_of(files, positions).unwrap_or_default();
                let [bin] = bins.try_into().map_err(|_| malformed())?;
                claims.push(Claim {
                    bin,
                    reads: result.inputs,
                    outputs: result.outputs,
                    chunks: result.chunks,
                });
            }
        }
        let Some(sorters) = self.sorters else {
            return Ok(claims);
        };
        // A sorter that could not finish has said why.
        if sorters.iter().map(|it| it.done().len()).sum::<usize>() != pieces {
            return Ok(Vec::new());
        }
        let unite = |mut whole: Claim, mut part: Claim| {
            whole.bin.files.append(&mut part.bin.files);
            whole.reads.append(&mut part.reads);
            whole
        };
        let mut whole = claims.into_iter().reduce(unite);
        if let Some(whole) = &mut whole {
            whole.outputs.clear();
            for result in sorters.into_iter().flat_map(|receipt| receipt.results) {
                whole.outputs.extend(result.outputs);
                whole.chunks += result.chunks;
            }
        }
        Ok(Vec::from_iter(whole))
    }
}

impl Pinned<'_> {
    /// Makes one commit, and adds it to `report`. If it `may_have_landed`, an earlier committer was offered the same work.
    /// Returns whether the plan still fits the table.
    pub async fn commit(
        &self,
        finished: Vec<Finished>,
        may_have_landed: bool,
        report: &mut CompactReport,
    ) -> Result<bool> {
        let Self {
            task,
            table,
            prepared,
            recipe,
        } = self;
        report.state.read_version = prepared.snapshot().cursor().version;
        report.state.may_be_overwritten = table.must_settle(&prepared.settings);
        let mut bins = Vec::new();
        let mut results = Vec::new();
        for (claim, outputs) in self.inspect(self.claims_of(finished).await?).await? {
            match outputs.and_then(|outputs| self.replacement(&claim, outputs)) {
                Ok(replacement) => results.push(Rewritten {
                    bin: bins.len(),
                    replacement,
                    chunks: claim.chunks,
                    warnings: Vec::new(),
                }),
                Err(error) => report.note_failed(prepared.snapshot(), &claim.bin.partition, &error),
            }
            bins.push(Bin {
                files: Vec::new(),
                ..claim.bin
            });
        }
        if may_have_landed {
            self.count_what_landed(&mut results, report).await?;
        }
        // Those that are too old to offer stay in this count.
        report.files_remaining +=
            total(results.iter().map(|it| it.replacement.inputs.len() as u64));
        let operation = task.operation(recipe.order());
        let mut batcher = CommitBatcher {
            table,
            task,
            bins: &bins,
            to_fold: &[],
            snapshot: &*prepared.workable,
            commit: prepared
                .rewritable()
                .begin_commit(table, &prepared.settings, &operation)?,
            is_gathering: true,
            owns_outputs: false,
            deadline: task.deadline,
            report,
            compacted: &mut BTreeSet::new(),
        };
        batcher.commit_batch(results).await?;
        Ok(!batcher.commit.is_plan_void())
    }

    async fn claims_of(&self, mut finished: Vec<Finished>) -> Result<Vec<Claim>> {
        let shares = finished.iter_mut().flat_map(|it| &mut it.shares);
        let shares: Vec<&mut Share> = shares.map(|(share, _)| share).collect();
        let mut files = self.files_of(shares).await?.into_iter();
        let mut claims = Vec::new();
        for work in finished {
            let own: Vec<_> = files.by_ref().take(work.shares.len()).collect();
            claims.extend(work.into_claims(&own)?);
        }
        Ok(claims)
    }

    /// Gives each claim its outputs as their footers describe them, or else the reason why one is unfit.
    async fn inspect(&self, mut claims: Vec<Claim>) -> Result<Vec<(Claim, Result<Vec<NewFile>>)>> {
        let counts: Vec<usize> = claims.iter().map(|claim| claim.outputs.len()).collect();
        let all: Vec<Written> = claims
            .iter_mut()
            .flat_map(|it| it.outputs.drain(..))
            .collect();
        let inspect = |written: Written| async move {
            let file = self.file(&written.key, written.size);
            match Output::inspect(&file, written.started, &self.recipe.schema).await {
                Ok(contents) => Ok(Ok(NewFile {
                    path: written.path,
                    key: written.key,
                    finished: written.finished,
                    contents,
                })),
                Err(error) if error.is_permanent() => Ok(Err(unfit(error, &written.path))),
                Err(error) => Err(error),
            }
        };
        let at_once = self.table.store().capabilities().concurrency;
        let inspected = stream::iter(all).map(inspect).buffered(at_once);
        let mut inspected = inspected.try_collect::<Vec<_>>().await?.into_iter();
        let with_outputs = |(claim, count)| {
            let own: Vec<Result<NewFile>> = inspected.by_ref().take(count).collect();
            (claim, own.into_iter().collect())
        };
        Ok(claims.into_iter().zip(counts).map(with_outputs).collect())
    }

    fn replacement(&self, claim: &Claim, outputs: Vec<NewFile>) -> Result<FileReplacement> {
        let counts = claim.reads.iter().map(|it| (it.stored_rows, it.live_rows));
        let row_map = RowMap::from_counts(counts, self.recipe.layout.is_some());
        let (read, written) = (
            row_map.live_rows(),
            total(outputs.iter().map(|it| it.contents.rows)),
        );
        if read != written {
            return Err(not_conserved(&format!(
                "workers read {read} rows, and wrote {written}"
            )));
        }
        let inputs: Vec<&PlannedFile> = claim.bin.files.iter().collect();
        let bytes = total(outputs.iter().map(|output| output.contents.size));
        let settings = &self.prepared.settings;
        Ok(FileReplacement {
            tags: self
                .recipe
                .tags(settings, &inputs, bytes, claim.bin.is_for_overlap),
            inputs: claim.bin.data_files(),
            outputs,
            row_map,
            is_ordered: self.recipe.layout_tag.is_some(),
        })
    }

    /// Takes out the results that are in the table already, which would otherwise be reported as conflicts.
    async fn count_what_landed(
        &self,
        results: &mut Vec<Rewritten>,
        report: &mut CompactReport,
    ) -> Result<()> {
        let outputs = results.iter().flat_map(|it| &it.replacement.outputs);
        let mut absent: HashSet<String> = outputs.map(|output| output.path.clone()).collect();
        let mut visit = |scanned| {
            if let ScannedFile::Live(_, file) = scanned {
                absent.remove(file.path());
            }
        };
        let latest = self.table.format.load(self.table, None).await?;
        latest
            .scan_files(self.table, ScanScope::LiveFiles, &mut visit)
            .await?;
        let has_landed = |result: &mut Rewritten| {
            let mut outputs = result.replacement.outputs.iter();
            outputs.any(|output| !absent.contains(&output.path))
        };
        for result in results.extract_if(.., has_landed) {
            report.count(&result);
            report.commits = 1;
        }
        if report.commits > 0 {
            latest.refresh_exports(self.table, None).await?;
        }
        Ok(())
    }
}

fn unfit(error: Error, path: &str) -> Error {
    let remedy = "it was not committed; if another engine's vacuum took it, give that a retention of a day or more";
    error
        .about(format!("a worker's output {path}"))
        .with_remedy(remedy)
}
