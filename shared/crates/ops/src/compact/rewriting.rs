//! Rewrites a plan's bins, several at once when they are small, and turns the results into replacements.

use std::sync::Arc;

use dredger_base::{Deadline, Error, MIB, Memory, Result, Warning, WarningCode, budget};
use dredger_parquet::{ChunkCounts, Event, Input, RewriteResult, metadata_bytes};
use dredger_table::{DataFile, FileReplacement, OutputFolder, Prepared, Table};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;

use super::plan::{Bin, PlannedFile};
use super::recipe::Recipe;

const MAX_BINS_AT_ONCE: usize = 8;

/// Some files of a bin, rewritten and ready to commit.
pub struct Rewritten {
    /// The bin's position in the plan.
    pub bin: usize,
    pub replacement: FileReplacement,
    pub chunks: ChunkCounts,
    pub warnings: Vec<Warning>,
}

/// What the rewriting tells the committing. `bin` is a position in the plan.
pub enum RewriteEvent {
    /// This many more bytes of input have been dealt with.
    Advanced(u64),
    Rewritten(Rewritten),
    Warning(WarningCode, &'static str),
    /// A file has nothing to be merged with.
    Unchanged {
        bin: usize,
    },
    /// A file is damaged or refused.
    Skipped {
        bin: usize,
        path: String,
        error: Error,
    },
    TooSlow {
        path: String,
    },
    BinFailed {
        bin: usize,
        error: Error,
    },
}

/// Rewrites the bins of one plan.
pub struct Rewriter<'a> {
    pub table: &'a Table,
    pub prepared: &'a Prepared,
    pub recipe: Recipe,
    pub memory: Memory,
    pub deadline: Deadline,
    pub events: UnboundedSender<RewriteEvent>,
}

impl Rewriter<'_> {
    /// Stops early if nobody is listening any more.
    pub async fn rewrite_all(self, bins: &[Bin]) {
        let total_mib = (self.memory.0 / MIB).clamp(1, u32::MAX.into());
        let fair_mib = total_mib / bins.len().clamp(1, MAX_BINS_AT_ONCE) as u64;
        let free_mib = &Semaphore::new(total_mib as usize);
        let this = &self;
        let rewrite_in_turn = |position: usize| async move {
            let bin = &bins[position];
            let mib = this.likely_mib(bin).clamp(fair_mib, total_mib);
            let _reserved = free_mib.acquire_many(mib as u32).await;
            if position > 0 && this.deadline.has_passed() {
                return;
            }
            if let Err(error) = this.rewrite(position, bin, Memory(mib * MIB)).await {
                this.tell(RewriteEvent::BinFailed {
                    bin: position,
                    error,
                });
            }
        };
        let work =
            stream::iter(0..bins.len()).for_each_concurrent(MAX_BINS_AT_ONCE, rewrite_in_turn);
        tokio::select! {
            biased;
            () = self.events.closed() => {}
            () = work => {}
        }
    }

    fn likely_mib(&self, bin: &Bin) -> u64 {
        let leaves = self.recipe.schema.leaf_count();
        let footer_bytes = metadata_bytes(leaves) * bin.files.len() as u64;
        let input_bytes = bin.bytes().saturating_add(footer_bytes);
        let need = if self.recipe.layout.is_some() {
            budget::TO_SORT
        } else {
            budget::TO_MERGE
        };
        need.mib(input_bytes, leaves)
    }

    fn tell(&self, event: RewriteEvent) {
        // A closed channel ends `rewrite_all`.
        let _ = self.events.send(event);
    }

    async fn rewrite(&self, position: usize, bin: &Bin, memory: Memory) -> Result<()> {
        let inputs = self.inputs_of(position, bin)?;
        let files = bin.data_files();
        let destination = self.prepared.rewritable().output_folder(self.table, &files);
        let folder = destination.folder.clone();
        let rewrite = self
            .recipe
            .rewrite(self.table, self.prepared, folder, memory, self.deadline);
        let relay = |event| {
            self.tell(match event {
                Event::Advanced(bytes) => RewriteEvent::Advanced(bytes),
                Event::Unchanged => RewriteEvent::Unchanged { bin: position },
                Event::Skipped(id, error) => RewriteEvent::Skipped {
                    bin: position,
                    path: files[id].path().into(),
                    error,
                },
                Event::TooSlow(id) => RewriteEvent::TooSlow {
                    path: files[id].path().into(),
                },
                Event::Finished(result) => RewriteEvent::Rewritten(Rewritten {
                    bin: position,
                    chunks: result.chunks,
                    warnings: size_warnings(&result, &files),
                    replacement: self.replacement(result, bin, &destination),
                }),
            });
        };
        rewrite.run(inputs.clone(), &relay).await?;
        let mut protections = inputs.iter().filter_map(|input| input.file.protection());
        if protections
            .next()
            .is_some_and(|first| protections.any(|other| !other.is_alike(first)))
        {
            let warning = "files that differ in their permissions, tags or encryption keys are not merged with each other";
            self.tell(RewriteEvent::Warning(WarningCode::MixedProtection, warning));
        }
        Ok(())
    }

    /// An input's id is its position in the bin. A file that may not be read is reported and left out.
    fn inputs_of(&self, position: usize, bin: &Bin) -> Result<Vec<Arc<Input>>> {
        let partition_values: Arc<[Option<String>]> = bin.partition.clone().into();
        let mut inputs = Vec::new();
        for (id, planned) in bin.files.iter().enumerate() {
            match planned.file.to_input(self.table, id) {
                Ok(mut input) => {
                    input.partition_values = partition_values.clone();
                    input.rewrite_alone = planned.rewrite_alone;
                    inputs.push(Arc::new(input));
                }
                Err(error) if error.is_permanent() => self.tell(RewriteEvent::Skipped {
                    bin: position,
                    path: planned.file.path().into(),
                    error,
                }),
                Err(error) => return Err(error),
            }
        }
        Ok(inputs)
    }

    fn replacement(
        &self,
        result: RewriteResult,
        bin: &Bin,
        destination: &OutputFolder,
    ) -> FileReplacement {
        let inputs = result.inputs.iter();
        let inputs: Vec<&PlannedFile> = inputs.map(|input| &bin.files[input.id]).collect();
        let bytes = result.outputs.iter().map(|output| output.size).sum();
        let settings = &self.prepared.settings;
        let tags = self
            .recipe
            .tags(settings, &inputs, bytes, bin.is_for_overlap);
        let new_file = |output| destination.new_file(output, self.table.host.now());
        FileReplacement {
            inputs: inputs.iter().map(|input| input.file.clone()).collect(),
            outputs: result.outputs.into_iter().map(new_file).collect(),
            row_map: result.row_map,
            tags,
            is_ordered: self.recipe.layout_tag.is_some(),
        }
    }
}

fn size_warnings(result: &RewriteResult, files: &[Arc<dyn DataFile>]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for input in &result.inputs {
        let file = &files[input.id];
        if input.file.size != file.size() {
            let (path, real, logged) = (file.path(), input.file.size, file.size());
            let message = format!(
                "{path} was merged at its real size of {real} bytes, where the log said {logged}"
            );
            warnings.push(Warning::new(WarningCode::WrongFileSize, message));
        }
    }
    warnings
}
