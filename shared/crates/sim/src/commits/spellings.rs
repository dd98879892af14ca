//! Logs that are legal but odd, on which a careless reading would lose or double rows.

use dredger_base::DAY;
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{DAYS, TABLE, commit_key, info, run};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

/// A table with three files, and the `add` of one of them.
fn three_files() -> (Cloud, Value) {
    let cloud = Cloud::new(
        1,
        json!({"delta.checkpointInterval": "1", "dredger.writers": "conditional"}),
    );
    (0..3).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
    let add = Value::clone(
        cloud
            .world
            .lock()
            .model
            .latest()
            .files
            .values()
            .next()
            .unwrap(),
    );
    (cloud, add)
}

#[test]
fn a_file_removed_under_another_spelling_is_neither_rewritten_nor_checkpointed() {
    run(async {
        let (cloud, add) = three_files();
        let path = add["path"].as_str().unwrap();
        cloud
            .world
            .lock()
            .commit(&[json!({"remove": {"path": path.replace('=', "%3D"), "dataChange": true}})]);
        let report = cloud
            .world
            .table()
            .maintain(&Options::default())
            .await
            .unwrap();
        assert!(report.compact.files_removed == 2 && report.compact.warnings[0].starts_with(path));
        assert!(
            report
                .log
                .is_some_and(|log| log.checkpoint.is_none() && log.warnings.len() == 1)
        );
    });
}

#[test]
fn a_file_that_is_live_twice_is_left_alone() {
    run(async {
        let (cloud, mut add) = three_files();
        add["path"] = format!("s3://my-lake/{TABLE}{}", add["path"].as_str().unwrap()).into();
        cloud.world.lock().commit(&[json!({"add": add})]);
        let report = cloud
            .world
            .table()
            .compact(&Options::default())
            .await
            .unwrap();
        assert_eq!((report.files_removed, report.warnings.len()), (2, 2));
    });
}

#[test]
fn values_under_an_unknown_partition_name_keep_their_files_apart() {
    run(async {
        let (cloud, _) = three_files();
        let add = |n: u8| json!({"add": {"path": n.to_string(), "size": 9, "partitionValues": {"renamed": (n % 2).to_string()}}});
        let commit = (0..4).map(|n| format!("{}\n", add(n))).collect::<String>();
        cloud.world.lock().plant(&commit_key(4), commit);
        let report = cloud
            .world
            .table()
            .compact(&options_with(|it| it.dry_run = true))
            .await
            .unwrap();
        assert_eq!(report.partitions, 3);
    });
}

#[test]
fn vacuum_keeps_a_file_that_only_the_latest_checkpoint_knows() {
    run(async {
        let (cloud, _) = three_files();
        let actions = cloud.world.lock().appending(DAYS[1]);
        sleep(8 * DAY).await;
        cloud.world.lock().commit(&actions);
        cloud.world.lock().append(DAYS[2]);
        let options = options_with(|it| it.partitions = vec!["day=none".into()]);
        assert_eq!(
            cloud
                .world
                .table()
                .maintain(&options)
                .await
                .unwrap()
                .log
                .unwrap()
                .checkpoint,
            Some(5)
        );
        cloud.world.lock().commit_as(4, &[info("WRITE")]);
        assert_eq!(
            cloud
                .world
                .table()
                .vacuum(&options)
                .await
                .unwrap()
                .files_deleted,
            0
        );
    });
}

#[test]
fn vacuum_frees_a_removed_file_without_an_extension_after_its_tombstone_is_shed() {
    run(async {
        let (cloud, mut add) = three_files();
        add["path"] = "20260101_000000_00001_trino".into();
        cloud
            .world
            .lock()
            .write(&format!("{TABLE}20260101_000000_00001_trino"), "");
        cloud.world.lock().commit(&[json!({"add": add})]);
        cloud.world.lock().commit(&[json!({"remove": add})]);
        sleep(8 * DAY).await;
        let table = cloud.world.table();
        let now = cloud.world.lock().now();
        assert!(dredger_delta::checkpoint_latest(&table, now).await.unwrap());
        assert_eq!(
            table
                .vacuum(&Options::default())
                .await
                .unwrap()
                .deleted
                .removed
                .files,
            1
        );
    });
}
