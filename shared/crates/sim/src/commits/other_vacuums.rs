//! Another engine vacuums the table while our outputs wait for their commit.

use dredger_ops::{CompactOutcome, CompactReport, Maintain, Options};
use dredger_sim_world::{DAYS, Hook, Inner, run};
use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::tables::Tables;

/// The first read of an output in the first partition, which is its look-up.
const LOOK_UP: &str = "GET tables/events/day=2026-01-01/dredger-";
const COMMIT: &str = "PUT tables/events/_delta_log/";

/// Compacts two partitions of three files. Also returns how many outputs are left in the store.
async fn compact_with(hook: Hook) -> (CompactReport, usize) {
    let cloud = Cloud::new(1, json!({"dredger.writers": "conditional"}));
    for day in &DAYS[..2] {
        for _ in 0..3 {
            cloud.world.lock().append(day);
        }
    }
    cloud.world.lock().hooks.push(hook);
    let table = cloud.world.table();
    let report = table.compact(&Options::default()).await.unwrap();
    let inner = cloud.world.lock();
    assert!(inner.hooks.is_empty());
    assert_eq!(inner.model.violations, Vec::<String>::new());
    let outputs = inner.objects.keys().filter(|key| key.contains("dredger-"));
    (report, outputs.count())
}

fn starting_a_vacuum(parameters: Value) -> Hook {
    let info =
        json!({"commitInfo": {"operation": "VACUUM START", "operationParameters": parameters}});
    let start = move |inner: &mut Inner| {
        inner.commit(&[info]);
    };
    (COMMIT, Box::new(start))
}

#[test]
fn a_missing_output_drops_only_its_own_merge() {
    let delete = |inner: &mut Inner| {
        inner
            .objects
            .retain(|key, _| !key.contains("day=2026-01-01/dredger-"));
    };
    let (report, outputs) = run(compact_with((LOOK_UP, Box::new(delete))));
    assert_eq!((report.files_removed, report.conflicts, outputs), (3, 1, 1));
    assert!(report.warnings[0].contains("vacuum"));
}

#[test]
fn nothing_is_committed_after_the_start_of_a_vacuum_with_a_short_retention() {
    for parameters in [
        json!({"specifiedRetentionMillis": "0", "defaultRetentionMillis": "604800000"}),
        json!({"specifiedRetentionMillis": 60_000, "defaultRetentionMillis": 604_800_000}),
        json!({"defaultRetentionMillis": 0}),
        json!({}),
    ] {
        let (report, outputs) = run(compact_with(starting_a_vacuum(parameters)));
        assert_eq!((report.outcome, outputs), (CompactOutcome::Conflict, 0));
        assert_eq!(report.warnings.len(), 1);
    }
}

#[test]
fn a_vacuum_with_a_long_retention_is_rebased_over() {
    for parameters in [
        json!({"specifiedRetentionMillis": "86400000", "defaultRetentionMillis": "0"}),
        json!({"defaultRetentionMillis": 604_800_000}),
    ] {
        let (report, outputs) = run(compact_with(starting_a_vacuum(parameters)));
        assert_eq!((report.outcome, outputs), (CompactOutcome::Committed, 2));
    }
}
