//! How time and memory are shared out. Every fraction of either is named here.

use std::time::Duration;

use crate::limits::{GIB, MIB};

/// Time that is held back from one step, for what must follow it: a share of what is left, up to a maximum.
#[derive(Clone, Copy, Debug)]
pub struct Reserve {
    pub share: f64,
    pub most: Duration,
}

impl Reserve {
    const fn new(share: f64, most_seconds: u64) -> Self {
        Self {
            share,
            most: Duration::from_secs(most_seconds),
        }
    }

    /// All but the first `share` of the time.
    pub const fn all_after(share: f64) -> Self {
        Self {
            share: 1.0 - share,
            most: Duration::MAX,
        }
    }
}

// An invocation, from the outside in.

/// For a function to send its reply.
pub const FOR_THE_REPLY: Reserve = Reserve::new(0.1, 5);
/// For a job to record its outcome and to requeue itself.
pub const FOR_REQUEUEING: Reserve = Reserve::new(0.05, 5);
/// For a job to add to the history, after it has paid.
pub const FOR_THE_HISTORY: Reserve = Reserve::new(0.4, 2);
/// For a compaction or a vacuum to make its report.
pub const FOR_THE_REPORT: Reserve = Reserve::new(0.05, 2);
/// How long past its time limit a run waits to tell a store that is slow from one that is out of reach.
pub const FOR_A_FIRST_ANSWER: Duration = Duration::from_secs(2);
/// For the vacuum that follows the compaction in `maintain`.
pub const FOR_VACUUM: Reserve = Reserve::all_after(0.6);

// A compaction.

/// How long a commit of ours can still be overwritten by a writer that checked for it just before it landed. Ten
/// seconds, and one more because a store's dates are coarse.
pub const SETTLING_TIME: Duration = Duration::from_secs(11);
/// The same in a local folder, where only a rename follows the writer's check.
pub const LOCAL_SETTLING_TIME: Duration = Duration::from_secs(2);
/// After this long, the retries of a writer that checked for a version before we committed it have long ended.
pub const WRITERS_RETRIES_END: Duration = Duration::from_secs(3_600);
/// For the commit. Rewriting that is still under way then is abandoned. A commit takes several requests in turn however
/// short the run is, so the share is large.
pub const FOR_THE_COMMIT: Reserve = Reserve::new(0.25, 10);
/// The same where the commits of other workers must settle first, perhaps twice.
pub const FOR_SETTLING_AND_THE_COMMIT: Reserve =
    Reserve::new(0.4, 10 + 2 * SETTLING_TIME.as_secs());
/// For waiting until a writer has committed, when one of its operations takes `interval`.
pub fn for_the_writer(interval: Duration) -> Reserve {
    let most = match interval.is_zero() {
        true => Duration::ZERO,
        false => FOR_SETTLING_AND_THE_COMMIT.most + 2 * interval,
    };
    Reserve { share: 0.25, most }
}
/// For seeing whether a commit landed, when its reply does not come.
pub const FOR_A_LOST_REPLY: Reserve = Reserve::new(0.4, 10);
/// For the last merge to overrun its estimate.
pub const FOR_OVERRUNNING: Reserve = Reserve::new(0.25, 20);
/// For finishing the output. No further input is begun.
pub const FOR_THE_LAST_MERGE: Reserve = Reserve::new(0.1, 5);
/// The same when sorting. A group that is begun late would be small, and a small group clusters poorly.
pub const FOR_THE_LAST_SORT: Reserve = Reserve::new(0.5, 300);
/// The share of the time left that joining one file inside the store may take. If it needs more, the rest is for
/// merging in the ordinary way.
pub const IN_STORE_SHARE: f64 = 0.5;

// One sorted group, as shares of the time that is left when it begins. The rest is for merging runs and uploading.

pub const SORT_SAMPLING_SHARE: f64 = 0.1;
pub const SORT_READING_SHARE: f64 = 0.2;
/// The same for one range of a sort that workers share. Its rows come in many pieces, at a limited rate.
pub const RANGE_READING_SHARE: f64 = 0.5;
pub const SORT_ENCODING_SHARE: f64 = 0.35;
/// An input that takes longer than this to read could not be written in the rest.
pub const SORT_LONG_INPUT_SHARE: f64 = 0.5;
/// A long input is judged only after this share of its time, when its speed is known.
pub const LONG_INPUT_TRIAL_SHARE: f64 = 0.2;

