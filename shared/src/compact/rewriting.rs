//! Rewrites a plan's bins, several at once when they are small, and turns the results into swaps.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::sync::mpsc::UnboundedSender;

use super::bins::{Bin, PlannedFile};
use super::classify::{CLUSTERING_PROVIDER, Classifier, LAYOUT_TAG, MERGED_TAG};
use crate::columnar::RemoteFile;
use crate::error::{Error, Result};
use crate::host::{Deadline, Time};
use crate::limits::MIB;
use crate::log::actions::{Add, StringMap};
use crate::log::{Prepared, Swap, Table, is_relative, statistics_json};
use crate::rewrite::{ChunkCounts, Event, Input, Layout, Memory, Rewrite, Shape, Unit, metadata_bytes};
use crate::storage::Folder;

const MAX_BINS_AT_ONCE: usize = 8;

/// A unit, ready for the log.
pub struct Rewritten {
    pub bin: usize,
    pub swap: Swap,
    pub keys: Vec<String>,
    pub oldest_output: Option<Time>,
    pub rows: u64,
    pub chunks: ChunkCounts,
    pub warnings: Vec<String>,
}

pub enum News {
    Read(u64),
    Rewritten(Rewritten),
    Unchanged { bin: usize },
    Skipped { bin: usize, path: String, error: Error },
    TooSlow { path: String },
    BinFailed { bin: usize, error: Error },
}

pub struct Rewriter<'a> {
    pub table: &'a Table,
    pub prepared: &'a Prepared,
    pub classifier: &'a Classifier,
    pub shape: Arc<Shape>,
    pub layout: Option<Layout>,
    pub memory: u64,
    pub deadline: Deadline,
    pub news: UnboundedSender<News>,
}

