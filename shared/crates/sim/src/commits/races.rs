//! One race at a time, at the moment that matters.

use std::time::Duration;

use dredger_base::Result;
use dredger_ops::{CompactOutcome, CompactReport, Maintain, Options};
use dredger_pipeline::Function;
use dredger_sim_world::{DAYS, Inner, commit_key, run};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cloud::Cloud;
use crate::tables::{Tables, options_with};

fn with_files(days: &[&str], files_each: usize, properties: Value) -> Cloud {
    let cloud = Cloud::new(1, properties);
    days.iter()
        .cycle()
        .take(days.len() * files_each)
        .for_each(|day| _ = cloud.world.lock().append(day));
    cloud
}

/// Compacts two partitions while `rival` acts, just as the first output is uploaded.
async fn compact_against(rival: fn(&mut Inner)) -> (Result<CompactReport>, Cloud) {
    let cloud = with_files(&DAYS[..2], 3, json!({"dredger.writers": "conditional"}));
    cloud.world.lock().hooks.push(("dredger-", Box::new(rival)));
    let report = cloud.world.table().compact(&Options::default()).await;
    assert_eq!(cloud.world.lock().model.violations, Vec::<String>::new());
    (report, cloud)
}

fn commit(inner: &mut Inner, actions: fn(&mut Inner) -> Vec<Value>) {
    let actions = actions(inner);
    inner.commit(&actions);
}

fn outputs(cloud: &Cloud) -> usize {
    cloud
        .world
        .lock()
        .objects
        .keys()
        .filter(|key| key.contains("dredger-"))
        .count()
}

#[test]
fn an_append_is_rebased_over() {
    let (report, _) = run(compact_against(|inner| {
        commit(inner, |inner| inner.appending(DAYS[0]))
    }));
    let report = report.unwrap();
    assert_eq!(
        (report.version, report.files_removed, report.conflicts),
        (Some(8), 6, 0)
    );
}

#[test]
fn a_touched_input_drops_only_its_own_merge() {
    for rival in [
        |inner: &mut Inner| commit(inner, Inner::deleting),
        |inner: &mut Inner| commit(inner, Inner::updating),
    ] {
        let (report, cloud) = run(compact_against(rival));
        let report = report.unwrap();
        assert_eq!(
            (report.files_removed, report.conflicts, outputs(&cloud)),
            (3, 1, 1)
        );
    }
}

#[test]
fn losing_everything_is_an_outcome_and_leaves_no_files() {
    let (report, cloud) = run(compact_against(|inner| commit(inner, Inner::overwriting)));
    assert_eq!(
        (report.unwrap().outcome, outputs(&cloud)),
        (CompactOutcome::Conflict, 0)
    );
}

#[test]
fn a_new_schema_means_a_new_plan() {
    let (report, cloud) = run(compact_against(|inner| {
        commit(inner, |inner| inner.growing_schema())
    }));
    let report = report.unwrap();
    assert_eq!(
        (
            report.outcome,
            report.files_removed,
            report.conflicts,
            outputs(&cloud)
        ),
        (CompactOutcome::Committed, 6, 2, 2)
    );
}

#[test]
fn nothing_is_committed_to_a_table_that_was_replaced() {
    let (report, cloud) = run(compact_against(|inner| {
        let files: Vec<_> = inner
            .objects
            .clone()
            .into_iter()
            .filter(|(key, _)| key.contains("part-"))
            .collect();
        inner.create(json!({}));
        inner.objects.extend(files);
        (0..6).for_each(|_| _ = inner.append(DAYS[0]));
    }));
    assert!(report.unwrap_err().to_string().contains("replaced"));
    assert_eq!(cloud.world.lock().model.versions.len(), 7);
}

#[test]
fn a_commit_of_ours_settles_before_it_is_counted_or_built_on() {
    run(async {
        let cloud = with_files(&DAYS[..1], 3, json!({}));
        let (table, started) = (cloud.world.table(), Instant::now());
        let rival = cloud.world.lock().appending(DAYS[0]);
        cloud.count(3).await;
        assert_eq!(
            table.compact(&Options::default()).await.unwrap().version,
            Some(4)
        );
        assert!(
            started.elapsed() < Duration::from_secs(5),
            "a run never waits after its last commit"
        );
        cloud.count(4).await;
        assert_eq!(cloud.ledger().commit, 3);

        let overwrite = async {
            sleep(Duration::from_secs(8)).await;
            cloud.world.lock().commit_as(4, &rival);
        };
        let all = options_with(|it| it.all = true);
        let (report, ()) = tokio::join!(table.compact(&all), overwrite);
        assert_eq!(
            (
                report.unwrap().files_removed,
                cloud.world.lock().model.violations.len()
            ),
            (4, 0)
        );
    });
}

#[test]
fn a_fast_clock_does_not_shorten_settling() {
    run(async {
        let cloud = with_files(&DAYS[..1], 3, json!({}));
        cloud.lock().delivers = false;
        cloud.world.lock().clock_lead = Duration::from_secs(30);
        let table = cloud.world.table();
        cloud.count(3).await;
        table.compact(&Options::default()).await.unwrap();
        let committed = Instant::now();

        cloud.count(4).await;
        assert_eq!(cloud.ledger().commit, 3);
        table.compact(&Options::default()).await.unwrap();
        assert!(committed.elapsed() > Duration::from_secs(9));
    });
}

#[test]
fn a_warm_function_reads_only_the_new_commits() {
    run(async {
        let cloud = with_files(&DAYS[..1], 20, json!({"dredger.writers": "conditional"}));
        let job = json!({"table": "s3://my-lake/tables/events"});
        cloud.invoke(Function::Compact, job.clone()).await.unwrap();
        cloud.world.lock().append(DAYS[0]);
        cloud.world.lock().requests.clear();
        assert_eq!(
            cloud.invoke(Function::Compact, job).await.unwrap()["files_removed"],
            2
        );
        let inner = cloud.world.lock();
        let read: Vec<_> = (0..24)
            .filter(|version| inner.count(&format!("GET {}", commit_key(*version))) > 0)
            .collect();
        assert_eq!(read, [21, 22]);
    });
}

#[test]
fn a_backlog_too_large_for_one_invocation_is_cleared_by_several() {
    for (all, order) in [(false, "none"), (true, "none"), (false, "id")] {
        run(async {
            let cloud = with_files(
                &DAYS[..1],
                0,
                json!({"dredger.writers": "conditional", "dredger.sort": order}),
            );
            let actions: Vec<Value> = (0..1_500)
                .flat_map(|_| cloud.world.lock().appending(DAYS[0]))
                .collect();
            cloud.world.lock().commit(&actions);
            cloud.lock().time_limit = Duration::from_secs(5);
            cloud
                .post(
                    Function::Compact,
                    json!({"table": "s3://my-lake/tables/events", "all": all}),
                )
                .await;
            cloud.drain().await;
            let (hops, inner) = (cloud.jobs().len(), cloud.world.lock());
            assert!(
                (3..40).contains(&hops)
                    && inner.model.latest().files.len()
                        <= if order == "none" { hops } else { 4 * hops },
                "{all} {order}: {hops} hops, {} files",
                inner.model.latest().files.len()
            );
            assert_eq!(
                (cloud.lock().timeouts, inner.model.violations.len()),
                (0, 0)
            );
        });
    }
}
