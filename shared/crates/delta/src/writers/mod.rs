//! Keeps Dredger's commits and other writers' from overwriting each other.

pub mod lock;
mod proof;
mod settling;

pub use self::lock::{Lock, check_writers, expired_temp_files, refuse_undeclared_lock};
