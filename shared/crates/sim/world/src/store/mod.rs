//! The world's objects and lock table, as a store.

mod lock;
mod memory;
mod unruly;

pub use self::lock::URL;
pub use self::memory::MemoryStore;
