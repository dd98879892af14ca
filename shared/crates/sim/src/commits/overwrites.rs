//! A writer that overwrites our commits long after they land, as delta-rs does under its DynamoDB lock.

use dredger_base::{DAY, HOUR};
use dredger_delta::checkpoint_latest;
use dredger_ops::{Maintain, Options};
use dredger_pipeline::Function;
use dredger_sim_world::{DAYS, TABLE, run};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::Tables;

fn with_ten_appends(properties: Value) -> Cloud {
    let cloud = Cloud::new(1, properties);
    (0..10).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
    cloud
}

fn job() -> Value {
    json!({"table": "s3://my-lake/tables/events"})
}

fn append_over(cloud: &Cloud, version: usize) {
    let mut inner = cloud.world.lock();
    let actions = inner.appending(DAYS[0]);
    inner.commit_as(version, &actions);
}

fn record(cloud: &Cloud, name: &str) -> Option<String> {
    let inner = cloud.world.lock();
    let (bytes, _) = inner
        .objects
        .get(&format!("state/status/{TABLE}{name}.json"))?;
    Some(String::from_utf8_lossy(bytes).into_owned())
}

#[test]
fn no_checkpoint_hides_a_commit_that_overwrites_ours() {
    run(async {
        let cloud = with_ten_appends(json!({}));
        let report = cloud
            .world
            .table()
            .maintain(&Options::default())
            .await
            .unwrap();
        assert_eq!(
            (report.compact.version, report.log.unwrap().checkpoint),
            (Some(11), Some(10))
        );
        append_over(&cloud, 11);
        assert_eq!(cloud.world.lock().model.violations, Vec::<String>::new());
    });
}

#[test]
fn our_own_version_is_checkpointed_once_it_is_two_days_old_or_no_writer_can_overwrite_it() {
    for (writers, wait) in [("any", 2 * DAY + HOUR), ("conditional", HOUR)] {
        run(async {
            let cloud = with_ten_appends(json!({"dredger.writers": writers}));
            cloud
                .world
                .table()
                .compact(&Options::default())
                .await
                .unwrap();
            sleep(wait).await;
            let report = cloud
                .world
                .table()
                .maintain(&Options::default())
                .await
                .unwrap();
            assert_eq!(report.log.unwrap().checkpoint, Some(11));
        });
    }
}

/// Ten files, merged 25 hours ago, in a table that retains them for a day.
async fn compacted_yesterday(writers: &str) -> Cloud {
    let cloud = with_ten_appends(json!({
        "delta.deletedFileRetentionDuration": "1 day", "dredger.retain": "1d", "dredger.writers": writers,
    }));
    let table = cloud.world.table();
    table.compact(&Options::default()).await.unwrap();
    sleep(DAY + HOUR).await;
    cloud
}

/// Returns how many files it deleted.
async fn vacuum_automatically(cloud: &Cloud) -> u64 {
    let job = json!({"table": "s3://my-lake/tables/events", "reason": "schedule"});
    let report = cloud.invoke(Function::Vacuum, job).await.unwrap();
    report["files_deleted"].as_u64().unwrap()
}

#[test]
fn an_automatic_vacuum_keeps_the_inputs_of_a_commit_that_can_be_overwritten() {
    run(async {
        let cloud = compacted_yesterday("any").await;
        assert_eq!(vacuum_automatically(&cloud).await, 0);
        append_over(&cloud, 11);
        assert_eq!(cloud.world.lock().model.violations, Vec::<String>::new());
    });
}

#[test]
fn it_keeps_them_though_a_checkpoint_covers_the_commit() {
    run(async {
        let cloud = compacted_yesterday("any").await;
        let ours = json!({"commitInfo": {"operation": "OPTIMIZE", "engineInfo": "Dredger/0"}});
        cloud.world.lock().commit(&[ours]);
        let now = cloud.world.lock().now();
        checkpoint_latest(&cloud.world.table(), now).await.unwrap();
        assert_eq!(vacuum_automatically(&cloud).await, 0);
    });
}

#[test]
fn it_deletes_them_once_the_commit_cannot_be_overwritten() {
    run(async {
        let conditional = compacted_yesterday("conditional").await;
        assert_eq!(vacuum_automatically(&conditional).await, 10);

        let followed = compacted_yesterday("any").await;
        followed.world.lock().append(DAYS[0]);
        assert_eq!(vacuum_automatically(&followed).await, 10);

        let old = compacted_yesterday("any").await;
        assert_eq!(vacuum_automatically(&old).await, 0);
        sleep(DAY).await;
        assert_eq!(vacuum_automatically(&old).await, 10);
    });
}

