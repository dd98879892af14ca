//! Guards against a wrong clock, dear storage classes, missing files and progress that was not made.

use std::time::Duration;

use dredger_base::{DAY, HOUR};
use dredger_ops::{Maintain, Options, VacuumOutcome};
use dredger_sim_world::{DAYS, LOG, TABLE, run};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

fn overwrite(cloud: &Cloud) {
    let mut inner = cloud.world.lock();
    let actions = inner.overwriting();
    inner.commit(&actions);
}

#[test]
fn a_fast_clock_deletes_nothing_that_is_retained() {
    run(async {
        let cloud = Cloud::new(1, json!({"delta.deletedFileRetentionDuration": "1 hour"}));
        cloud.world.lock().append(DAYS[0]);
        overwrite(&cloud);
        sleep(HOUR - Duration::from_secs(300)).await;

        cloud.world.lock().clock_lead = Duration::from_secs(600);
        assert_eq!(
            cloud
                .world
                .table()
                .vacuum(&Options::default())
                .await
                .unwrap()
                .files_deleted,
            0
        );
        cloud.world.lock().clock_lead = 8 * DAY;
        let error = cloud
            .world
            .table()
            .maintain(&Options::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains("clock"), "{error}");
        let inner = cloud.world.lock();
        assert_eq!(inner.count("DELETE") + inner.count("PUT"), 0);
    });
}

#[test]
fn automatic_work_does_not_read_files_of_another_storage_class() {
    run(async {
        let cloud = Cloud::new(
            1,
            json!({"dredger.minFiles": "3", "dredger.writers": "conditional"}),
        );
        (0..5).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
        let archived = cloud
            .world
            .lock()
            .model
            .latest()
            .needs
            .first()
            .unwrap()
            .clone();
        cloud
            .world
            .lock()
            .objects
            .get_mut(&archived)
            .unwrap()
            .1
            .storage_class = Some("GLACIER_IR".into());

        let report = cloud
            .world
            .table()
            .compact(&options_with(|it| it.auto = true))
            .await
            .unwrap();

        assert_eq!(
            (report.files_removed, cloud.world.lock().count(&archived)),
            (4, 0)
        );
        assert!(report.warnings[0].contains("GLACIER_IR"));
        assert_eq!(
            cloud
                .world
                .table()
                .compact(&Options::default())
                .await
                .unwrap()
                .files_removed,
            2
        );
    });
}

#[test]
fn no_untracked_file_is_deleted_while_a_live_one_is_missing() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        cloud.world.lock().append(DAYS[0]);
        overwrite(&cloud);
        (0..3_000).for_each(|n| {
            cloud
                .world
                .lock()
                .plant(&format!("{TABLE}a/{n}.parquet"), "")
        });
        let live = cloud
            .world
            .lock()
            .model
            .latest()
            .needs
            .first()
            .unwrap()
            .clone();
        let object = cloud.world.lock().objects.remove(&live).unwrap();
        sleep(8 * DAY).await;

        let report = cloud
            .world
            .table()
            .vacuum(&Options::default())
            .await
            .unwrap();
        assert_eq!(
            (report.deleted.removed.files, report.deleted.orphans.files),
            (1, 0)
        );
        assert!(report.warnings[0].contains(&live[TABLE.len()..]));

        cloud.world.lock().objects.insert(live, object);
        assert_eq!(
            cloud
                .world
                .table()
                .vacuum(&Options::default())
                .await
                .unwrap()
                .deleted
                .orphans
                .files,
            3_000
        );
    });
}

/// Removes `count` files that lie under `folder`.
fn remove_files(cloud: &Cloud, folder: &str, count: usize) {
    let mut inner = cloud.world.lock();
    let paths: Vec<String> = (0..count)
        .map(|n| format!("{folder}/{n:05}.parquet"))
        .collect();
    paths
        .iter()
        .for_each(|path| inner.plant(&format!("{TABLE}{path}"), ""));
    let removes: Vec<Value> = paths
        .iter()
        .map(|path| json!({"remove": {"path": path, "dataChange": true}}))
        .collect();
    inner.commit(&removes);
}

#[test]
fn a_resumed_vacuum_records_only_what_all_of_its_runs_covered() {
    for lite in [true, false] {
        run(async {
            let cloud = Cloud::new(1, json!({}));
            remove_files(&cloud, "m", 40_000);
            sleep(DAY).await;
            // These sort before any cursor, and expire between the first run and the second.
            remove_files(&cloud, "a", 5);
            sleep(6 * DAY + HOUR).await;
            let table = cloud.world.table();
            let mut options = options_with(|it| {
                it.lite = lite;
                it.time_limit = Some(Duration::from_secs(2));
            });
            let first = table.vacuum(&options).await.unwrap();
            assert!(
                first.outcome == VacuumOutcome::OutOfTime && first.files_deleted > 0,
                "{first:?}"
            );
            sleep(DAY).await;

            (options.resume_from, options.time_limit) = (first.cursor, None);
            assert_eq!(
                table.vacuum(&options).await.unwrap().outcome,
                VacuumOutcome::Done
            );

            let recorded = cloud.world.lock().objects[&format!("{LOG}_last_vacuum_info")]
                .0
                .clone();
            assert_eq!(
                recorded,
                r#"{"latestCommitVersionOutsideOfRetentionWindow":1}"#
            );
            let next = table
                .vacuum(&options_with(|it| it.lite = true))
                .await
                .unwrap();
            assert_eq!(next.files_deleted, 5);
        });
    }
}
