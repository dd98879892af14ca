//! Counting, thresholds and cooldowns.

use std::collections::BTreeMap;
use std::time::Duration;

use dredger_base::{DAY, HOUR};
use dredger_pipeline::{Function, Ledger};
use dredger_sim_world::{DAYS, Inner, TABLE, info, run};
use dredger_store::Contents;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::{Cloud, commit_event, sqs_event};

const SECOND: Duration = Duration::from_secs(1);

/// Files and bytes by day, in the ledger and in the model.
fn tallies(cloud: &Cloud) -> [BTreeMap<String, (u64, u64)>; 2] {
    let records = cloud
        .ledger()
        .partitions
        .into_iter()
        .filter(|(_, record)| record.tally.files() > 0);
    let counted = records.map(|(day, record)| {
        (
            day[0].clone().unwrap(),
            (record.tally.files(), record.tally.bytes()),
        )
    });
    let mut actual = BTreeMap::new();
    for add in cloud.world.lock().model.latest().files.values() {
        let (files, bytes) = actual
            .entry(add["partitionValues"]["day"].as_str().unwrap().to_owned())
            .or_insert((0, 0));
        (*files, *bytes) = (*files + 1, *bytes + add["size"].as_u64().unwrap());
    }
    [counted.collect(), actual]
}

async fn append_and_count(cloud: &Cloud, day: &str, commits: usize, every: Duration) {
    for _ in 0..commits {
        let version = cloud.world.lock().append(day);
        tokio::join!(cloud.count(version), sleep(every));
    }
}

/// Another invocation saves the ledger just before each of the next `times` attempts to.
fn contend_for_the_ledger(inner: &mut Inner, times: usize) {
    let save_first = move |inner: &mut Inner| {
        let respelled = [&inner.objects[&Cloud::ledger_key()].0[..], b" "].concat();
        inner.write(&Cloud::ledger_key(), respelled);
        contend_for_the_ledger(inner, times - 1);
    };
    if times > 0 {
        inner
            .hooks
            .push(("PUT state/ledgers/", Box::new(save_first)));
    }
}

#[test]
fn a_count_that_keeps_losing_the_ledger_looks_again_without_failing() {
    run(async {
        let cloud = Cloud::new(0, json!({}));
        cloud.count(0).await;
        let version = cloud.world.lock().append(DAYS[0]);
        contend_for_the_ledger(&mut cloud.world.lock(), 7);

        cloud.count(version).await;
        assert_eq!(cloud.ledger().commit, 0);
        cloud.drain().await;

        assert_eq!(cloud.ledger().commit, version as u64);
    });
}

#[test]
fn repeated_reordered_and_missing_events_give_the_tally_of_the_log() {
    for seed in 0..20 {
        run(async {
            let no_jobs = json!({"dredger.minFiles": "1000", "dredger.maxDeleted": "none"});
            let cloud = Cloud::new(seed, no_jobs);
            cloud.count(0).await;
            let rebuilt = cloud.ledger().rebuilt;
            for _ in 0..8 {
                for _ in 0..cloud.world.pick(1..6) {
                    let mut inner = cloud.world.lock();
                    let actions = inner.anything();
                    inner.commit(&actions);
                }
                let latest = cloud.world.lock().model.versions.len() as u64;
                let batch = || {
                    (0..cloud.world.pick(1..4))
                        .map(|_| commit_event(cloud.world.pick(0..latest) as usize).to_string())
                };
                let deliver =
                    || cloud.invoke(Function::Count, sqs_event(&batch().collect::<Vec<_>>()));
                let (first, second) = tokio::join!(deliver(), deliver());
                assert_eq!(
                    [first.unwrap(), second.unwrap()],
                    [(); 2].map(|()| json!({"batchItemFailures": []}))
                );
                let [counted, actual] = tallies(&cloud);
                assert_eq!(counted, actual, "seed {seed}");
            }
            assert_eq!(
                (cloud.ledger().rebuilt, cloud.ledger().is_inexact),
                (rebuilt, false)
            );
        });
    }
}

