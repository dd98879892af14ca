//! Keeps memory that has been freed from taking a compaction over its limit.
//!
//! The allocator holds freed memory for a second, since fresh memory is slow to touch. That is good while there is room.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use dredger_base::{Host, KIB, Memory, Task};

/// The process can grow by only a few MiB in this time.
const CHECK_INTERVAL: Duration = Duration::from_millis(4);

/// The least that the process has held before a compaction. That is not ours, such as the data of a Python program. Later
/// it holds more, since threads keep some of what an earlier compaction freed.
static LEAST_BYTES: AtomicU64 = AtomicU64::new(u64::MAX);

/// `None` on a system that does not say.
fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * KIB)
}

#[expect(
    unsafe_code,
    reason = "the crate `mimalloc` has no safe way to ask for this"
)]
fn return_to_the_system() {
    // SAFETY: it takes no pointer, frees nothing that is in use, and may be called on any thread at any time.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// Until it is dropped, freed memory goes back to the system whenever the process has grown by much of `memory`.
pub fn watch(host: &dyn Host, memory: Memory) -> Option<Task<()>> {
    if !host.allows_other_threads() {
        return None;
    }
    return_to_the_system();
    let resident = resident_bytes()?;
    let of_others = LEAST_BYTES
        .fetch_min(resident, Ordering::Relaxed)
        .min(resident);
    let most_bytes = of_others.saturating_add(memory.unwatched());
    Some(Task::spawn(async move {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if resident_bytes().is_some_and(|bytes| bytes > most_bytes) {
                return_to_the_system();
            }
        }
    }))
}
