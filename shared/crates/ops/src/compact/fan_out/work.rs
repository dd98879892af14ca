//! A worker's side: from a share to files in the store. It commits nothing.

use std::collections::HashMap;
use std::sync::Arc;

use dredger_base::{Deadline, Error, ErrorKind, Result, Warns, budget};
use dredger_parquet::{Event, Input, KeySample, Output, RemoteFile, RowMap, SharedSort, Split};
use dredger_table::{NewFile, OutputFolder};
use tokio::sync::mpsc::unbounded_channel;

use super::basis::Pinned;
use super::share::{Piece, Read, Receipt, Share, Work, WorkerResult, Written};
use crate::compact::freed_memory;
use crate::compact::plan::{Bin, PlannedFile};
use crate::compact::recipe::Recipe;
use crate::compact::report::CompactReport;
use crate::compact::rewriting::{RewriteEvent, Rewriter};

pub(super) fn malformed() -> Error {
    Error::damaged("the records of its workers do not fit together")
        .with_remedy("run the job again")
}

/// One invocation's work on a share.
struct Shift<'a> {
    pinned: &'a Pinned<'a>,
    receipt: &'a mut Receipt,
    /// For its warnings and failures.
    report: CompactReport,
    /// When work that is still under way is abandoned.
    deadline: Deadline,
    /// What went wrong for a reason that may pass.
    setback: Option<Error>,
}

impl Pinned<'_> {
    /// Adds to `receipt` what there is time for, of the inputs that it lacks. `samples` are the receipts of the work's
    /// samplers. After an error, the receipt still holds whatever was finished.
    pub async fn work_on(
        &self,
        mut share: Share,
        samples: &[Receipt],
        receipt: &mut Receipt,
    ) -> Result<()> {
        let _watch = freed_memory::watch(&*self.table.host, self.task.working_memory());
        let files = self.files_of(vec![&mut share]).await?.concat();
        let done = receipt.done();
        let mut shift = Shift {
            pinned: self,
            receipt,
            report: self.task.new_report(self.table),
            deadline: self.task.deadline.leaving(budget::FOR_THE_REPORT),
            setback: None,
        };
        let left = (0..files.len()).filter(|position| !done.contains(position));
        let bins = |positions| share.bins_of(&files, positions).ok_or_else(malformed);
        match &share.work {
            Work::Rewrite => {
                shift
                    .rewrite(self.recipe.clone(), &bins(left)?, &files)
                    .await
            }
            Work::Sample { parts } => shift.sample(&bins(left)?, *parts).await?,
            Work::Split { split, .. } => {
                let recipe = self.sharing(samples, Some(*split)).await?;
                let mut bins = bins(left)?;
                // A piece is worth writing whatever it gains.
                let inputs = bins.iter_mut().flat_map(|bin| &mut bin.files);
                inputs.for_each(|input| input.rewrite_alone = true);
                shift.rewrite(recipe, &bins, &files).await;
            }
            Work::SortRange { pieces, .. } => {
                let like = share.bins_of(&files, 0..1).and_then(|mut it| it.pop());
                let recipe = self.sharing(samples, None).await?;
                shift
                    .sort_range(recipe, &like.ok_or_else(malformed)?, pieces)
                    .await?;
            }
        }
        shift.end()
    }

    async fn sharing(&self, samples: &[Receipt], split: Option<Split>) -> Result<Recipe> {
        let stored = samples.iter().filter_map(|receipt| receipt.sample.as_ref());
        let files: Vec<RemoteFile> = stored.map(|(key, size)| self.file(key, *size)).collect();
        let columns = self.recipe.order().ok_or_else(malformed)?.columns.len();
        let loading = KeySample::load(&files, columns).await;
        let sample = Arc::new(loading.map_err(|error| error.about("the sample of its sort"))?);
        let mut recipe = self.recipe.clone();
        if let Some(layout) = &mut recipe.layout {
            layout.shared = Some(SharedSort { sample, split });
        }
        Ok(recipe)
    }

    pub(super) fn file(&self, key: &str, size: u64) -> RemoteFile {
        RemoteFile::new(self.table.root.store.clone(), key.into(), size)
    }

    fn destination(&self, bin: &Bin) -> OutputFolder {
        self.prepared
            .rewritable()
            .output_folder(self.table, &bin.data_files())
    }
}