#[test]
fn counting_a_commit_takes_five_requests_however_long_the_log() {
    run(async {
        let cloud = Cloud::new(1, json!({"dredger.minFiles": "1000"}));
        for commits in [3, 60] {
            append_and_count(&cloud, DAYS[0], commits, SECOND).await;
            cloud.world.lock().requests.clear();
            append_and_count(&cloud, DAYS[0], 1, SECOND).await;
            assert_eq!(cloud.world.lock().requests.len(), 5);
        }
    });
}

#[test]
fn a_burst_gives_one_job_per_cooldown() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.minFiles": "3", "dredger.writers": "conditional"}),
        );
        append_and_count(&cloud, DAYS[0], 100, SECOND).await;
        cloud.drain().await;
        let started = |job: &Value| {
            job["started"]
                .as_str()
                .unwrap()
                .parse::<dredger_base::Time>()
                .unwrap()
        };
        let times: Vec<_> = cloud.jobs().iter().map(started).collect();
        let gaps: Vec<i64> = times
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).num_seconds())
            .collect();
        assert!(
            gaps.len() == 4 && gaps.iter().all(|gap| (30..=32).contains(gap)),
            "{gaps:?}"
        );
        // The last job came from the delayed message: the writer had stopped.
        assert!(cloud.world.lock().model.latest().files.len() < 3);
    });
}

#[test]
fn jobs_that_lead_to_no_commit_double_the_cooldown_up_to_six_hours() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.minFiles": "2", "dredger.cooldown": "1h", "dredger.coldAfter": "99d"}),
        );
        cloud.lock().delivers = false;
        append_and_count(&cloud, DAYS[0], 2, SECOND).await;
        let mut hours = Vec::new();
        for hour in 1..=20 {
            sleep(HOUR).await;
            hours.extend((cloud.sweep().await["jobs"] == 1).then_some(hour));
        }
        assert_eq!(hours, [2, 6, 12, 18]);
    });
}

#[test]
fn after_a_merge_the_default_cooldown_is_an_hour_for_a_day() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.minFiles": "3", "dredger.writers": "conditional"}),
        );
        cloud.world.lock().commit(&[info("MERGE")]);
        append_and_count(&cloud, DAYS[0], 30, 60 * SECOND).await;
        assert_eq!(cloud.jobs().len(), 1);
        sleep(DAY).await;
        append_and_count(&cloud, DAYS[0], 30, 60 * SECOND).await;
        assert!(cloud.jobs().len() > 8);
    });
}

#[test]
fn each_threshold_setting_takes_effect() {
    let cases = [
        (json!({}), Some(30)),
        (json!({"dredger.minFiles": "4"}), Some(4)),
        (
            json!({"delta.numSmallFilesToTriggerCompaction": "6"}),
            Some(6),
        ),
        // Each file is about 490 bytes.
        (json!({"dredger.targetSize": "4700"}), Some(10)),
        (json!({"delta.targetFileSize": "2200"}), Some(5)),
        (json!({"dredger.smallSize": "100"}), None),
        (json!({"dredger.enabled": "false"}), None),
        (json!({"delta.autoOptimize.autoCompact": "false"}), None),
    ];
    for (properties, expected) in cases {
        run(async {
            let cloud = Cloud::new(1, properties.clone());
            cloud.lock().delivers = false;
            let mut first_job = None;
            for commits in 1..=40 {
                append_and_count(&cloud, DAYS[0], 1, SECOND).await;
                first_job = first_job.or((!cloud.jobs().is_empty()).then_some(commits));
            }
            assert_eq!(first_job, expected, "{properties}");
        });
    }
}

#[test]
fn max_concurrent_caps_the_groups_of_a_table() {
    for lanes in [1, 3] {
        run(async {
            let cloud = Cloud::new(
                1,
                json!({"dredger.minFiles": "2", "dredger.maxConcurrent": lanes.to_string()}),
            );
            cloud.lock().delivers = false;
            (0..60).for_each(|n| _ = cloud.world.lock().append(&format!("day{}", n / 2)));
            cloud.count(60).await;
            let groups: std::collections::BTreeSet<_> = cloud
                .lock()
                .sent
                .iter()
                .map(|sent| sent.lane.clone().unwrap().group)
                .collect();
            let partitions: usize = cloud
                .jobs()
                .iter()
                .map(|job| job["partitions"].as_array().unwrap().len())
                .sum();
            assert_eq!(
                (groups.len(), cloud.jobs().len(), partitions),
                (lanes, lanes, 30)
            );
        });
    }
}