impl Rewriter<'_> {
    /// Stops early if nobody is listening any more.
    pub async fn rewrite_all(self, bins: &[Bin]) {
        let total_mib = (self.memory / MIB).clamp(1, u32::MAX.into());
        let (memory, this) = (&Semaphore::new(total_mib as usize), &self);
        let work = stream::iter(0..bins.len()).for_each_concurrent(MAX_BINS_AT_ONCE, |index| async move {
            let fair_share = total_mib / bins.len().min(MAX_BINS_AT_ONCE) as u64;
            let share_mib = this.likely_mib(&bins[index]).clamp(fair_share, total_mib);
            let _permit = memory.acquire_many(share_mib as u32).await;
            let has_time = index == 0 || !this.deadline.has_passed();
            if has_time && let Err(error) = this.rewrite(index, &bins[index], Memory(share_mib * MIB)).await {
                this.tell(News::BinFailed { bin: index, error });
            }
        });
        tokio::select! {
            biased;
            () = self.news.closed() => {}
            () = work => {}
        }
    }

    fn likely_mib(&self, bin: &Bin) -> u64 {
        let (least, expansion) = if self.layout.is_some() { (128, 64) } else { (32, 16) };
        let footers = metadata_bytes(self.shape.leaf_count()) * bin.files.len() as u64;
        least + self.shape.leaf_count() as u64 / 4 + bin.bytes().saturating_add(footers).saturating_mul(expansion) / MIB
    }

    fn tell(&self, news: News) {
        // A closed channel ends `rewrite_all`.
        let _ = self.news.send(news);
    }

    async fn rewrite(&self, index: usize, bin: &Bin, memory: Memory) -> Result<()> {
        let partition_values: Arc<[Option<String>]> = bin.partition.clone().into();
        let prepare = |id: usize| self.input(id, &bin.files[id], partition_values.clone());
        let mut prepared =
            stream::iter(0..bin.files.len()).map(prepare).buffered(self.table.store().concurrency()).boxed();
        let mut inputs = Vec::new();
        for file in &bin.files {
            match prepared.next().await.transpose() {
                Ok(input) => inputs.extend(input.map(Arc::new)),
                Err(error) if error.is_permanent() => {
                    self.tell(News::Skipped { bin: index, path: file.add.path.clone(), error })
                }
                Err(error) => return Err(error),
            }
        }
        let (log_folder, folder) = self.output_folder(bin);
        let settings = &self.prepared.settings;
        let rewrite = Rewrite {
            folder: folder.clone(),
            host: self.table.host.clone(),
            shape: self.shape.clone(),
            layout: self.layout.clone(),
            target_size: settings.target_size,
            small_size: settings.small_size,
            max_inputs: settings.max_files,
            memory,
            verify: settings.verify,
            deadline: self.deadline,
        };
        let relay = |event| {
            self.tell(match event {
                Event::Progress(bytes) => News::Read(bytes),
                Event::Unchanged => News::Unchanged { bin: index },
                Event::Skipped(id, error) => News::Skipped { bin: index, path: bin.files[id].add.path.clone(), error },
                Event::TooSlow(id) => News::TooSlow { path: bin.files[id].add.path.clone() },
                Event::Finished(unit) => match self.swap(index, bin, unit, &log_folder, &folder) {
                    Ok(rewritten) => News::Rewritten(rewritten),
                    Err(error) => News::BinFailed { bin: index, error },
                },
            });
        };
        rewrite.run(inputs, &relay).await
    }

    async fn input(&self, id: usize, file: &PlannedFile, partition_values: Arc<[Option<String>]>) -> Result<Input> {
        let add = &file.add;
        let remote = RemoteFile::new(self.table.root.store.clone(), self.table.key_to_read(&add.path)?, add.size);
        let deleted_rows = match &add.deletion_vector {
            Some(vector) => Some(vector.load(self.table).await?),
            None => None,
        };
        Ok(Input {
            deleted_rows,
            partition_values,
            base_row_id: add.base_row_id,
            default_row_commit_version: add.default_row_commit_version,
            rewrite_alone: file.rewrite_alone,
            ..Input::new(id, remote)
        })
    }

    /// Outputs go beside their inputs, however the writer escaped the folder's name. Returns it as the log spells
    /// it, and as the store does.
    fn output_folder(&self, bin: &Bin) -> (String, Folder) {
        let beside = |file: &PlannedFile| {
            let path = Some(&file.add.path).filter(|path| is_relative(path) && !path.contains("//"))?;
            let log_folder = &path[..path.rfind('/')? + 1];
            let prefix = self.table.key_to_read(log_folder).ok().filter(|prefix| prefix.ends_with('/'))?;
            Some((log_folder.to_owned(), Folder { store: self.table.root.store.clone(), prefix }))
        };
        bin.files.iter().find_map(beside).unwrap_or_else(|| (String::new(), self.table.root.clone()))
    }

    fn swap(&self, index: usize, bin: &Bin, unit: Unit, log_folder: &str, folder: &Folder) -> Result<Rewritten> {
        let layout = self.classifier.layout_tag.clone().map(|tag| (LAYOUT_TAG.to_owned(), Some(tag)));
        let is_clustered = layout.is_some() && self.classifier.has_clustering_feature;
        let iceberg = self.prepared.features.iceberg_compat_version;
        let iceberg = iceberg.map(|version| ("ICEBERG_COMPAT_VERSION".to_owned(), Some(version.to_string())));
        let is_at_limit = unit.inputs.len() >= self.prepared.settings.max_files;
        let merged = is_at_limit.then(|| (MERGED_TAG.to_owned(), Some(format!("1:{}", unit.inputs.len()))));
        let tags: StringMap = layout.into_iter().chain(iceberg).chain(merged).collect();
        let marks_tight_bounds = self.prepared.features.has("deletionVectors");
        let wrong_size = |input: &Arc<Input>| {
            let Add { path, size, .. } = &bin.files[input.id].add;
            let real_size = input.file.size;
            (real_size != *size)
                .then(|| format!("{path} was merged at its real size of {real_size} bytes, where the log said {size}"))
        };
        let adds = unit.outputs.iter().map(|output| {
            Ok(Add {
                path: format!("{log_folder}{}", output.name),
                partition_values: bin.files[0].add.partition_values.clone(),
                size: output.size,
                modification_time: self.table.host.now().timestamp_millis(),
                stats: Some(statistics_json(output.rows, &output.statistics, marks_tight_bounds)?),
                tags: (!tags.is_empty()).then(|| tags.clone()),
                clustering_provider: is_clustered.then(|| CLUSTERING_PROVIDER.into()),
                ..Add::default()
            })
        });
        Ok(Rewritten {
            bin: index,
            swap: Swap {
                removes: unit.inputs.iter().map(|input| bin.files[input.id].add.clone()).collect(),
                adds: adds.collect::<Result<_>>()?,
            },
            keys: unit.outputs.iter().map(|output| folder.key(&output.name)).collect(),
            oldest_output: unit.outputs.first().map(|output| output.started),
            rows: unit.outputs.iter().map(|output| output.rows).sum(),
            chunks: unit.chunks,
            warnings: unit.inputs.iter().filter_map(wrong_size).collect(),
        })
    }
}
