//! Jobs beside a writer that merges, and work that no small file calls for.

use std::time::Duration;

use dredger_base::HOUR;
use dredger_ops::{Maintain, Options};
use dredger_pipeline::{Function, Mode};
use dredger_sim_world::{DAYS, run, timed};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::cloud::{Cloud, sqs_event};
use crate::tables::Tables;

const SECOND: Duration = Duration::from_secs(1);
const MERGE_TIME: Duration = Duration::from_secs(20);
const ON_ONE_DAY: &str = "[\"((day#1 = 2026-01-01) AND (id#2L = id#3L))\"]";
const ON_EVERY_DAY: &str = "[\"((day#1 = day#4) AND (id#2L = id#3L))\"]";

fn cloud_with(mut properties: Value) -> Cloud {
    properties["dredger.writers"] = "conditional".into();
    Cloud::new(1, properties)
}

fn our_commits(cloud: &Cloud) -> usize {
    let inner = cloud.world.lock();
    inner.model.versions.iter().filter(|it| it.is_ours).count()
}

async fn append(cloud: &Cloud, day: &str) {
    let version = cloud.world.lock().append(day);
    cloud.count(version).await;
}

/// Adds a file to the first day. Returns whether it succeeded, which it does unless we commit while it runs.
async fn merge(cloud: &Cloud, predicate: &str) -> bool {
    merge_after(cloud, our_commits(cloud), predicate).await
}

/// The same for one that read the table when it had so many commits of ours.
async fn merge_after(cloud: &Cloud, commits_before: usize, predicate: &str) -> bool {
    sleep(MERGE_TIME).await;
    if our_commits(cloud) > commits_before {
        return false;
    }
    let mut actions = cloud.world.lock().appending(DAYS[0]);
    actions[0] = timed("MERGE", MERGE_TIME, Some(predicate));
    let version = cloud.world.lock().commit(&actions);
    cloud.count(version).await;
    true
}

/// Returns how many failed.
async fn merge_often(cloud: &Cloud, times: usize, pause: Duration) -> usize {
    let mut failed = 0;
    let mut commits_seen = our_commits(cloud);
    for _ in 0..times {
        let succeeded = merge_after(cloud, commits_seen, ON_EVERY_DAY).await;
        failed += usize::from(!succeeded);
        sleep(pause).await;
        // Without a pause it reads the table as it commits, and not once that has been counted.
        if !succeeded || !pause.is_zero() {
            commits_seen = our_commits(cloud);
        }
    }
    failed
}

#[test]
fn jobs_keep_to_the_gaps_between_merges() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "3"}));

        assert_eq!(merge_often(&cloud, 30, 15 * SECOND).await, 0);

        assert!(our_commits(&cloud) >= 9, "{}", our_commits(&cloud));
        assert!(cloud.world.lock().model.latest().files.len() < 6);
    });
}

#[test]
fn without_gaps_jobs_commit_just_after_the_writer() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "3"}));

        assert_eq!(merge_often(&cloud, 100, 2 * SECOND).await, 0);

        assert!(our_commits(&cloud) >= 20, "{}", our_commits(&cloud));
        assert!(cloud.world.lock().model.latest().files.len() < 10);
    });
}

#[test]
fn a_writer_that_every_commit_fails_loses_two_merges_in_a_hundred() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "3"}));

        let failed = merge_often(&cloud, 100, Duration::ZERO).await;

        assert_eq!((failed, our_commits(&cloud)), (2, 2));
    });
}

#[test]
fn a_writer_without_gaps_is_tidied_up_after_once_it_stops() {
    run(async {
        let cloud = cloud_with(json!({}));
        merge_often(&cloud, 10, SECOND).await;

        sleep(3 * MERGE_TIME).await;
        assert_eq!(cloud.jobs().len(), 0);
        sleep(2 * MERGE_TIME).await;
        assert_eq!(cloud.world.lock().model.latest().files.len(), 1);
        cloud.drain().await;
        assert_eq!(cloud.jobs().len(), 1);
    });
}

#[test]
fn a_job_that_misses_its_gap_commits_nothing_and_is_no_failure() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "4"}));
        cloud.lock().delivers = false;
        merge_often(&cloud, 4, 15 * SECOND).await;
        let job = cloud.jobs()[0].to_string();

        let reply = cloud.invoke(Function::Compact, sqs_event(&[job])).await;

        assert_eq!(reply.unwrap()["batchItemFailures"], json!([]));
        assert_eq!((our_commits(&cloud), cloud.jobs().len()), (0, 1));
    });
}

#[test]
fn work_that_never_fits_a_gap_is_done_after_an_hour() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "3"}));
        cloud.lock().delivers = false;

        merge_often(&cloud, 40, 100 * SECOND).await;

        let has_deadline = |job: &Value| job["commit_by"].is_string();
        let deadlines: Vec<bool> = cloud.jobs().iter().map(has_deadline).collect();
        assert_eq!(deadlines, [true, true, true, false]);
    });
}