#[test]
fn a_manual_vacuum_keeps_them_while_a_writer_may_still_retry() {
    run(async {
        let cloud = with_ten_appends(
            json!({"delta.deletedFileRetentionDuration": "1 minute", "dredger.retain": "1m", "dredger.writers": "any"}),
        );
        let table = cloud.world.table();
        table.compact(&Options::default()).await.unwrap();
        sleep(HOUR / 2).await;
        let report = table.vacuum(&Options::default()).await.unwrap();
        assert_eq!(report.files_deleted, 0);
        assert!(report.warnings[0].contains("commit 11"));
        sleep(HOUR).await;
        assert_eq!(
            table
                .vacuum(&Options::default())
                .await
                .unwrap()
                .files_deleted,
            10
        );
    });
}

#[test]
fn the_first_overwrite_is_reported_and_the_second_stops_the_table() {
    for is_counted_first in [true, false] {
        run(async {
            let cloud = with_ten_appends(json!({}));
            cloud.count(10).await;
            for version in [11, 12] {
                assert_eq!(
                    cloud.invoke(Function::Compact, job()).await.unwrap()["version"],
                    version
                );
                sleep(HOUR).await;
                if is_counted_first {
                    cloud.count(version).await;
                }
                append_over(&cloud, version);
                cloud.count(version).await;
                assert!(
                    record(&cloud, "refusal")
                        .unwrap()
                        .contains(&format!("commit {version} was overwritten"))
                );
            }

            // The ledger is only a cache, so losing it must not start the work again.
            cloud.world.lock().objects.remove(&Cloud::ledger_key());
            for function in [Function::Compact, Function::Vacuum] {
                let error = cloud.invoke(function, job()).await.unwrap_err().to_string();
                assert!(
                    error.contains("work has stopped") && error.contains("overwrites.json"),
                    "{error}"
                );
            }
            cloud
                .world
                .lock()
                .objects
                .retain(|key, _| !key.ends_with("overwrites.json"));
            assert_eq!(
                cloud.invoke(Function::Compact, job()).await.unwrap()["version"],
                13
            );
        });
    }
}

#[test]
fn a_table_that_is_replaced_is_no_overwrite() {
    run(async {
        let cloud = with_ten_appends(json!({}));
        cloud.count(10).await;
        cloud.invoke(Function::Compact, job()).await.unwrap();
        cloud.world.lock().create(json!({}));
        (0..12).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
        cloud.count(12).await;
        assert_eq!(
            (cloud.ledger().commit, record(&cloud, "overwrites")),
            (12, None)
        );
    });
}

/// With work in each of 40 partitions.
fn with_many_partitions(writers: &str) -> Cloud {
    let cloud = Cloud::new(
        1,
        json!({"dredger.writers": writers, "dredger.minFiles": "2"}),
    );
    (0..80).for_each(|n| _ = cloud.world.lock().append(&format!("day{}", n / 2)));
    cloud
}

#[test]
fn under_any_a_table_gets_one_job_at_a_time() {
    let jobs_under = |writers| {
        run(async {
            let cloud = with_many_partitions(writers);
            cloud.lock().delivers = false;
            cloud.sweep().await;
            cloud.jobs().len()
        })
    };
    assert_eq!(jobs_under("any"), 1);
    assert!(jobs_under("conditional") > 1);
}

#[test]
fn under_any_a_long_run_makes_one_commit() {
    let commits_under = |writers| {
        run(async {
            let cloud = with_many_partitions(writers);
            let (table, options) = (cloud.world.table(), Options::default());
            let lose_time = async {
                while cloud.world.lock().count(&format!("PUT {TABLE}day=")) < 3 {
                    sleep(HOUR / 360_000).await;
                }
                tokio::time::advance(HOUR / 6).await;
            };
            let report = futures::join!(table.compact(&options), lose_time)
                .0
                .unwrap();
            assert_eq!(report.files_removed, 80);
            report.commits
        })
    };
    assert_eq!(commits_under("any"), 1);
    assert!(commits_under("conditional") > 1);
}
