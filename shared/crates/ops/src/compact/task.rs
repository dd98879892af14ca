//! What a compaction is asked to do.

use std::sync::Arc;

use dredger_base::{Deadline, Error, Memory, Result, Time, budget};
use dredger_table::{Layers, Pass};

use super::select::Selection;

/// Told the bytes of input dealt with so far, and the bytes of input in all.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// What set off a compaction, which decides the files that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Pass(Pass),
    /// The threshold pass, or the last pass for partitions whose files show that they have gone cold.
    Auto,
}

impl Trigger {
    pub fn from_flags(auto: bool, all: bool) -> Result<Self> {
        match (auto, all) {
            (true, true) => {
                Err(Error::usage("auto and all are both set").with_remedy("choose one"))
            }
            (true, false) => Ok(Self::Auto),
            (false, true) => Ok(Self::Pass(Pass::All)),
            (false, false) => Ok(Self::Pass(Pass::Manual)),
        }
    }

    pub fn is_automatic(self) -> bool {
        !matches!(self, Self::Pass(Pass::Manual | Pass::All))
    }

    /// The pass for a partition that is cold or not. That for a cold one takes every file that the other does.
    pub fn pass(self, is_cold: bool) -> Pass {
        match self {
            Self::Pass(pass) => pass,
            Self::Auto if is_cold => Pass::Cold,
            Self::Auto => Pass::Threshold,
        }
    }
}

/// One compaction of one table.
pub struct Compaction {
    pub trigger: Trigger,
    pub selection: Selection,
    pub layers: Layers,
    pub dry_run: bool,
    pub deadline: Deadline,
    /// `None` unless the user or the function's size has set it.
    pub memory: Option<Memory>,
    /// When the job began, in its first hop.
    pub started: Time,
    pub progress: Option<Progress>,
    /// Whether to write a checkpoint if the writers have long left the table without one.
    pub may_checkpoint: bool,
    /// Whether nobody chose this very table, so that it must consent as it does to automatic work.
    pub needs_consent: bool,
}

impl Compaction {
    pub fn working_memory(&self) -> Memory {
        self.memory.unwrap_or(Memory(budget::DEFAULT_MEMORY))
    }

    /// The size of the function that a dry run prices.
    pub fn priced_memory(&self) -> Memory {
        self.memory.unwrap_or(Memory(budget::FUNCTION_MEMORY))
    }
}