impl Shift<'_> {
    fn last_result_at(&self) -> Deadline {
        self.deadline.leaving(budget::FOR_OVERRUNNING)
    }

    /// `files` are all of the share's.
    async fn rewrite(&mut self, recipe: Recipe, bins: &[Bin], files: &[PlannedFile]) {
        let Pinned {
            task,
            table,
            prepared,
            ..
        } = self.pinned;
        let (events, mut inbox) = unbounded_channel();
        let rewriter = Rewriter {
            table,
            prepared,
            recipe,
            memory: task.working_memory(),
            deadline: self.last_result_at(),
            events,
        };
        let rewriting = async {
            rewriter.rewrite_all(bins).await;
            Ok(())
        };
        // What is abandoned shows as files that were not reached.
        let _ = self.deadline.bound(rewriting).await;

        let positions: HashMap<&str, usize> =
            files.iter().map(|it| it.file.path()).zip(0..).collect();
        let mut unreached: Vec<usize> = bins.iter().map(|bin| bin.files.len()).collect();
        while let Some(event) = inbox.recv().await {
            match event {
                RewriteEvent::Advanced(_) => {}
                RewriteEvent::Rewritten(result) => {
                    let replacement = result.replacement;
                    unreached[result.bin] -= replacement.inputs.len();
                    let inputs = replacement.inputs.iter().map(|it| positions[it.path()]);
                    self.report.warn_of_all(result.warnings);
                    self.receipt.results.push(WorkerResult {
                        inputs: reads(inputs, &replacement.row_map),
                        outputs: objects_of(replacement.outputs),
                        chunks: result.chunks,
                    });
                }
                RewriteEvent::Warning(code, message) => self.report.warn(code, message),
                RewriteEvent::Unchanged { bin } => unreached[bin] -= 1,
                RewriteEvent::Skipped { bin, path, error } => {
                    self.report.note_skipped(path, error);
                    unreached[bin] -= 1;
                }
                RewriteEvent::TooSlow { path } => self.report.note_too_slow(&path),
                RewriteEvent::BinFailed { bin, error } if error.is_permanent() => {
                    self.report
                        .note_failed(prepared.snapshot(), &bins[bin].partition, &error);
                    unreached[bin] = 0;
                }
                RewriteEvent::BinFailed { error, .. } => self.setback = Some(error),
            }
        }
        self.receipt.unreached = unreached.into_iter().sum::<usize>() as u64;
    }

    async fn sample(&mut self, bins: &[Bin], parts: usize) -> Result<()> {
        let Pinned {
            task,
            table,
            prepared,
            recipe,
        } = self.pinned;
        let (bin, order) = bins.first().zip(recipe.order()).ok_or_else(malformed)?;
        let mut inputs = Vec::new();
        for (id, planned) in bin.files.iter().enumerate() {
            // The worker that reads its rows will say why a file may not be read.
            if let Ok(mut input) = planned.file.to_input(table, id) {
                input.partition_values = bin.partition.clone().into();
                inputs.push(Arc::new(input));
            }
        }
        let folder = self.pinned.destination(bin).folder;
        let memory = task.working_memory();
        let rewrite = recipe.rewrite(
            table,
            prepared,
            folder.clone(),
            memory,
            self.last_result_at(),
        );
        let (name, size) = rewrite.store_sample(inputs, order, parts).await?;
        self.receipt.sample = Some((folder.key(&name), size));
        Ok(())
    }

    /// `like` has one of the files that the pieces came from.
    async fn sort_range(
        &mut self,
        recipe: Recipe,
        like: &Bin,
        pieces: &[(String, Piece)],
    ) -> Result<()> {
        let Pinned {
            task,
            table,
            prepared,
            ..
        } = self.pinned;
        let done = self.receipt.done();
        let partition_values: Arc<[Option<String>]> = like.partition.clone().into();
        let mut inputs = Vec::new();
        for (id, (key, piece)) in pieces
            .iter()
            .enumerate()
            .filter(|(id, _)| !done.contains(id))
        {
            let file = self
                .pinned
                .file(key, piece.size)
                .starting_at(piece.start, piece.checksum);
            inputs.push(Arc::new(Input {
                partition_values: partition_values.clone(),
                rewrite_alone: true,
                ..Input::new(id, file)
            }));
        }
        let destination = self.pinned.destination(like);
        let (folder, memory) = (destination.folder.clone(), task.working_memory());
        let mut rewrite = recipe.rewrite(table, prepared, folder, memory, self.last_result_at());
        rewrite.max_inputs = usize::MAX;
        let (events, mut inbox) = unbounded_channel();
        let relay = move |event| drop(events.send(event));
        let mut outcome = self.deadline.bound(rewrite.run(inputs, &relay)).await;
        while let Ok(event) = inbox.try_recv() {
            match event {
                Event::Finished(result) => {
                    let new_file = |output: Output| destination.new_file(output, table.host.now());
                    self.receipt.results.push(WorkerResult {
                        inputs: reads(result.inputs.iter().map(|it| it.id), &result.row_map),
                        outputs: objects_of(result.outputs.into_iter().map(new_file).collect()),
                        chunks: result.chunks,
                    });
                }
                Event::Skipped(id, error) => outcome = Err(error.about(&pieces[id].0)),
                Event::Advanced(_) | Event::Unchanged | Event::TooSlow(_) => {}
            }
        }
        self.receipt.unreached = (pieces.len() - self.receipt.inputs_done()) as u64;
        outcome.or_else(|error| match error.kind() {
            ErrorKind::OutOfTime => Ok(()),
            _ => Err(error),
        })
    }

    fn end(mut self) -> Result<()> {
        // An earlier invocation may have met the same files.
        for warning in self.report.take_warnings() {
            if !self.receipt.warnings.contains(&warning) {
                self.receipt.warnings.push(warning);
            }
        }
        self.receipt.failures = self.report.failures;
        self.setback.map_or(Ok(()), Err)
    }
}

fn reads(positions: impl Iterator<Item = usize>, row_map: &RowMap) -> Vec<Read> {
    let read = |(position, (stored_rows, live_rows))| Read {
        position,
        stored_rows,
        live_rows,
    };
    positions.zip(row_map.counts()).map(read).collect()
}

/// Pieces that share an object become one.
fn objects_of(files: Vec<NewFile>) -> Vec<Written> {
    let mut objects: Vec<Written> = Vec::new();
    for NewFile {
        path,
        key,
        finished,
        contents,
    } in files
    {
        let Output { size, started, .. } = contents;
        let piece = contents.piece.map(|it| Piece {
            range: it.range,
            start: it.start,
            size,
            checksum: it.checksum,
        });
        match objects.last_mut().filter(|last| last.key == key) {
            Some(object) => {
                object.size += size;
                object.pieces.extend(piece);
            }
            None => objects.push(Written {
                path,
                key,
                size,
                started,
                finished,
                pieces: Vec::from_iter(piece),
            }),
        }
    }
    objects
}