#[test]
fn a_changed_property_applies_to_the_files_already_there() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        append_and_count(&cloud, DAYS[0], 5, SECOND).await;
        let actions = cloud.world.lock().setting("dredger.minFiles", "5");
        let version = cloud.world.lock().commit(&actions);
        cloud.count(version).await;
        assert_eq!(cloud.jobs().len(), 1);
    });
}

#[test]
fn the_sweep_corrects_a_ledger_that_a_bare_remove_made_inexact() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        append_and_count(&cloud, DAYS[0], 3, SECOND).await;
        let path = cloud
            .world
            .lock()
            .model
            .latest()
            .files
            .keys()
            .next()
            .cloned();
        let version = cloud
            .world
            .lock()
            .commit(&[json!({"remove": {"path": path, "dataChange": true}})]);
        cloud.count(version).await;
        let [counted, actual] = tallies(&cloud);
        assert!(counted != actual && cloud.ledger().is_inexact);
        cloud.sweep().await;
        assert_eq!(tallies(&cloud)[0], actual);
    });
}

#[test]
fn damaged_files_cause_no_endless_retries() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.minFiles": "3", "dredger.writers": "conditional"}),
        );
        (0..6).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
        let damaged: Vec<String> = cloud
            .world
            .lock()
            .model
            .latest()
            .needs
            .iter()
            .take(4)
            .cloned()
            .collect();
        damaged
            .iter()
            .for_each(|key| cloud.world.lock().write(key, "not Parquet"));
        for _ in 0..100 {
            cloud.sweep().await;
            sleep(HOUR).await;
        }
        assert_eq!((cloud.jobs().len(), cloud.lock().dead_letters), (3, 0));
        let inner = cloud.world.lock();
        let refusal =
            String::from_utf8_lossy(&inner.objects[&format!("state/status/{TABLE}refusal.json")].0)
                .into_owned();
        assert!(
            inner.model.latest().files.len() == 5
                && damaged
                    .iter()
                    .any(|key| refusal.contains(&key[TABLE.len()..]))
        );
    });
}

/// Users' stacks hold these. Never edit them: a new format gets a new version and a new sample.
#[test]
fn version_1_of_the_ledger_and_the_job_still_opens() {
    let ledger = r#"{"version":1,"commit":3,"etag":"a1","rebuilt":"2026-12-25T08:00:00Z","basis":1,"definition":2,
        "properties":{"dredger.minFiles":"2"},"is_inexact":false,"last_row_change":null,"wake_at":"2026-12-25T08:00:30Z",
        "classifier":{"policy":{"target_size":256,"small_size":128,"min_files":2},"partition_columns":["day"],
            "layout_tag":null,"has_clustering_feature":false},
        "partitions":[[[null],{"tally":{"classes":{"5":[2,70]},"unfinished":0},"changed":"2026-12-25T08:00:00Z",
            "changed_in":3,"last_job":null,"fruitless_jobs":0,"has_changed_since_job":true,"exhausted":"threshold",
            "due_since":null}]]}"#;
    let opened = Ledger::decode(ledger.into()).found().unwrap();
    let saved: Value = serde_json::from_slice(&opened.encode().unwrap()).unwrap();
    assert_eq!(saved, serde_json::from_str::<Value>(ledger).unwrap());

    let job = json!({
        "version": 1, "table": "s3://my-lake/tables/events", "task": "compact", "reason": "cold", "partitions": [[DAYS[0]]],
        "lane": 2, "started": "2026-12-25T08:00:00Z", "hops": 1, "stalls": 0, "cursor": null, "dry_run": false,
        "auto": false, "all": false, "lite": false, "where": [], "settings": {"target-size": "1MiB"},
    });
    run(async {
        let cloud = Cloud::new(1, json!({}));
        [0, 0, 1, 1]
            .into_iter()
            .for_each(|day| _ = cloud.world.lock().append(DAYS[day]));
        assert_eq!(
            cloud.invoke(Function::Compact, job).await.unwrap()["files_removed"],
            2
        );
    });
}
