//! Checkpoints: classic, multi-part and V2.

mod form;
mod hint;
mod read;
mod schedule;
mod write;

#[cfg(test)]
pub use self::schedule::checkpoint_latest;

pub use self::hint::{read_hint, repair_hint};
pub use self::read::{Detail, SIDECAR_FOLDER, read_checkpoint, read_part};
pub use self::schedule::{checkpoint_long_tail, keep_checkpointed, protected_below};
