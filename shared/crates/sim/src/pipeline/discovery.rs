//! What the sweep's search for tables costs, and that nothing hides a table from it.

use std::time::Duration;

use dredger_base::HOUR;
use dredger_pipeline::Function;
use dredger_sim_world::{commit_key, run};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cloud::Cloud;

fn plant_table(cloud: &Cloud, prefix: &str) {
    let mut inner = cloud.world.lock();
    let first_commit = inner.objects[&commit_key(0)].0.clone();
    inner.plant(&format!("{prefix}/_delta_log/{:020}.json", 0), first_commit);
}

/// With the table `tables/events`, and 200 folders that are no tables under `tables/raw`.
fn with_raw_folders() -> Cloud {
    let cloud = Cloud::new(1, json!({}));
    cloud.lock().delivers = false;
    (0..200).for_each(|n| {
        cloud
            .world
            .lock()
            .plant(&format!("tables/raw/{}/{n}/data.csv", n % 20), "")
    });
    cloud
}

/// The replies of a sweep's hops.
async fn whole_sweep(cloud: &Cloud, task: &str) -> Vec<Value> {
    cloud.world.lock().requests.clear();
    let mut event = Some(json!({"task": task}));
    let mut replies = Vec::new();
    while let Some(next) = event {
        replies.push(cloud.invoke(Function::Sweep, next).await.unwrap());
        let continuation = cloud.lock().sent.pop_if(|sent| sent.to == Function::Sweep);
        event = continuation.map(|sent| serde_json::from_str(&sent.body).unwrap());
    }
    replies
}

async fn tables_found(cloud: &Cloud, task: &str) -> u64 {
    whole_sweep(cloud, task)
        .await
        .iter()
        .map(|reply| reply["tables"].as_u64().unwrap())
        .sum()
}

#[test]
fn a_folder_too_large_for_an_invocation_hides_no_table() {
    for task in ["compact", "vacuum"] {
        run(async {
            let cloud = Cloud::new(1, json!({}));
            cloud.lock().delivers = false;
            cloud.lock().time_limit = Duration::from_secs(2);
            (0..80_000).for_each(|n| {
                cloud
                    .world
                    .lock()
                    .plant(&format!("tables/a-dump/{n:06}.csv"), "")
            });
            plant_table(&cloud, "tables/a-dump/050000-inner");
            plant_table(&cloud, "tables/z");

            let replies = whole_sweep(&cloud, task).await;

            let total = |field: &str| {
                replies
                    .iter()
                    .map(|reply| reply[field].as_u64().unwrap())
                    .sum::<u64>()
            };
            assert!(
                replies.len() > 2 && replies[replies.len() - 1]["outcome"] == "done",
                "{replies:?}"
            );
            assert_eq!((total("tables"), total("failures")), (3, 0));
        });
    }
}

#[test]
fn a_sweep_that_gets_nowhere_counts_a_failure() {
    run(async {
        let cloud = with_raw_folders();
        cloud.lock().time_limit = Duration::from_secs(60);
        let last_hop = json!({"task": "vacuum", "hops": 200});
        (0..2_000_000)
            .step_by(100)
            .for_each(|n| cloud.world.lock().plant(&format!("tables/{n}/x"), ""));
        let reply = cloud.invoke(Function::Sweep, last_hop).await.unwrap();
        assert_eq!(
            (&reply["outcome"], &reply["failures"]),
            (&json!("out-of-time"), &json!(1))
        );
    });
}

#[test]
fn what_is_excluded_is_listed_only_by_the_nightly_survey() {
    run(async {
        let cloud = with_raw_folders();
        cloud.world.lock().write(
            "state/rules.toml",
            "[[rule]]\npath = 'tables/raw/'\nexclude = true",
        );
        assert_eq!(tables_found(&cloud, "compact").await, 1);
        assert_eq!(cloud.world.lock().count("tables/raw"), 0);
        // An excluded table may borrow files.
        assert_eq!(tables_found(&cloud, "vacuum").await, 1);
        assert_eq!(cloud.world.lock().count("LIST tables/raw/7/7/"), 2);
    });
}

#[test]
fn a_table_that_is_let_back_in_is_found_inside_an_exclusion() {
    run(async {
        let cloud = with_raw_folders();
        plant_table(&cloud, "tables/raw/7/kept");
        let rules = "[[rule]]\npath = 'tables/raw'\nexclude = true\n[[rule]]\npath = 'tables/raw/7/kept'\nexclude = false";
        cloud.world.lock().write("state/rules.toml", rules);
        assert_eq!(tables_found(&cloud, "compact").await, 2);
        assert_eq!(cloud.world.lock().count("tables/raw/8"), 0);
    });
}

#[test]
fn a_large_folder_without_tables_is_searched_daily() {
    for seconds in [120, 2] {
        run(async {
            let cloud = with_raw_folders();
            cloud.lock().time_limit = Duration::from_secs(seconds);
            assert_eq!(tables_found(&cloud, "compact").await, 1);
            assert!(cloud.world.lock().count("LIST tables/raw") > 400);

            plant_table(&cloud, "tables/raw/3/deep");
            plant_table(&cloud, "tables/beside");
            sleep(HOUR).await;
            assert_eq!(tables_found(&cloud, "compact").await, 2);
            assert_eq!(cloud.world.lock().count("LIST tables/raw"), 1);

            assert_eq!(tables_found(&cloud, "vacuum").await, 3);
            assert_eq!(tables_found(&cloud, "compact").await, 3);
            assert!(cloud.world.lock().count("LIST tables/raw") < 60);
        });
    }
}

#[test]
fn a_barren_folder_is_searched_again_after_an_event_or_a_day() {
    for has_event in [true, false] {
        run(async {
            let cloud = with_raw_folders();
            tables_found(&cloud, "compact").await;
            plant_table(&cloud, "tables/raw/3/deep");
            if has_event {
                let key = format!("tables/raw/3/deep/_delta_log/{:020}.json", 0);
                let event =
                    json!({"detail": {"bucket": {"name": "my-lake"}, "object": {"key": key}}});
                cloud.invoke(Function::Count, event).await.unwrap();
            } else {
                sleep(26 * HOUR).await;
            }
            assert_eq!(tables_found(&cloud, "compact").await, 2);
        });
    }
}
