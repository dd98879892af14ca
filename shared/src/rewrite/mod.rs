//! Parquet in, Parquet out. Knows nothing of logs or queues.
//!
//! Inputs are fetched ahead as segments (row groups). A window of segments becomes one output row group, a column at
//! a time, each by the fastest path that can take it: copied whole, merged page by page, or decoded through Arrow.

mod bounds;
mod calendar;
mod copy;
mod encode;
mod fetch;
mod input;
mod layout;
mod merge;
mod nullability;
mod ordered;
mod output;
mod pace;
mod rows;
mod shape;
mod stats;
mod stats_check;
#[cfg(test)]
mod tests;
mod unit;
mod verify;
mod window;

use std::sync::Arc;

use serde::Serialize;

pub use self::input::{Input, metadata_bytes};
pub use self::layout::{Layout, MAX_ZORDER_COLUMNS};
use self::nullability::FieldPath;
pub use self::output::Output;
use self::pace::Pace;
pub use self::shape::{Role, Shape};
use self::unit::{Progress, UnitWriter};
use crate::error::{Error, Result};
use crate::host::{Deadline, Host};
use crate::limits::MIB;
use crate::storage::Folder;

/// Readers want large row groups, but hold one at a time in memory.
const ROW_GROUP_ROWS: u64 = 1 << 20;

/// How many column chunks took each path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ChunkCounts {
    pub copied: u64,
    pub merged: u64,
    pub decoded: u64,
}

impl std::ops::AddAssign for ChunkCounts {
    fn add_assign(&mut self, other: Self) {
        self.copied += other.copied;
        self.merged += other.merged;
        self.decoded += other.decoded;
    }
}

/// Outputs that hold exactly the live rows of some whole inputs, and so can be committed on their own.
#[derive(Default)]
pub struct Unit {
    pub inputs: Vec<Arc<Input>>,
    pub outputs: Vec<Output>,
    pub chunks: ChunkCounts,
}

pub enum Event {
    /// This many more bytes of input have been read.
    Progress(u64),
    Finished(Unit),
    /// The input has nothing to be merged with.
    Unchanged,
    /// The input is damaged or refused, and is left as it is.
    Skipped(usize, Error),
    /// The input would not have been finished in time, and is left as it is.
    TooSlow(usize),
}

/// An error, and what to change so that the rest can still be rewritten.
#[derive(Debug)]
pub struct Fault {
    culprit: Culprit,
    error: Error,
}

#[derive(Debug)]
enum Culprit {
    /// Nothing would help.
    Unknown,
    Input(usize),
    SlowInput(usize),
    /// A nested field that the table declares NOT NULL, but that holds a null.
    RequiredField(FieldPath),
}

impl<E: Into<Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self { culprit: Culprit::Unknown, error: error.into() }
    }
}

/// How the memory is shared out. What is left over covers the plan, the allocator's slack and the program itself.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub u64);

impl Memory {
    /// Inputs being merged, and as much again being fetched.
    fn window(self) -> u64 {
        (self.0 / 8).min(96 * MIB)
    }

    /// Decoded rows, or the encoded row group that they become.
    fn decoded(self) -> u64 {
        self.0 / 6
    }

    fn uploads(self) -> u64 {
        (self.0 / 12).min(96 * MIB)
    }
}

pub struct Rewrite {
    /// Where outputs go.
    pub folder: Folder,
    pub host: Arc<dyn Host>,
    pub shape: Arc<Shape>,
    pub layout: Option<Layout>,
    pub target_size: u64,
    pub small_size: u64,
    pub max_inputs: usize,
    pub memory: Memory,
    pub verify: bool,
    /// When the last unit should be finished.
    pub deadline: Deadline,
}

type Emit<'a> = &'a (dyn Fn(Event) + Sync);

impl Rewrite {
    /// Rewrites `inputs` in their order, for as long as there is time. Each unit is announced when it is finished.
    pub async fn run(mut self, mut inputs: Vec<Arc<Input>>, emit: Emit<'_>) -> Result<()> {
        let mut pace = Pace::new(self.deadline, self.layout.is_some());
        let mut progress = Progress::default();
        while !inputs.is_empty() && !(pace.is_time_to_stop() && progress.has_finished_a_unit) {
            let mut writer = UnitWriter::new(&self, progress, emit);
            let alike = encrypted_like_the_first(&inputs);
            let pass = match &self.layout {
                Some(layout) => layout::rewrite_group(layout, &alike, &mut writer, &pace).await,
                None => ordered::rewrite(&alike, &mut writer, &mut pace).await,
            };
            if pass.is_err() {
                // Some of the culprit's rows may be in the unit already, so it starts again.
                writer.abandon().await;
            }
            progress = writer.progress;
            if let Err(fault) = pass {
                self.work_around(fault, &mut progress, emit)?;
            }
            inputs.retain(|input| !progress.done.contains(&input.id));
        }
        Ok(())
    }

    /// Arranges that the next pass does not meet the same fault.
    fn work_around(&mut self, fault: Fault, progress: &mut Progress, emit: Emit<'_>) -> Result<()> {
        match fault.culprit {
            Culprit::Unknown => return Err(fault.error),
            Culprit::Input(input) => {
                progress.done.insert(input);
                progress.suspects_inputs = true;
                emit(Event::Skipped(input, fault.error));
            }
            Culprit::SlowInput(input) => {
                progress.done.insert(input);
                emit(Event::TooSlow(input));
            }
            Culprit::RequiredField(path) => {
                let relaxed = self.shape.allowing_nulls_in(&path)?;
                if relaxed.strict_schema == self.shape.strict_schema {
                    return Err(fault.error);
                }
                self.shape = Arc::new(relaxed);
            }
        }
        Ok(())
    }
}

/// Leaves out the inputs that an earlier pass has shown to be under another key, so that they are not read in vain.
fn encrypted_like_the_first(inputs: &[Arc<Input>]) -> Vec<Arc<Input>> {
    let first = inputs.first().and_then(|input| input.file.encryption());
    let is_alike = |input: &&Arc<Input>| first.zip(input.file.encryption()).is_none_or(|(a, b)| a.has_same_key(b));
    inputs.iter().filter(is_alike).cloned().collect()
}
