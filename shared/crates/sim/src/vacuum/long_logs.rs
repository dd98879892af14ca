//! Tables with very many commits or partitions: the work must finish, and its cost must follow what is new.

use std::time::Duration;

use dredger_base::DAY;
use dredger_pipeline::{Function, Mode};
use dredger_sim_world::{DAYS, LOG, TABLE, commit_key, info, run};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;

fn nightly_job() -> Value {
    json!({"table": "s3://my-lake/tables/events", "reason": "schedule"})
}

fn plant_commits(cloud: &Cloud, versions: std::ops::Range<usize>) {
    versions.for_each(|version| {
        cloud
            .world
            .lock()
            .plant(&commit_key(version), info("WRITE").to_string())
    });
}

fn commits_read(cloud: &Cloud) -> usize {
    cloud.world.lock().count(&format!("GET {LOG}0"))
}

#[test]
fn a_vacuum_whose_reading_outlasts_the_timeout_finishes_in_hops() {
    run(async {
        let cloud = Cloud::new(1, json!({"dredger.logUpkeep": "false"}));
        let orphan = format!("{TABLE}orphan.parquet");
        cloud.world.lock().plant(&orphan, "");
        sleep(8 * DAY).await;
        plant_commits(&cloud, 1..20_000);
        cloud.lock().time_limit = Duration::from_secs(8);

        cloud.post(Function::Vacuum, nightly_job()).await;
        cloud.drain().await;

        assert!(!cloud.world.lock().objects.contains_key(&orphan));
        let shared = cloud.lock();
        assert!(
            shared.sent.len() > 1 && shared.timeouts + shared.dead_letters == 0,
            "{} hops",
            shared.sent.len()
        );
    });
}

#[test]
fn the_nightly_dry_run_reads_only_the_new_commits() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        cloud.lock().mode = Mode::Observe;
        let digests = || {
            cloud
                .world
                .lock()
                .objects
                .keys()
                .filter(|key| key.contains("log-cache/"))
                .count()
        };
        plant_commits(&cloud, 1..1_050);
        cloud.invoke(Function::Vacuum, nightly_job()).await.unwrap();
        assert!(commits_read(&cloud) >= 1_050);

        for night in 0..3 {
            plant_commits(&cloud, 1_050 + 10 * night..1_060 + 10 * night);
            cloud.world.lock().requests.clear();
            assert_eq!(
                cloud.invoke(Function::Vacuum, nightly_job()).await.unwrap()["outcome"],
                "dry-run"
            );
            assert!(
                commits_read(&cloud) < 200 && digests() < 15,
                "{} read, {} digests",
                commits_read(&cloud),
                digests()
            );
        }
    });
}

#[test]
fn a_damaged_digest_is_made_again_and_none_holds_statistics() {
    run(async {
        let cloud = Cloud::new(1, json!({"dredger.logUpkeep": "false"}));
        (0..20).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
        sleep(8 * DAY).await;
        cloud.invoke(Function::Vacuum, nightly_job()).await.unwrap();
        let mut digests = cloud.world.lock().objects.clone();
        digests.retain(|key, _| key.contains("log-cache/"));
        assert!(!digests.is_empty());
        for (key, (bytes, _)) in digests {
            let text = String::from_utf8(zstd::decode_all(&bytes[..]).unwrap()).unwrap();
            assert!(text.contains("part-") && !text.contains("numRecords"));
            let mut damaged = bytes.to_vec();
            damaged[bytes.len() / 2] ^= 1;
            cloud.world.lock().plant(&key, damaged);
        }
        let report = cloud.invoke(Function::Vacuum, nightly_job()).await.unwrap();
        assert_eq!(
            (&report["outcome"], &report["files_deleted"]),
            (&json!("done"), &json!(0))
        );
    });
}

#[test]
fn a_function_checkpoints_a_long_log_in_steps_with_its_statistics() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        cloud.world.lock().append(DAYS[0]);
        plant_commits(&cloud, 2..3_500);
        let report = cloud.invoke(Function::Vacuum, nightly_job()).await.unwrap();
        assert_eq!(report["log"]["checkpoint"], 3_499);
        let inner = cloud.world.lock();
        for version in [1_000, 3_000, 3_499] {
            let checkpoint = &inner.objects[&format!("{LOG}{version:020}.checkpoint.parquet")].0;
            assert!(checkpoint.windows(10).any(|bytes| bytes == b"numRecords"));
        }
    });
}

#[test]
fn the_ledger_stays_small_and_still_finds_work_in_a_partition_that_it_dropped() {
    for partitions in [20_000, 320_000] {
        run(async {
            let cloud = Cloud::new(1, json!({"dredger.coldAfter": "1h"}));
            cloud.lock().delivers = false;
            let add = |day: u32, name: &str| {
                format!(
                    r#"{{"add":{{"path":"{day}{name}","partitionValues":{{"day":"{day}"}},"size":9}}}}"#
                ) + "\n"
            };
            cloud.world.lock().plant(
                &commit_key(1),
                (0..partitions).map(|day| add(day, "a")).collect::<String>(),
            );
            cloud.count(1).await;
            let dropped = (0..).find(|day: &u32| {
                !cloud
                    .ledger()
                    .partitions
                    .contains_key(&vec![Some(day.to_string())])
            });
            let dropped = dropped.unwrap();
            cloud.world.lock().plant(&commit_key(2), add(dropped, "b"));
            cloud.count(2).await;

            let ledger = cloud.ledger();
            assert_eq!(
                (
                    ledger.commit,
                    ledger.forgotten.files + ledger.partitions.len() as u64
                ),
                (2, partitions as u64 + 1)
            );
            assert!(cloud.world.lock().objects[&Cloud::ledger_key()].0.len() < 100_000);
            if partitions == 20_000 {
                sleep(DAY / 12).await;
                cloud.sweep().await;
                assert_eq!(
                    cloud.jobs()[0]["partitions"],
                    json!([[dropped.to_string()]])
                );
            }
        });
    }
}