// A vacuum and a sweep.

/// For the deleting that follows a cross-check. One that needs more than the rest is given up.
pub const FOR_WHAT_IS_CROSS_CHECKED: Reserve = Reserve::all_after(0.4);
/// For the last round of deletes, and for the upkeep of metadata.
pub const FOR_THE_LAST_DELETES: Reserve = Reserve::new(0.4, 30);
/// For sweeping the tables, after the catalog has listed them.
pub const FOR_WHAT_IS_LISTED: Reserve = Reserve::all_after(0.5);
/// For sending a sweep's continuation, if the survey before its vacuums takes all the time.
pub const FOR_CONTINUING_THE_SURVEY: Reserve = Reserve::new(0.3, 120);
/// For the tables that a sweep has begun. Each gets a third of the time, so one that needs more stops no other.
pub const FOR_THE_LAST_TABLES: Reserve = Reserve::all_after(0.5);
/// For a sweep to send its continuation.
pub const FOR_CONTINUING_THE_SWEEP: Reserve = Reserve::new(0.15, 10);

// Memory.

pub const DEFAULT_MEMORY: u64 = 2 * GIB;
/// The size of the compact function in `template.yaml`, which a dry run prices unless it is given another.
pub const FUNCTION_MEMORY: u64 = 768 * MIB;
pub const MIN_MEMORY: u64 = 64 * MIB;
/// How much of a table's metadata a snapshot keeps, so that scanning it again costs no request.
pub const KEPT_METADATA_BYTES: u64 = 32 * MIB;
/// How much it keeps of that metadata in its parsed form too.
pub const KEPT_ENTRIES_BYTES: u64 = 12 * MIB;

/// How much a plan keeps in memory of what its delete files hold. The rest waits in temporary storage.
pub const KEPT_DELETES_BYTES: u64 = 32 * MIB;

/// The bytes that a compaction, or one of its merges, may use. What the methods leave over covers the allocator's
/// slack and the program itself.
#[derive(Clone, Copy, Debug)]
pub struct Memory(pub u64);

/// The program itself, its threads and their compressors.
const PROGRAM_BYTES: u64 = 64 * MIB;

impl Memory {
    /// How many files a plan may hold. Each takes less than half of the KiB that it is given.
    pub fn planned_files(self) -> usize {
        (self.0 / 1_024) as usize
    }

    /// Beyond this much, memory that has been freed is given back at once.
    pub fn unwatched(self) -> u64 {
        (self.0 / 4 * 3).saturating_sub(PROGRAM_BYTES)
    }

    /// The inputs that are being merged. As much again is being fetched.
    pub fn inputs(self) -> u64 {
        (self.0 / 8).min(96 * MIB)
    }

    /// Unpacked rows, or the encoded row group that they become.
    pub fn decoded(self) -> u64 {
        self.0 / 6
    }

    /// The rows that are sorted together. More are spilled to temporary storage.
    pub fn sorted(self) -> u64 {
        (self.0.saturating_sub(PROGRAM_BYTES) / 3).max(self.0 / 8)
    }

    /// The chunks of an output row group, which can turn out larger than expected.
    pub fn encoded(self) -> u64 {
        self.0 / 4
    }

    /// The metadata of an output's row groups, which is held until its footer is written.
    pub fn output_footer(self) -> u64 {
        (self.0 / 8).max(4 * MIB)
    }

    /// The footers and page indexes of the files that are joined inside the store. Writing them copies them twice.
    pub fn joined_footers(self) -> u64 {
        self.0 / 16
    }

    /// Parts of an output that are being uploaded.
    pub fn uploads(self) -> u64 {
        (self.0 / 12).min(96 * MIB)
    }
}

/// How much memory one bin can put to use. Small bins share the memory, and are rewritten at the same time.
#[derive(Clone, Copy, Debug)]
pub struct Appetite {
    least_mib: u64,
    times_the_input: u64,
}

pub const TO_MERGE: Appetite = Appetite {
    least_mib: 32,
    times_the_input: 16,
};
pub const TO_SORT: Appetite = Appetite {
    least_mib: 128,
    times_the_input: 64,
};

impl Appetite {
    /// Each leaf column also holds an open page, of about a quarter of a MiB.
    pub fn mib(self, input_bytes: u64, leaves: usize) -> u64 {
        self.least_mib + leaves as u64 / 4 + input_bytes.saturating_mul(self.times_the_input) / MIB
    }
}
