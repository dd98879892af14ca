//! Rounds in which nothing goes wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use dredger_base::{HOUR, age};
use dredger_pipeline::Function;
use dredger_sim_world::{World, run};
use dredger_store::{Paced, Protection, PutMode, Store};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::Instant;

use super::backlog::{Backlog, FORMATS, Format, SMALL_TARGET, URL, share_in};

#[test]
fn sixteen_workers_are_one_job_with_few_commits_that_are_far_apart() {
    for format in FORMATS {
        run(async {
            let backlog = Backlog::new(0, format, 240, json!({})).await;
            backlog.cloud.set_concurrency(4);
            let ticket = backlog.enqueue(16, &[]).await;
            let mut shares = Vec::new();
            let console = backlog.cloud.console();
            let waiting = console.wait_for(&ticket, HOUR, |it| shares.push(it.share));
            waiting.await.unwrap();

            let job = backlog.only_job().await;
            assert_eq!(
                (job.id, job.outcome.as_str(), job.workers),
                (ticket.id, "committed", 16)
            );
            assert_eq!(job.figures.files_removed - job.figures.files_added, 239);
            assert!(job.invocations > 16 && ticket.estimated_usd > Some(0.0));
            assert!(
                shares.is_sorted() && shares.first() < Some(&1.0),
                "{shares:?}"
            );
            assert_eq!(backlog.live_files(), 1);
            let [first, second] = backlog.our_commits().try_into().unwrap();
            assert!(age(first, second) >= Duration::from_secs(10));
            assert_eq!(backlog.keys_with("jobs/rounds/"), [""; 0]);
            backlog.assert_sound().await;
        });
    }
}

#[test]
fn a_shared_sort_is_one_commit_of_files_that_do_not_overlap() {
    for format in FORMATS {
        run(async {
            let backlog = Backlog::new(1, format, 120, json!({})).await;
            backlog.enqueue(6, &[("sort", "id"), SMALL_TARGET]).await;

            let job = backlog.only_job().await;
            assert_eq!(
                (job.outcome.as_str(), job.workers, job.figures.files_removed),
                ("committed", 6, 120)
            );
            assert_eq!(backlog.our_commits().len(), 1);
            let mut spans = Vec::new();
            for (path, rows) in &backlog.cloud.world.lock().model.contents {
                if path.ends_with(".zstd.parquet") {
                    assert!(rows.is_sorted_by_key(|row| row.0));
                    spans.push((rows[0].0, rows[rows.len() - 1].0));
                }
            }
            spans.sort_unstable();
            assert!(spans.len() > 2 && spans.windows(2).all(|it| it[0].1 <= it[1].0));
            let scratch = [".pieces.", ".keys."].map(|kind| backlog.keys_with(kind));
            assert_eq!(scratch.concat(), [""; 0]);
            backlog.assert_sound().await;
        });
    }
}

#[test]
fn a_job_never_has_more_in_the_queue_than_the_stack_can_run() {
    run(async {
        let backlog = Backlog::new(2, Format::Delta, 240, json!({})).await;
        backlog.cloud.set_concurrency(3);
        backlog.enqueue(30, &[]).await;

        assert_eq!(backlog.only_job().await.workers, 30);
        // Each lane's message may be there beside the one that it has just sent, and so may the committer's four.
        assert!(backlog.cloud.lock().most_in_flight <= 2 * 3 + 4);
        assert_eq!(backlog.live_files(), 1);
    });
}

#[test]
fn a_large_backlog_gets_workers_unasked_in_the_lanes_that_the_table_may_use() {
    for format in FORMATS {
        run(async {
            let properties = json!({"dredger.targetSize": "4000", "dredger.maxConcurrent": "3"});
            let backlog = Backlog::new(3, format, 150, properties).await;
            backlog.cloud.sweep().await;

            let job = backlog.only_job().await;
            assert_eq!((job.outcome.as_str(), job.workers), ("committed", 3));
            let lanes = backlog
                .cloud
                .lock()
                .sent
                .clone()
                .into_iter()
                .filter_map(|it| it.lane);
            assert_eq!(BTreeSet::from_iter(lanes.map(|lane| lane.group)).len(), 3);
            backlog.assert_sound().await;
        });
    }
}

