//! Vacuum and log upkeep over random histories, and at their edges.

use std::time::Duration;

use dredger_base::{DAY, HOUR};
use dredger_delta::checkpoint_latest;
use dredger_ops::{Maintain, Options, VacuumOutcome};
use dredger_pipeline::Function;
use dredger_sim_world::{DAYS, Inner, LOG, TABLE, commit_key, run};
use dredger_store::UnfinishedUpload;
use serde_json::json;
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

/// A table whose first version's file was overwritten more than its retention ago.
async fn with_an_expired_file() -> (Cloud, String) {
    let cloud = Cloud::new(1, json!({"dredger.writers": "conditional"}));
    let key = {
        let mut inner = cloud.world.lock();
        inner.append(DAYS[0]);
        let (key, actions) = (
            inner.model.latest().needs.first().unwrap().clone(),
            inner.overwriting(),
        );
        inner.commit(&actions);
        key
    };
    sleep(8 * DAY).await;
    (cloud, key)
}

async fn random_history(seed: u64) {
    let hours = [2, 24, 72][seed as usize % 3];
    let cloud = Cloud::new(
        seed,
        json!({
            "delta.deletedFileRetentionDuration": format!("{hours} hours"), "delta.logRetentionDuration": "2 days",
            "delta.checkpointInterval": "3", "dredger.writers": "conditional",
        }),
    );
    let (world, table, mut options) = (&cloud.world, cloud.world.table(), Options::default());
    // A longer retention than the table's must be honoured in full, though checkpoints have shed its tombstones.
    let retention = HOUR * hours * if seed.is_multiple_of(4) { 2 } else { 1 };
    options
        .settings
        .set("retain", &format!("{}s", retention.as_secs()))
        .unwrap();
    world.lock().model.retention = retention;
    for _ in 0..60 {
        sleep(Duration::from_secs(2)).await;
        match world.pick(0..16) {
            0 | 1 => sleep(HOUR * world.pick(1..40) as u32 + Duration::from_secs(600)).await,
            2 => drop(table.compact(&options).await.unwrap()),
            3 => {
                // As another engine would, keeping only the tombstones within the table's own retention.
                let cutoff = world.lock().now() - HOUR * hours;
                checkpoint_latest(&table, cutoff).await.unwrap();
            }
            4 => drop(world.lock().appending(DAYS[2])),
            5 => {
                let report = table.maintain(&options).await.unwrap();
                let inner = world.lock();
                let (now, margin) = (inner.now(), Duration::from_secs(60));
                let was_committed = |key: &String| {
                    inner
                        .model
                        .versions
                        .iter()
                        .any(|version| version.needs.contains(key))
                };
                let mut left = inner
                    .model
                    .unneeded(&inner.objects, now, retention + margin);
                left.retain(|key| {
                    was_committed(key)
                        || inner.objects[*key].1.modified < now - retention.max(DAY) - margin
                });
                assert_eq!(left, Vec::<&String>::new(), "seed {seed}");
                assert!(
                    report.vacuum.oldest_readable_version.unwrap() as usize
                        <= inner.model.retained(now, retention).start
                );

                let expired = inner
                    .model
                    .retained(now, retention.max(2 * DAY) + DAY + margin)
                    .start;
                let checkpoint = (0..=expired).rev().find(|at| {
                    inner
                        .objects
                        .contains_key(&format!("{LOG}{at:020}.checkpoint.parquet"))
                });
                assert!(
                    !(0..checkpoint.unwrap_or(0))
                        .any(|at| inner.objects.contains_key(&commit_key(at))),
                    "seed {seed}"
                );
            }
            _ => {
                let mut inner = world.lock();
                let actions = inner.anything();
                inner.commit(&actions);
            }
        }
    }
    assert_eq!(
        world.lock().model.violations,
        Vec::<String>::new(),
        "seed {seed}"
    );
}

#[test]
fn every_retained_version_survives_and_nothing_expired_does() {
    (0..60).for_each(|seed| run(random_history(seed)));
}

#[test]
fn a_restore_during_the_listing_saves_its_files() {
    run(async {
        let (cloud, key) = with_an_expired_file().await;
        let restore = |inner: &mut Inner| _ = inner.commit(&inner.restoring(1));
        cloud
            .world
            .lock()
            .hooks
            .push(("PUT state/deleted", Box::new(restore)));
        let report = cloud
            .invoke(
                Function::Vacuum,
                json!({"table": "s3://my-lake/tables/events"}),
            )
            .await
            .unwrap();
        assert_eq!(
            (&report["files_deleted"], cloud.world.lock().hooks.len()),
            (&json!(0), 0)
        );
        assert!(cloud.world.lock().objects.contains_key(&key));
    });
}

