//! The memory that the columns of one output row group share while they are built.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// A row group can turn out far larger than its inputs. Once this is spent, all work on the row
/// group stops, and it is built again from fewer inputs.
pub struct Allowance {
    bytes: u64,
    held: AtomicU64,
    is_spent: AtomicBool,
}

impl Allowance {
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            held: AtomicU64::new(0),
            is_spent: AtomicBool::new(false),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.is_spent.load(Ordering::Relaxed)
    }

    pub fn spend_all(&self) {
        self.is_spent.store(true, Ordering::Relaxed);
    }

    /// Begins to count what one piece of work holds.
    pub fn claim(&self) -> Claim<'_> {
        Claim {
            allowance: self,
            bytes: 0,
        }
    }
}

/// The bytes that one piece of work holds. They stay counted, because its chunks outlive it.
pub struct Claim<'a> {
    pub allowance: &'a Allowance,
    bytes: u64,
}

impl Claim<'_> {
    pub fn set(&mut self, bytes: u64) {
        // A decrease wraps around, and wraps back when it is added.
        let change = bytes.wrapping_sub(self.bytes);
        let held_before = self.allowance.held.fetch_add(change, Ordering::Relaxed);
        self.bytes = bytes;
        if held_before.wrapping_add(change) > self.allowance.bytes {
            self.allowance.spend_all();
        }
    }
}
