//! What the committer and the workers store for each other. None of it holds a value from a table's rows.

use std::collections::HashSet;
use std::ops::Range;

use dredger_base::{Failure, Result, Time, Warning};
use dredger_parquet::{ChunkCounts, Split, is_scratch_key};
use dredger_store::Versioned;
use dredger_table::{Partition, Tile};
use serde::{Deserialize, Serialize};

use crate::compact::plan::{Bin, PlannedFile};

/// Which shares a plan has, by their numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub workers: usize,
    /// How many of them run at once.
    pub lanes: usize,
    /// Those whose results can be committed as they are.
    pub merges: Range<usize>,
    pub sorts: Vec<Sort>,
    /// Whether no planned file was left for a later round.
    pub is_whole: bool,
}

/// The shares of one sort.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub samplers: Range<usize>,
    pub splitters: Range<usize>,
    /// Empty until the splitters have finished.
    pub sorters: Range<usize>,
}

/// What a worker does with its share.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// Rewrites each bin, as one process would.
    Rewrite,
    /// Takes one of so many parts of a sort's sample.
    Sample { parts: usize },
    Split {
        samplers: Range<usize>,
        split: Split,
    },
    /// Its one file only says where the outputs go.
    SortRange {
        samplers: Range<usize>,
        pieces: Vec<(String, Piece)>,
    },
}

impl Work {
    /// The shares whose samples it needs.
    pub fn samplers(&self) -> Range<usize> {
        match self {
            Self::Rewrite | Self::Sample { .. } => 0..0,
            Self::Split { samplers, .. } | Self::SortRange { samplers, .. } => samplers.clone(),
        }
    }
}

/// One worker's part of a plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    pub work: Work,
    pub(super) bins: Vec<SharedBin>,
    pub(super) files: Vec<SharedFile>,
}

impl Versioned for Share {
    const VERSION: u32 = 1;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedBin {
    pub partition: Partition,
    pub is_for_overlap: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedFile {
    pub pin: String,
    /// A position among the share's bins.
    pub bin: usize,
    pub rewrite_alone: bool,
    pub tile: Option<Tile>,
}

impl Share {
    pub(super) fn new(work: Work, bins: &[Bin]) -> Result<Self> {
        let mut files = Vec::new();
        for (position, bin) in bins.iter().enumerate() {
            for PlannedFile {
                file,
                rewrite_alone,
                tile,
            } in &bin.files
            {
                files.push(SharedFile {
                    pin: file.pin()?,
                    bin: position,
                    rewrite_alone: *rewrite_alone,
                    tile: tile.clone(),
                });
            }
        }
        let shared = |bin: &Bin| SharedBin {
            partition: bin.partition.clone(),
            is_for_overlap: bin.is_for_overlap,
        };
        let bins = bins.iter().map(shared).collect();
        Ok(Self { work, bins, files })
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }
}

/// Some rows of one range, in an object of pieces.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub range: usize,
    pub start: u64,
    pub size: u64,
    pub checksum: u64,
}

/// An object that a worker wrote.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    /// As the table's metadata would spell it.
    pub path: String,
    pub key: String,
    pub size: u64,
    pub started: Time,
    pub finished: Time,
    /// Empty unless it holds pieces.
    pub pieces: Vec<Piece>,
}

/// A file or a piece that a worker read whole.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Read {
    /// Among the share's files, or its pieces.
    pub position: usize,
    pub stored_rows: u64,
    pub live_rows: u64,
}

/// Objects that hold exactly the live rows of some inputs.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerResult {
    pub inputs: Vec<Read>,
    pub outputs: Vec<Written>,
    pub chunks: ChunkCounts,
}

/// What has been made of a share so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub(super) results: Vec<WorkerResult>,
    /// The key and the size of a sample.
    pub(super) sample: Option<(String, u64)>,
    pub warnings: Vec<Warning>,
    pub failures: Vec<Failure>,
    /// The inputs that there was no time for.
    pub unreached: u64,
    pub invocations: usize,
    pub seconds: f64,
    /// When its last invocation ended.
    pub ended: Time,
}

impl Versioned for Receipt {
    const VERSION: u32 = 1;
}

impl Receipt {
    /// The positions of the inputs that its results hold.
    pub(super) fn done(&self) -> HashSet<usize> {
        let inputs = self.results.iter().flat_map(|result| &result.inputs);
        inputs.map(|input| input.position).collect()
    }

    pub(super) fn outputs(&self) -> impl Iterator<Item = &Written> {
        self.results.iter().flat_map(|result| &result.outputs)
    }

    /// How many files or pieces its results hold.
    pub fn inputs_done(&self) -> usize {
        self.results.iter().map(|result| result.inputs.len()).sum()
    }

    /// The size of each object that was written.
    pub fn written_sizes(&self) -> impl Iterator<Item = u64> {
        self.outputs().map(|output| output.size)
    }

    /// The keys of what was written only for other workers, and so can never be in the table.
    pub fn scratch_keys(&self) -> impl Iterator<Item = &String> {
        let of_pieces = self.outputs().filter(|output| !output.pieces.is_empty());
        let of_sample = self.sample.iter().map(|(key, _)| key);
        let keys = of_pieces.map(|output| &output.key).chain(of_sample);
        // They are about to be deleted, so a damaged receipt must not pass off an output as one.
        keys.filter(|key| is_scratch_key(key))
    }
}
