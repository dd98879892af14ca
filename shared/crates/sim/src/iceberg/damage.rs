//! Damaged metadata is an error that names the file. It causes no panic, and nothing is written or deleted.

use dredger_base::DAY;
use dredger_ops::{Maintain, Options};
use dredger_sim_world::{BUCKET, METADATA, metadata_key, run, writer};
use serde_json::json;
use tokio::time::sleep;

use crate::tables::new_table;

/// Damages one file of a table that has work to do, and expects `maintain` to fail without losing a data file.
async fn error_after(
    is_chosen: impl Fn(&str) -> bool,
    damage: impl Fn(&[u8]) -> Vec<u8>,
) -> String {
    let (world, table) = new_table(0, json!({}));
    (0..3).for_each(|_| writer::append(&mut world.lock(), "monday"));
    sleep(3 * DAY).await;
    let mut needed = world.lock().model.latest().needs.clone();
    needed.insert(metadata_key(3));
    let key = needed.into_iter().find(|key| is_chosen(key)).unwrap();
    let damaged = damage(&world.lock().objects[&key].0);
    world.lock().plant(&key, damaged);
    let before: Vec<String> = world.lock().objects.keys().cloned().collect();

    let compaction = table
        .compact(&Options::default())
        .await
        .unwrap_err()
        .to_string();
    table.vacuum(&Options::default()).await.unwrap_err();

    assert!(world.lock().objects.keys().eq(&before), "{compaction}");
    assert!(
        compaction.contains(key.strip_prefix(METADATA).unwrap()),
        "{compaction}"
    );
    compaction
}

fn is_avro(key: &str) -> bool {
    key.ends_with(".avro")
}

#[test]
fn an_avro_file_that_is_cut_short_anywhere_is_found_out() {
    for missing in [1, 16, 17, 40, 300] {
        run(error_after(is_avro, |bytes| {
            bytes[..bytes.len() - missing].into()
        }));
    }
}

#[test]
fn a_block_that_claims_to_be_huge_is_refused_unread() {
    let with_huge_block = |bytes: &[u8]| {
        let header = header_length(bytes);
        // One record, in 2 to the 41st bytes.
        [
            &bytes[..header],
            &[2, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1],
        ]
        .concat()
    };
    assert!(run(error_after(is_avro, with_huge_block)).contains("not valid Avro"));
}

#[test]
fn metadata_of_the_wrong_shape_is_an_error() {
    let texts = [
        "[]",
        "{",
        r#"{"format-version": 2}"#,
        r#"{"format-version": 1, "schema": 3, "refs": [], "current-snapshot-id": 1}"#,
        r#"{"format-version": 4}"#,
    ];
    for text in texts {
        run(error_after(|key| key.ends_with(".json"), |_| text.into()));
    }
}

#[test]
fn a_manifest_list_that_ends_after_its_header_stops_the_vacuum() {
    run(async {
        let (world, table) = new_table(0, json!({}));
        (0..3).for_each(|_| writer::append(&mut world.lock(), "monday"));
        sleep(3 * DAY).await;
        let list = world.lock().model.latest().metadata["snapshots"][2]["manifest-list"].clone();
        let key = list.as_str().unwrap().strip_prefix(BUCKET).unwrap();
        let bytes = world.lock().objects[key].0.clone();
        world
            .lock()
            .plant(key, bytes.slice(..header_length(&bytes)));
        let files = world.lock().objects.len();

        let error = table.vacuum(&Options::default()).await.unwrap_err();

        assert!(
            error
                .to_string()
                .contains("lacks files that it should have"),
            "{error}"
        );
        assert_eq!(world.lock().objects.len(), files);
    });
}

fn header_length(avro: &[u8]) -> usize {
    let marker = &avro[avro.len() - 16..];
    avro.windows(16)
        .position(|window| window == marker)
        .unwrap()
        + 16
}