#[test]
fn a_key_that_is_used_again_is_kept_until_its_new_object_is_old() {
    for lite in [true, false] {
        run(async {
            let (cloud, key) = with_an_expired_file().await;
            cloud.world.lock().plant(&key, "not yet committed");
            let table = cloud.world.table();
            let mut options = options_with(|it| it.lite = lite);
            assert_eq!(table.vacuum(&options).await.unwrap().files_deleted, 0);

            // A lite vacuum finds it only if no progress was recorded.
            sleep(8 * DAY).await;
            options.lite = true;
            assert_eq!(table.vacuum(&options).await.unwrap().files_deleted, 1);
        });
    }
}

#[test]
fn a_lite_vacuum_lists_only_where_its_files_lie() {
    run(async {
        let (cloud, _) = with_an_expired_file().await;
        for number in 0..30_000 {
            let key = format!("{TABLE}day={}/z{number}.parquet", DAYS[0]);
            cloud.world.lock().plant(&key, "");
        }
        let options = options_with(|it| it.lite = true);
        let report = cloud.world.table().vacuum(&options).await.unwrap();
        assert_eq!(report.files_deleted, 1);
        assert!(cloud.world.lock().count("LIST") < 12);
    });
}

#[test]
fn a_key_that_cannot_be_deleted_is_reported() {
    run(async {
        let (cloud, key) = with_an_expired_file().await;
        cloud.world.lock().undeletable = Some(key.clone());
        let report = cloud
            .world
            .table()
            .vacuum(&Options::default())
            .await
            .unwrap();
        assert_eq!(
            (
                report.outcome,
                report.files_deleted,
                &report.failures[0].file
            ),
            (VacuumOutcome::Failed, 0, &key)
        );
    });
}

#[test]
fn only_stale_uploads_under_the_table_are_aborted() {
    run(async {
        let (cloud, _) = with_an_expired_file().await;
        let now = cloud.world.lock().now();
        let upload = |(id, folder, age): (&str, &str, Duration)| UnfinishedUpload {
            key: format!("{folder}x"),
            id: id.into(),
            started: now - age,
        };
        cloud.world.lock().uploads = [
            ("stale", TABLE, 8 * DAY),
            ("young", TABLE, HOUR),
            ("other", "tables/x/", 8 * DAY),
        ]
        .map(upload)
        .into();
        assert_eq!(
            cloud
                .world
                .table()
                .vacuum(&Options::default())
                .await
                .unwrap()
                .uploads_aborted,
            1
        );
        assert_eq!(
            cloud
                .world
                .lock()
                .uploads
                .iter()
                .map(|upload| &upload.id)
                .collect::<Vec<_>>(),
            ["young", "other"]
        );
    });
}

#[test]
fn the_function_carries_on_from_its_cursor_and_spares_a_nested_table() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        (0..30_000).for_each(|n| {
            cloud
                .world
                .lock()
                .write(&format!("{TABLE}old/{n:05}.parquet"), "")
        });
        (0..6_000).for_each(|n| {
            cloud.world.lock().write(
                &format!("{TABLE}sub/{}{n:05}.parquet", ["A", "z"][n % 2]),
                "",
            )
        });
        cloud
            .world
            .lock()
            .write(&format!("{TABLE}sub/_delta_log/{:020}.json", 0), "");
        sleep(8 * DAY).await;
        cloud.lock().time_limit = Duration::from_millis(1_500);
        cloud.post(Function::Sweep, json!({"task": "vacuum"})).await;
        cloud.drain().await;

        let left = |folder: &str| {
            cloud
                .world
                .lock()
                .objects
                .keys()
                .filter(|key| key.starts_with(&format!("{TABLE}{folder}")))
                .count()
        };
        assert_eq!((left("old/"), left("sub/")), (0, 6_001));
        let shared = cloud.lock();
        assert!(
            shared
                .sent
                .iter()
                .filter(|sent| sent.to == Function::Vacuum)
                .count()
                > 2
                && shared.timeouts == 0
        );
    });
}

#[test]
fn automatic_runs_never_go_below_the_table_or_a_day_without_consent() {
    run(async {
        let job = json!({"table": "s3://my-lake/tables/events", "reason": "schedule"});
        let cloud = Cloud::new(
            1,
            json!({"dredger.retain": "1h", "dredger.allowShortRetention": "true"}),
        );
        assert_eq!(
            cloud.invoke(Function::Vacuum, job.clone()).await.unwrap()["retention_seconds"],
            7 * 86_400
        );

        cloud.world.lock().create(
            json!({"delta.deletedFileRetentionDuration": "2 hours", "dredger.retain": "1h"}),
        );
        assert!(
            cloud
                .invoke(Function::Vacuum, job.clone())
                .await
                .unwrap_err()
                .to_string()
                .contains("allowShortRetention")
        );

        cloud
            .world
            .lock()
            .create(json!({"delta.deletedFileRetentionDuration": "2 hours", "dredger.allowShortRetention": "true"}));
        assert_eq!(
            cloud.invoke(Function::Vacuum, job).await.unwrap()["retention_seconds"],
            7_200
        );
    });
}
