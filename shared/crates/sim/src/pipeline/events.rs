//! Every sample in `events/`, and messages that are malformed or lead elsewhere.

use std::path::Path;

use dredger_base::ErrorKind;
use dredger_pipeline::{Function, Mode};
use dredger_sim_world::{DAYS, run};
use serde_json::{Value, json};

use crate::cloud::{Cloud, commit_event, sqs_event};

fn crowded() -> Cloud {
    let cloud = Cloud::new(1, json!({"dredger.minFiles": "3"}));
    cloud.lock().delivers = false;
    (0..4).for_each(|_| _ = cloud.world.lock().append(DAYS[0]));
    cloud
}

#[test]
fn every_sample_event_has_its_effect() {
    let samples: Vec<_> =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../events"))
            .unwrap()
            .collect();
    assert!(samples.len() > 15);
    for path in samples.into_iter().map(|entry| entry.unwrap().path()) {
        let (name, event) = (
            path.file_stem().unwrap().to_str().unwrap(),
            std::fs::read(&path).unwrap(),
        );
        let functions = [
            Function::Count,
            Function::Sweep,
            Function::Compact,
            Function::Vacuum,
        ];
        let function = functions
            .into_iter()
            .find(|function| name.starts_with(&format!("{function:?}-").to_lowercase()))
            .unwrap();
        run(async {
            let cloud = crowded();
            let reply = cloud
                .invoke(function, serde_json::from_slice(&event).unwrap())
                .await
                .unwrap();
            assert_eq!(
                reply.get("batchItemFailures"),
                name.contains("-sqs-").then_some(&json!([])),
                "{name}"
            );
            let inner = cloud.world.lock();
            let (has_effect, should) = match function {
                Function::Count | Function::Sweep => {
                    (cloud.lock().sent.len() == 1, !name.contains("test-event"))
                }
                Function::Compact => (
                    inner.model.latest().files.len() == 1,
                    !name.contains("dry-run"),
                ),
                Function::Vacuum => (inner.count("success.json") == 1, !name.contains("dry-run")),
            };
            assert_eq!(has_effect, should, "{name}: {reply}");
        });
    }
}

#[test]
fn a_malformed_message_fails_alone() {
    run(async {
        let cloud = crowded();
        let oversized =
            json!({"wake": "s3://my-lake/tables/events", "pad": "x".repeat(2 << 20)}).to_string();
        let newer = json!({"version": 2, "wake": "s3://my-lake/tables/events"}).to_string();
        let bodies = [
            "{".into(),
            "[]".into(),
            format!("\u{feff}{}\r\n", commit_event(1)),
            oversized,
            newer,
            "[".repeat(9_999),
        ];
        let reply = cloud
            .invoke(Function::Count, sqs_event(&bodies))
            .await
            .unwrap();
        let failures = |ids: &[&str]| json!({"batchItemFailures": ids.iter().map(|id| json!({"itemIdentifier": id})).collect::<Vec<_>>()});
        assert_eq!(
            (reply, cloud.jobs().len()),
            (failures(&["0", "1", "3", "4", "5"]), 1)
        );

        let bodies = [
            json!({"tabel": "x"}).to_string(),
            cloud.jobs()[0].to_string(),
        ];
        assert_eq!(
            cloud
                .invoke(Function::Compact, sqs_event(&bodies))
                .await
                .unwrap(),
            failures(&["0"])
        );
        assert_eq!(cloud.world.lock().model.latest().files.len(), 1);
    });
}

#[test]
fn tables_outside_the_bucket_and_prefix_are_refused_without_a_request() {
    run(async {
        let cloud = crowded();
        for table in [
            "s3://other/tables/events",
            "s3://my-lake/tables2/x",
            "s3://my-lake/tables/../state",
            "/tables/events",
            "s3://my-lake",
        ] {
            for function in [Function::Compact, Function::Vacuum] {
                let error = cloud
                    .invoke(function, json!({"table": table}))
                    .await
                    .unwrap_err();
                assert!(
                    error.kind() == ErrorKind::Usage && error.to_string().contains("outside"),
                    "{error}"
                );
            }
            cloud
                .invoke(Function::Count, json!({"wake": table}))
                .await
                .unwrap();
        }
        assert_eq!(cloud.world.lock().requests, Vec::<String>::new());
    });
}

#[test]
fn keys_are_found_encoded_or_not() {
    let notification = |key: &str| json!({"Records": [{"s3": {"bucket": {"name": "my-lake"}, "object": {"key": key}}}]});
    let bridged =
        |key: &str| json!({"detail": {"bucket": {"name": "my-lake"}, "object": {"key": key}}});
    let key = |table: &str| format!("tables/{table}/_delta_log/{:020}.json", 0);
    for event in [
        notification(&key("a+b%2Bc")),
        bridged(&key("a+b%2Bc")),
        bridged(&key("a b+c")),
    ] {
        run(async {
            let cloud = Cloud::new(1, json!({}));
            let first_commit = cloud.world.lock().objects[&key("events")].0.clone();
            cloud.world.lock().write(&key("a b+c"), first_commit);
            cloud.invoke(Function::Count, event).await.unwrap();
            let inner = cloud.world.lock();
            let state: Vec<_> = inner
                .objects
                .keys()
                .filter(|key| key.starts_with("state/"))
                .collect();
            assert_eq!(state, ["state/ledgers/tables/a b+c/ledger.json"]);
        });
    }
}

#[test]
fn observe_mode_writes_nothing_to_the_table() {
    run(async {
        let cloud = crowded();
        cloud.lock().mode = Mode::Observe;
        for function in [Function::Compact, Function::Vacuum] {
            let reply: Value = cloud
                .invoke(function, json!({"table": "s3://my-lake/tables/events"}))
                .await
                .unwrap();
            assert_eq!(reply["outcome"], "dry-run");
        }
        let inner = cloud.world.lock();
        assert_eq!(inner.count("PUT tables") + inner.count("DELETE"), 0);
    });
}
