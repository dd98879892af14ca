//! The lock table, a writer that uses it as Spark does, and what Dredger must do beside that writer.

use std::time::Duration;

use dredger_base::{DAY, ErrorKind, HOUR};
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{LOG, URL, World, commit_key, run};
use dredger_store::Claim;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::tables::{Tables, options_with};

/// With three small files, and a fourth whose writer died after its claim.
fn world_with_a_pending_commit() -> World {
    let world = World::new(0);
    let mut inner = world.lock();
    inner.create(json!({"dredger.writers": "dynamodb"}));
    (0..3).for_each(|_| _ = inner.append("2026-01-01"));
    let actions = inner.appending("2026-01-01");
    inner.claim(4, &actions).unwrap();
    drop(inner);
    world
}

#[test]
fn a_vacuum_recovers_a_pending_commit_before_it_takes_the_files_for_orphans() {
    run(async {
        let world = world_with_a_pending_commit();
        sleep(10 * DAY).await;

        let report = world.table().vacuum(&Options::default()).await.unwrap();

        let inner = world.lock();
        assert_eq!(
            (report.files_deleted, inner.model.latest().files.len()),
            (0, 4)
        );
        assert!(
            inner
                .claims
                .values()
                .all(|claim| claim.is_complete && claim.expires.is_some())
        );
        assert_eq!(inner.model.violations, [""; 0]);
    });
}

#[test]
fn a_young_claim_is_left_to_its_writer_for_a_minute() {
    run(async {
        let world = world_with_a_pending_commit();
        let started = Instant::now();

        let report = world.table().compact(&Options::default()).await.unwrap();

        assert!(
            report
                .warnings
                .iter()
                .any(|it| it.contains("was recovered"))
        );
        assert!(started.elapsed() > Duration::from_secs(59));
        assert_eq!((report.version, report.files_removed), (Some(5), 4));
        let inner = world.lock();
        assert_eq!(
            inner
                .claims
                .values()
                .filter(|claim| claim.is_complete)
                .count(),
            2
        );
        assert!(!inner.objects.keys().any(|key| key.contains(".tmp/")));
    });
}

#[test]
fn a_dry_run_only_reports_a_pending_commit() {
    run(async {
        let world = world_with_a_pending_commit();
        sleep(HOUR).await;
        let options = options_with(|it| it.dry_run = true);

        let report = world.table().maintain(&options).await.unwrap();

        for warnings in [report.compact.warnings, report.vacuum.warnings] {
            assert!(
                warnings.iter().any(|it| it.contains("commit 4 is pending")),
                "{warnings:?}"
            );
        }
        assert_eq!(world.lock().model.versions.len(), 4);
    });
}

#[test]
fn a_claim_that_cannot_be_honoured_stops_all_changes() {
    type Damage = fn(&mut Claim);
    let damages: [(Damage, &str); 5] = [
        (
            |claim| claim.temp_path.push('0'),
            "both of its files are gone",
        ),
        (
            |claim| claim.temp_path = commit_key(0).replace(LOG, ""),
            "names no temporary file",
        ),
        (
            |claim| claim.temp_path = "../_commit_1.json.tmp".into(),
            "names no temporary file",
        ),
        (|claim| claim.is_complete = true, "which the log lacks"),
        (
            |claim| claim.table_url = URL.replace("s3:", "s3a:"),
            "set lock-scheme=s3a",
        ),
    ];
    for (damage, expected) in damages {
        run(async {
            let world = world_with_a_pending_commit();
            world.lock().claims.values_mut().for_each(damage);
            sleep(10 * DAY).await;
            let before = world.lock().objects.clone();

            let compacted = world
                .table()
                .compact(&Options::default())
                .await
                .unwrap_err();
            let vacuumed = world.table().vacuum(&Options::default()).await.unwrap_err();

            for error in [compacted, vacuumed] {
                assert_eq!(error.kind(), ErrorKind::Refused);
                assert!(error.to_string().contains(expected), "{error}");
            }
            assert!(world.lock().objects == before);
        });
    }
}

#[test]
fn a_commit_that_spark_made_through_another_lock_table_stops_all_changes() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().tidy_lock();
        world.lock().claims.clear();

        let error = world
            .table()
            .compact(&Options::default())
            .await
            .unwrap_err();

        assert!(error.to_string().contains("set lock-table"), "{error}");
    });
}

#[test]
fn a_pending_commit_that_has_lost_its_version_is_kept_and_reported() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().append("2026-01-02");
        sleep(10 * DAY).await;
        let before = world.lock().objects.clone();

        let error = world.table().vacuum(&Options::default()).await.unwrap_err();

        assert!(
            error.to_string().contains("a writer beside the lock"),
            "{error}"
        );
        assert!(world.lock().objects == before);
    });
}

#[test]
fn sparks_scheme_is_never_guessed_and_a_wrong_one_can_be_corrected() {
    run(async {
        let world = world_with_a_pending_commit();
        world.lock().tidy_lock();
        sleep(2 * DAY).await;
        world.lock().tidy_lock();
        let mut options = options_with(|it| it.all = true);

        let error = world.table().compact(&options).await.unwrap_err();
        assert!(error.to_string().contains("lock-scheme"), "{error}");

        for scheme in ["s3", "s3a"] {
            options.settings.set("lock-scheme", scheme).unwrap();
            options
                .settings
                .set("sort", if scheme == "s3" { "none" } else { "id" })
                .unwrap();
            assert_eq!(world.table().compact(&options).await.unwrap().commits, 1);
        }
    });
}

#[test]
fn a_temporary_file_that_we_left_is_not_taken_for_sparks() {
    run(async {
        let world = World::new(0);
        world.lock().create(json!({"dredger.writers": "dynamodb"}));
        (0..3).for_each(|_| _ = world.lock().append("2026-01-01"));
        world
            .lock()
            .plant(&format!("{LOG}.tmp/{:020}.json.dredger-1", 3), "{}");

        assert_eq!(
            world
                .table()
                .compact(&Options::default())
                .await
                .unwrap()
                .commits,
            1
        );
    });
}

#[test]
fn log_upkeep_deletes_sparks_old_temporary_files_but_the_newest() {
    run(async {
        let world = world_with_a_pending_commit();
        for version in 5..8 {
            let mut inner = world.lock();
            inner.tidy_lock();
            let actions = inner.appending("2026-01-01");
            inner.claim(version, &actions).unwrap();
        }
        world.lock().tidy_lock();
        let temp_files = || {
            Vec::from_iter(
                world
                    .lock()
                    .objects
                    .keys()
                    .filter(|key| key.contains(".tmp/"))
                    .cloned(),
            )
        };
        let all = temp_files();

        world.table().maintain(&Options::default()).await.unwrap();
        assert_eq!(temp_files(), all);

        sleep(2 * DAY).await;
        world.table().maintain(&Options::default()).await.unwrap();
        assert_eq!(temp_files(), all[3..]);
    });
}
