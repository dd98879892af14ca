//! A store as awkward as Azure's and OneLake's can be, and the work that must be right on it all the same.

use std::collections::BTreeSet;
use std::time::Duration;

use dredger_base::DAY;
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{TABLE, World, run};
use dredger_store::{Listing, Page};
use futures::TryStreamExt;
use serde_json::json;
use tokio::time::sleep;

use crate::tables::Tables;

pub fn unruly_world(seed: u64) -> World {
    let world = World::new(seed);
    world.lock().is_unruly = true;
    world
}

/// Names around `/`, which is where the orders differ.
fn random_key(world: &World) -> String {
    let names = [
        "a", "a b", "a-", "a.b", "a0", "ab", "abc", "abc-", "abc!d", "é", "_",
    ];
    let depth = world.pick(1..4);
    let path: Vec<&str> = (0..depth)
        .map(|_| names[world.pick(0..names.len() as u64) as usize])
        .collect();
    format!("r/{}", path.join("/"))
}

#[test]
fn a_listing_from_any_key_gives_the_rest_in_byte_order() {
    run(async {
        for seed in 0..40 {
            let world = unruly_world(seed);
            let keys: BTreeSet<String> = (0..60).map(|_| random_key(&world)).collect();
            keys.iter().for_each(|key| world.lock().plant(key, "x"));
            let store = world.folder("r").store;
            for after in (0..10).map(|_| random_key(&world)) {
                let listing = Listing {
                    page_size: 7,
                    ..Listing::everything("r/").after(Some(after.clone()))
                };
                let pages: Vec<Page> = store.list(listing).try_collect().await.unwrap();
                let listed: Vec<&String> = pages
                    .iter()
                    .flat_map(|page| &page.objects)
                    .map(|it| &it.key)
                    .collect();
                let expected: Vec<&String> = keys.iter().filter(|key| **key > after).collect();
                assert_eq!(listed, expected, "seed {seed}, after {after}");
            }
            let mut wanted: Vec<String> = (0..30).map(|_| random_key(&world)).collect();
            wanted.sort();
            let found: Vec<bool> = store
                .look_up(&wanted)
                .await
                .unwrap()
                .iter()
                .map(Option::is_some)
                .collect();
            assert_eq!(
                found,
                Vec::from_iter(wanted.iter().map(|key| keys.contains(key)))
            );
        }
    });
}

#[test]
fn a_vacuum_in_many_runs_takes_every_orphan_and_nothing_of_a_nested_table() {
    run(async {
        let world = unruly_world(1);
        world.lock().create(json!({}));
        world.lock().append("2026-01-01");
        let plant = |path: &str| world.lock().plant(&format!("{TABLE}{path}"), "x");
        // The nested table's files sort on both sides of its log, and its neighbours on both sides of it.
        for number in 0..700 {
            plant(&format!("n/A{number}.parquet"));
            plant(&format!("n/z{number}.parquet"));
        }
        plant("n/_delta_log/00000000000000000000.json");
        plant("old.parquet/readme.txt");
        let keys = || BTreeSet::from_iter(world.lock().objects.keys().cloned());
        let kept = keys();
        for folder in ["n-1", "n.2", "n0", "m"] {
            (0..700).for_each(|number| plant(&format!("{folder}/{number}.parquet")));
        }
        sleep(10 * DAY).await;

        let mut options = Options::default();
        let mut runs = 0;
        loop {
            runs += 1;
            assert!(runs < 100);
            options.time_limit = Some(Duration::from_secs(4));
            let report = world.table().vacuum(&options).await.unwrap();
            assert_eq!(report.failures, []);
            options.resume_from = report.cursor;
            if options.resume_from.is_none() {
                break;
            }
        }

        assert!(runs > 1, "it never had to resume");
        let mut left = keys();
        left.retain(|key| kept.contains(key) || !key.contains("_delta_log/_"));
        assert_eq!(left, kept);
        assert!(
            !world
                .lock()
                .requests
                .contains(&format!("DELETE {TABLE}old.parquet"))
        );
    });
}
