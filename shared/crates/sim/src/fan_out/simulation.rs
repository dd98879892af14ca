//! Workers and committers against a writer, an operator who cancels, and every kind of fault.

use std::time::Duration;

use dredger_base::HOUR;
use dredger_pipeline::Function;
use dredger_sim_world::run;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::backlog::{Backlog, FORMATS, SMALL_TARGET};
use crate::seeds::number_in;

const DEFAULT_SEEDS: u64 = 300;
/// A run here takes as long as several of the main simulation's.
const SEEDS_PER_RUN: u64 = 10;
const JOBS: usize = 3;

async fn storm(backlog: &Backlog, seed: u64) {
    let (cloud, world) = (&backlog.cloud, &backlog.cloud.world);
    let mut settings = vec![("max-files", "4")];
    if seed % 3 == 2 {
        settings.extend([("sort", "id"), SMALL_TARGET]);
    }
    for _ in 0..JOBS {
        (0..8).for_each(|_| backlog.append());
        world.lock().fault_rate = 0.0;
        world.lock().hooks.clear();
        // A sweep that failed may have lost the table from its list.
        cloud.sweep().await;
        let ticket = backlog.enqueue(world.pick(2..6) as usize, &settings).await;
        world.lock().fault_rate = [0.0, 0.005, 0.02][(seed / 6 % 3) as usize];
        for _ in 0..5 {
            sleep(Duration::from_millis(world.pick(0..18).pow(3))).await;
            match world.pick(0..12) {
                0 => drop(timeout(HOUR, cloud.console().cancel(&ticket.id)).await),
                1 => cloud.crash_after(
                    ["PUT tables/events/", "/round.json", "/done/"][world.pick(0..3) as usize],
                ),
                2 => cloud.post(Function::Sweep, json!({"task": "vacuum"})).await,
                3..8 => backlog.write_anything(),
                _ => {}
            }
        }
        for _ in 0..world.pick(0..4) {
            sleep(HOUR * world.pick(1..10) as u32).await;
            cloud.post(Function::Sweep, json!({})).await;
        }
    }
}

/// Returns the problems, and how many jobs had workers and committed.
fn simulate(seed: u64) -> (Vec<String>, usize) {
    run(async {
        let backlog = Backlog::new(seed, FORMATS[seed as usize % 2], 8, json!({})).await;
        storm(&backlog, seed).await;
        backlog.cloud.world.lock().fault_rate = 0.0;
        backlog.cloud.world.lock().hooks.clear();
        for _ in 0..4 {
            backlog.cloud.drain().await;
            sleep(HOUR).await;
            backlog.cloud.sweep().await;
        }
        backlog.cloud.drain().await;
        let mut jobs = backlog.jobs().await;
        jobs.retain(|job| job.workers > 1 && job.figures.files_removed > 0);
        (backlog.problems().await, jobs.len())
    })
}

#[test]
fn no_row_is_lost_and_only_what_vacuum_collects_is_left() {
    let seeds = match number_in("DREDGER_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..(number_in("DREDGER_SEEDS").unwrap_or(DEFAULT_SEEDS) / SEEDS_PER_RUN).max(3),
    };
    let count = seeds.clone().count();
    let mut failed = Vec::new();
    let mut shared_jobs = 0;
    for seed in seeds {
        let (problems, jobs) = simulate(seed);
        failed.extend(
            problems
                .first()
                .map(|problem| format!("seed {seed}: {problem}")),
        );
        shared_jobs += jobs;
    }
    println!(
        "{count} seeds, {} failed, {shared_jobs} jobs committed what workers made",
        failed.len()
    );
    assert!(failed.is_empty(), "{}", failed.join("\n"));
    assert!(
        shared_jobs >= count,
        "the simulation is too tame to show anything"
    );
}
