//! Logs and ledgers that are beyond the limits, or that point where they should not.

use dredger_base::{COMMIT_BYTES, LEDGER_BYTES};
use dredger_delta::{Location, locate};
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{DAYS, TABLE, commit_key, run};
use serde_json::json;

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

#[test]
fn a_path_is_decoded_exactly_once() {
    run(async {
        let table = Cloud::new(1, json!({})).world.table();
        let cases = [
            (
                "p=a%253Ab/x+y%20z.parquet",
                "tables/events/p=a%3Ab/x+y z.parquet",
            ),
            (
                "ts=2026-01-01 10:00/x",
                "tables/events/ts=2026-01-01 10:00/x",
            ),
            ("S3A://my-lake/tables/other/x", "tables/other/x"),
        ];
        cases.into_iter().for_each(|(path, key)| {
            assert_eq!(locate(&table, path).unwrap(), Location::Key(key.into()))
        });
        ["", "100%", "%zz", "%ff", "a%00"]
            .into_iter()
            .for_each(|path| assert!(locate(&table, path).is_err(), "{path}"));
    });
}

#[test]
fn a_path_that_leads_outside_is_never_requested() {
    for path in [
        "../../secret/x",
        "%2E%2E/%2E%2E/secret/x",
        "s3://my-lake/secret/x",
        "s3://my-lake/tables/../secret/x",
        "s3://other/tables/secret",
        "file:///secret",
    ] {
        run(async {
            let cloud = Cloud::new(1, json!({}));
            (0..2).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
            cloud.world.lock().commit(&[
                json!({"add": {"path": path, "partitionValues": {"day": DAYS[0]}, "size": 9}}),
            ]);
            let report = cloud
                .world
                .table()
                .compact(&Options::default())
                .await
                .unwrap();
            assert!(
                report.failures[0].file == path && report.failures[0].error.contains("outside"),
                "{report:?}"
            );
            assert_eq!(
                (report.files_removed, cloud.world.lock().count("secret")),
                (2, 0)
            );
        });
    }
}

#[test]
fn a_commit_over_the_limit_is_refused_unread() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        cloud.world.lock().append(DAYS[0]);
        cloud
            .world
            .lock()
            .objects
            .get_mut(&commit_key(1))
            .unwrap()
            .1
            .size = COMMIT_BYTES + 1;
        let error = cloud
            .world
            .table()
            .compact(&Options::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("over the limit") && error.contains(&commit_key(1)[TABLE.len()..]),
            "{error}"
        );
        assert_eq!(cloud.world.lock().count(&commit_key(1)), 0);
    });
}

#[test]
fn a_ledger_that_is_oversized_or_from_a_later_release_is_rebuilt() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        cloud.count(0).await;
        let first = cloud.ledger();
        let mut later = json!(first);
        later["version"] = 2.into();
        cloud
            .world
            .lock()
            .write(&Cloud::ledger_key(), later.to_string());
        cloud.count(0).await;
        let rebuilt = cloud.ledger();
        assert!(rebuilt.rebuilt > first.rebuilt);

        cloud
            .world
            .lock()
            .objects
            .get_mut(&Cloud::ledger_key())
            .unwrap()
            .1
            .size = LEDGER_BYTES + 1;
        tokio::time::sleep(dredger_base::HOUR).await;
        cloud.count(0).await;
        assert!(cloud.ledger().rebuilt > rebuilt.rebuilt);
    });
}

#[test]
fn a_table_too_large_to_plan_at_once_is_planned_in_rounds() {
    run(async {
        let cloud = Cloud::new(1, json!({}));
        let add = |n: u32| {
            format!(
                "{}\n",
                json!({"add": {"path": n.to_string(), "partitionValues": {"day": (n % 50).to_string()}, "size": 9}})
            )
        };
        let commit: String = (0..70_000).map(add).collect();
        cloud.world.lock().plant(&commit_key(1), commit);
        let report = cloud
            .world
            .table()
            .compact(&options_with(|it| {
                it.dry_run = true;
                it.memory = Some(64 << 20);
            }))
            .await
            .unwrap();
        assert_eq!(
            (report.files_before, report.files_removed, report.partitions),
            (70_000, 70_000, 50)
        );
        assert_eq!(cloud.world.lock().count(".tmp/"), 2);
    });
}
