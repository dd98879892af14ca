//! How long a stack takes over a plan: a simulation of its shares, under Lambda's and S3's limits. Pure.

use dredger_store::prices;
use dredger_table::Settings;

use crate::compact::batcher::{COMMIT_SPACING, MAX_REMOVES_PER_COMMIT};
use crate::compact::speed::{Load, Speed};

/// For each file that the table has, when it is planned, and for each that a commit removes.
const PLANNING_CORE_SECONDS: f64 = 15e-6;
const COMMITTING_CORE_SECONDS: f64 = 30e-6;
/// What a worker asks of the table's store beside its files.
const REQUESTS_FOR_METADATA: u64 = 10;
/// What an invocation has for rewriting, when it has kept back time to commit.
const SECONDS_PER_HOP: f64 = prices::LONGEST_INVOCATION_SECONDS - 60.0;
/// Half of the cuts in a bin leave a small file, of a quarter of the target on average.
const CUTS_PER_TARGET_LEFT: u64 = 8;

/// A backlog of this many targets gets workers unasked.
pub const LARGE_TARGETS: u64 = 8;

/// What some work takes in a deployed stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    pub seconds: f64,
    /// The time of all its invocations together.
    pub function_seconds: f64,
    pub usd: f64,
}

/// For one worker, which commits for itself.
pub fn forecast_alone(load: Load, outputs: u64, speed: Speed) -> Forecast {
    let rewriting = speed.seconds(load);
    let seconds = rewriting + (rewriting / SECONDS_PER_HOP).ceil() * prices::SECONDS_PER_JOB;
    Forecast {
        seconds,
        function_seconds: seconds,
        usd: speed.usd(load, outputs),
    }
}

/// The shares of one round, by stage.
pub struct Schedule {
    speed: Speed,
    target_size: u64,
    lanes: usize,
    table_files: u64,
    stages: [Vec<Load>; 3],
    /// The small files that cutting leaves, which a later round merges.
    left: Load,
    forecast: Forecast,
}

impl Schedule {
    pub fn new(speed: Speed, settings: &Settings, lanes: usize, table_files: u64) -> Self {
        Self {
            speed,
            target_size: settings.target_size,
            lanes,
            table_files,
            stages: Default::default(),
            left: Load::default(),
            forecast: Forecast::default(),
        }
    }

    pub fn add_sampler(&mut self, load: Load) {
        self.stages[0].push(load);
    }

    pub fn add_merge(&mut self, load: Load) {
        self.stages[1].push(load);
    }

    pub fn add_sort(&mut self, parts: Vec<Load>, ranges: usize) {
        let whole: Load = parts.iter().copied().sum();
        let range = Load {
            files: parts.len() as u64,
            bytes: whole.bytes / ranges as u64,
        };
        self.stages[1].extend(parts);
        self.stages[2].extend(vec![range; ranges]);
    }

    pub fn note_cut(&mut self, bin: Load, parts: usize) {
        if parts > 1 {
            self.left.files += parts as u64 / 2;
            let bytes = (parts as u64).saturating_mul(self.target_size) / CUTS_PER_TARGET_LEFT;
            self.left.bytes += bytes.min(bin.bytes);
        }
    }

    /// From the plan of `load` to the last commit.
    pub fn simulate(mut self, mut load: Load) -> Forecast {
        loop {
            self.run_round(load);
            load = std::mem::take(&mut self.left);
            let parts = load.bytes / self.target_size;
            if parts < LARGE_TARGETS {
                break;
            }
            let share = Load {
                files: load.files.div_ceil(parts),
                bytes: self.target_size,
            };
            self.stages[1] = vec![share; parts as usize];
            self.note_cut(load, parts as usize);
        }
        // The last hop plans once more, and merges what is left by itself.
        let waiting = COMMIT_SPACING.as_secs_f64() * f64::from(load.files > 0);
        self.run_alone(
            self.planning_seconds() + waiting.max(self.speed.seconds(load)),
            load,
        );
        self.forecast
    }

    fn cores(&self) -> f64 {
        prices::function_cores(self.speed.memory.0)
    }

    fn planning_seconds(&self) -> f64 {
        self.table_files as f64 * PLANNING_CORE_SECONDS / self.cores()
    }

    fn run_round(&mut self, load: Load) {
        self.run_alone(self.planning_seconds(), Load::default());
        for shares in std::mem::take(&mut self.stages) {
            if !shares.is_empty() {
                self.run_stage(&shares);
                self.run_alone(
                    shares.len() as f64 * prices::SECONDS_PER_READ,
                    Load::default(),
                );
            }
        }
        let outputs = load.bytes / self.target_size;
        // Each output's footer is read, and then one byte of it.
        let checking = 2.0 * outputs as f64 * prices::SECONDS_PER_READ;
        let committing = load.files as f64 * COMMITTING_CORE_SECONDS / self.cores();
        let spacing = load.files / MAX_REMOVES_PER_COMMIT as u64;
        let spacing = spacing as f64 * COMMIT_SPACING.as_secs_f64();
        self.run_alone(checking + committing + spacing, Load::default());
        self.table_files = self.table_files.saturating_sub(load.files) + outputs;
    }

    /// Pays for an invocation, and returns its length.
    fn invoke(&mut self, working_seconds: f64, load: Load) -> f64 {
        let seconds = prices::SECONDS_PER_JOB + working_seconds;
        let outputs = load.bytes.div_ceil(self.target_size);
        self.forecast.function_seconds += seconds;
        self.forecast.usd += self.speed.usd_in(working_seconds, load, outputs);
        self.forecast.usd += prices::job_overhead_usd(self.speed.memory.0);
        seconds
    }

    fn run_alone(&mut self, working_seconds: f64, load: Load) {
        self.forecast.seconds += self.invoke(working_seconds, load);
    }

    /// Each share goes to the instance that is free first. Lambda is taken to start afresh for each stage.
    fn run_stage(&mut self, shares: &[Load]) {
        let lanes = self.lanes.min(shares.len());
        let start_of = |instance: usize| {
            let added = (instance + 1).saturating_sub(prices::FIRST_INSTANCES);
            added as f64 * prices::SECONDS_PER_NEW_INSTANCE
        };
        let mut free_at: Vec<f64> = (0..lanes).map(start_of).collect();
        let mut end: f64 = 0.0;
        for (number, load) in shares.iter().enumerate() {
            let writes = self.speed.parts(*load) + 2 * load.bytes.div_ceil(self.target_size);
            let requests =
                REQUESTS_FOR_METADATA + load.files + u64::from(prices::READS_PER_WRITE) * writes;
            let paced = requests as f64 * lanes as f64 / prices::READS_PER_SECOND;
            let seconds = self.invoke(self.speed.seconds(*load).max(paced), *load);
            let sent = number.min(lanes) as f64 * prices::SECONDS_PER_MESSAGE;
            if let Some(first) = free_at.iter_mut().min_by(|a, b| a.total_cmp(b)) {
                *first = first.max(sent) + seconds;
                end = end.max(*first);
            }
        }
        self.forecast.seconds += end;
    }
}