#[test]
fn a_small_backlog_gets_none() {
    run(async {
        let backlog = Backlog::new(3, Format::Delta, 150, json!({"dredger.minFiles": "30"})).await;
        backlog.cloud.sweep().await;

        let job = backlog.only_job().await;
        assert_eq!(
            (job.workers, job.invocations, backlog.live_files()),
            (1, 1, 1)
        );
    });
}

#[test]
fn other_jobs_keep_off_the_partitions_that_a_manual_jobs_workers_have() {
    run(async {
        let backlog = Backlog::new(4, Format::Delta, 60, json!({"dredger.minFiles": "30"})).await;
        backlog.cloud.lock().loses = Box::new(|message| share_in(message).is_some());
        let first = backlog.enqueue(4, &[]).await;
        backlog.cloud.drain().await;
        backlog.cloud.sweep().await;
        backlog.cloud.drain().await;
        backlog.enqueue(4, &[]).await;
        backlog.cloud.drain().await;

        let [_, automatic, second] = backlog.jobs().await.try_into().unwrap();
        assert_eq!([&automatic.outcome, &second.outcome], ["held", "refused"]);
        assert!(automatic.detail.unwrap().contains(&first.id));
        assert!(
            second
                .detail
                .unwrap()
                .contains(&format!("dredger cancel {}", first.id))
        );
        assert!(backlog.our_commits().is_empty());
    });
}

#[test]
fn a_manual_job_takes_over_from_an_automatic_ones_workers() {
    run(async {
        let backlog =
            Backlog::new(5, Format::Delta, 150, json!({"dredger.targetSize": "4000"})).await;
        backlog.cloud.lock().loses = Box::new(|message| share_in(message).is_some());
        backlog.cloud.sweep().await;
        backlog.cloud.drain().await;
        backlog.cloud.lock().loses = Box::new(|_| false);
        backlog.enqueue(8, &[]).await;
        backlog.cloud.drain().await;
        tokio::time::sleep(HOUR).await;
        backlog.cloud.sweep().await;
        backlog.cloud.drain().await;

        let jobs = backlog.jobs().await;
        assert_eq!(
            [&jobs[0].outcome, &jobs[1].outcome],
            ["cancelled", "committed"]
        );
        backlog.assert_sound().await;
    });
}

#[test]
fn a_count_of_workers_beyond_the_limit_is_refused() {
    run(async {
        let backlog = Backlog::new(6, Format::Delta, 2, json!({})).await;
        for workers in [0, 1_001] {
            let job = json!({"table": URL, "workers": workers});
            let error = backlog
                .cloud
                .invoke(Function::Compact, job)
                .await
                .unwrap_err();
            assert!(error.to_string().contains("expected 1 to 1000"), "{error}");
        }
    });
}

#[test]
fn a_thousand_workers_together_stay_under_a_prefixs_rate() {
    run(async {
        let store = Paced::new(World::new(0).folder("").store, 1_000);
        let clock = Instant::now();
        try_join_all((0..100).map(|_| store.get("key", 1)))
            .await
            .unwrap();
        let reads_a_second = 1_000.0 * 100.0 / clock.elapsed().as_secs_f64();
        assert!(
            (4_000.0..5_500.0).contains(&reads_a_second),
            "{reads_a_second}"
        );

        let (clock, protection) = (Instant::now(), Protection::default());
        let write = |_| store.write("key", "".into(), PutMode::Overwrite, &protection);
        try_join_all((0..100).map(write)).await.unwrap();
        assert!(1_000.0 * 100.0 / clock.elapsed().as_secs_f64() < 3_500.0);
    });
}
