//! How much more input can be taken on and still be finished in time.

use std::time::Duration;

use dredger_base::{Deadline, Reserve, budget};
use tokio::time::Instant;

/// Assumed until some work has been timed. Low enough for a small function on a slow day.
const UNMEASURED_BYTES_PER_SECOND: f64 = 256.0 * 1024.0;

/// Less work than this is never worth watching.
const MIN_LONG_INPUT_BYTES: u64 = 4 << 20;

/// Watches one long input, so that one that cannot be finished does not use up the time of all the others.
#[derive(Clone, Copy)]
pub struct InputClock {
    started: Instant,
    allowed: Duration,
}

impl InputClock {
    /// Whether the input will be finished in time, at the speed at which `share_done` of it was.
    pub fn will_finish(self, share_done: f64) -> bool {
        let share_of_time = self.started.elapsed().as_secs_f64() / self.allowed.as_secs_f64();
        share_of_time < budget::LONG_INPUT_TRIAL_SHARE.max(share_done)
    }
}

/// The speed of a rewrite so far, and its deadline.
pub struct Pace {
    deadline: Deadline,
    last_start: Deadline,
    started: Instant,
    bytes_done: u64,
}

impl Pace {
    pub fn new(deadline: Deadline, sorts: bool) -> Self {
        let last_start = deadline.leaving(if sorts {
            budget::FOR_THE_LAST_SORT
        } else {
            budget::FOR_THE_LAST_MERGE
        });
        Self {
            deadline,
            last_start,
            started: Instant::now(),
            bytes_done: 0,
        }
    }

    pub fn record(&mut self, bytes: u64) {
        self.bytes_done += bytes;
    }

    pub fn is_time_to_stop(&self) -> bool {
        self.last_start.has_passed()
    }

    /// The bytes that should take half of the remaining time.
    pub fn allowance(&self) -> u64 {
        let measured = self.bytes_done as f64 / self.started.elapsed().as_secs_f64().max(1e-3);
        let rate = if self.bytes_done == 0 {
            UNMEASURED_BYTES_PER_SECOND
        } else {
            measured
        };
        self.deadline
            .remaining()
            .map_or(u64::MAX, |left| (rate * left.as_secs_f64() / 2.0) as u64)
    }

    /// Whether an input that is as much work as `bytes` might not be finished in time.
    pub fn is_long(&self, bytes: u64) -> bool {
        bytes > self.allowance().max(MIN_LONG_INPUT_BYTES)
    }

    /// A clock for an input that may take `share` of the remaining time.
    pub fn start_clock(&self, share: f64) -> InputClock {
        InputClock {
            started: Instant::now(),
            allowed: self.share(share).remaining().unwrap_or(Duration::MAX),
        }
    }

    /// The end of the first `share` of the remaining time.
    pub fn share(&self, share: f64) -> Deadline {
        self.deadline.leaving(Reserve::all_after(share))
    }
}
