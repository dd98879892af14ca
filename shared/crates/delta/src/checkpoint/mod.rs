//! Writes checkpoints. `log/checkpoint.rs` reads them.

mod form;
mod hint;
mod schedule;
mod write;

pub use self::hint::repair_hint;
pub use self::schedule::{
    checkpoint_latest, checkpoint_long_tail, keep_checkpointed, protected_below,
};