#[test]
fn no_partition_waits_over_an_hour_for_a_gap() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "5"}));
        merge_often(&cloud, 3, 8 * HOUR).await;
        append(&cloud, DAYS[0]).await;
        append(&cloud, DAYS[0]).await;

        sleep(HOUR - 60 * SECOND).await;
        assert_eq!(our_commits(&cloud), 0);
        sleep(HOUR / 2).await;
        assert_eq!(our_commits(&cloud), 1);
    });
}

#[test]
fn a_manual_run_ends_beside_a_writer_that_keeps_appending() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.sort": "id", "dredger.targetSize": "600"}),
        );
        let appending = async {
            loop {
                cloud.world.lock().append(DAYS[0]);
                sleep(5 * SECOND).await;
            }
        };
        let compacting = async {
            sleep(60 * SECOND).await;
            let table = cloud.world.table();
            timeout(HOUR / 4, table.compact(&Options::default())).await
        };

        let report = tokio::select! { biased; report = compacting => report, () = appending => unreachable!(), };

        assert!(report.unwrap().unwrap().commits > 0);
    });
}

#[test]
fn work_goes_on_when_the_merges_stop() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "5"}));
        merge_often(&cloud, 4, 15 * SECOND).await;
        append(&cloud, DAYS[0]).await;
        assert_eq!(cloud.jobs().len(), 0);

        cloud.drain().await;

        assert_eq!(our_commits(&cloud), 1);
    });
}

#[test]
fn a_partition_waits_only_if_the_merges_change_or_read_it() {
    for (predicate, jobs) in [(ON_ONE_DAY, 1), (ON_EVERY_DAY, 0)] {
        run(async {
            let cloud = cloud_with(json!({"dredger.minFiles": "3"}));
            append(&cloud, DAYS[1]).await;
            sleep(HOUR).await;
            merge(&cloud, predicate).await;

            for day in [DAYS[0], DAYS[0], DAYS[1], DAYS[1]] {
                append(&cloud, day).await;
            }

            assert_eq!(cloud.jobs().len(), jobs, "{predicate}");
            assert!(
                cloud
                    .jobs()
                    .iter()
                    .all(|job| job["partitions"] == json!([[DAYS[1]]]))
            );
        });
    }
}

#[test]
fn a_dry_run_starts_no_cooldown() {
    run(async {
        let cloud = cloud_with(json!({"dredger.minFiles": "2", "dredger.cooldown": "1h"}));
        cloud.lock().mode = Mode::Observe;
        append(&cloud, DAYS[0]).await;
        append(&cloud, DAYS[0]).await;
        cloud.drain().await;
        assert_eq!((cloud.jobs().len(), our_commits(&cloud)), (1, 0));

        cloud.shut_down();
        cloud.lock().mode = Mode::Compact;
        append(&cloud, DAYS[0]).await;
        cloud.drain().await;

        assert_eq!(our_commits(&cloud), 1);
    });
}

#[test]
fn counting_notices_a_file_that_is_over_max_deleted() {
    for (max_deleted, commits) in [("10%", 1), ("none", 0)] {
        run(async {
            // No file is small.
            let cloud =
                cloud_with(json!({"dredger.smallSize": "1", "dredger.maxDeleted": max_deleted}));
            append(&cloud, DAYS[0]).await;
            let actions = cloud.world.lock().updating();
            let version = cloud.world.lock().commit(&actions);

            cloud.count(version).await;
            cloud.drain().await;

            assert_eq!(our_commits(&cloud), commits);
        });
    }
}

#[test]
fn the_sweep_notices_overlap_where_no_file_is_small() {
    run(async {
        let properties =
            json!({"dredger.sort": "id", "dredger.smallSize": "1", "dredger.targetSize": "600"});
        let cloud = cloud_with(properties);
        for _ in 0..20 {
            let mut actions = cloud.world.lock().appending(DAYS[0]);
            // As the first release left them.
            actions[1]["add"]["tags"] = json!({"dredger.layout": "1:sort:[[\"id\"]]"});
            cloud.world.lock().commit(&actions);
        }

        let mut jobs = Vec::new();
        for _ in 0..12 {
            cloud.sweep().await;
            cloud.drain().await;
            jobs.push(cloud.jobs().len());
            sleep(2 * HOUR).await;
        }

        assert_eq!(cloud.jobs()[0]["reason"], "threshold");
        assert!(our_commits(&cloud) > 0);
        assert_eq!(jobs[7], jobs[11]);
        assert_eq!(cloud.world.lock().model.violations, [""; 0]);
    });
}

#[test]
fn only_a_cooldown_that_is_not_the_default_overrides_the_gaps() {
    run(async {
        for (cooldown, keeps_to_the_gaps) in [("30s", true), ("30000ms", true), ("29s", false)] {
            let cloud = cloud_with(json!({"dredger.minFiles": "3", "dredger.cooldown": cooldown}));
            merge_often(&cloud, 100, Duration::ZERO).await;
            assert_eq!(cloud.jobs().len() == 2, keeps_to_the_gaps, "{cooldown}");
        }
    });
}
