//! What every store must do. A new store gets a test here that calls `check`.

use std::io::Write;

use bytes::Bytes;
use dredger_base::ErrorKind;
use dredger_estate::open_folder;
use dredger_sim_world::{World, run};
use dredger_store::{
    Extract, Folder, Joined, Joining, Listing, MIN_EXTRACT_BYTES, ObjectWriter, Parts, Protection,
    Put, PutMode,
};
use futures::TryStreamExt;

use super::unruly::unruly_world;

const PART_BYTES: usize = 5 << 20;

/// `root` must be empty.
async fn check(root: Folder) {
    let under = |name: &str| root.at(root.key(name));
    reads_give_what_was_written(&under("reads/")).await;
    conditions_are_obeyed(&under("conditions/")).await;
    listings_are_in_byte_order(&under("listings/")).await;
    uploads_appear_whole_or_not_at_all(&under("uploads/")).await;
    if root.store.capabilities().copies_parts {
        copies_are_exact_and_pinned(&under("copies/")).await;
    }
    deleting_is_idempotent(&under("deletes/")).await;
    root.store
        .prove_exclusive_create(&root.key("probe"), &Protection::default())
        .await
        .unwrap();
    assert!(
        root.store
            .get(&root.key("probe"), 99)
            .await
            .unwrap()
            .is_none()
    );
}

async fn put(folder: &Folder, name: &str, text: &'static str, mode: PutMode) -> Put {
    folder
        .store
        .put(&folder.key(name), text.into(), mode)
        .await
        .unwrap()
}

async fn read(folder: &Folder, name: &str) -> Option<Bytes> {
    folder
        .store
        .get(&folder.key(name), u64::MAX)
        .await
        .unwrap()
        .map(|object| object.bytes)
}

async fn reads_give_what_was_written(folder: &Folder) {
    // Keys are raw: nothing may encode or decode them.
    let name = "p=a%3Ab/x+y z&é#?.parquet";
    put(folder, name, "0123456789", PutMode::Overwrite).await;
    let (store, key) = (&folder.store, folder.key(name));
    assert_eq!(read(folder, name).await.unwrap(), "0123456789");
    assert_eq!(read(folder, "absent").await, None);
    for (range, expected) in [(2..5, "234"), (8..99, "89"), (20..30, "")] {
        assert_eq!(
            store.get_range(&key, range).await.unwrap().unwrap().bytes,
            expected
        );
    }
    assert_eq!(
        store.get(&key, 9).await.err().unwrap().kind(),
        ErrorKind::Damaged
    );

    let listed = store
        .list_all(Listing::everything(&folder.prefix))
        .await
        .unwrap()
        .objects;
    let etag = store.get(&key, 10).await.unwrap().unwrap().etag;
    assert_eq!(
        (
            &listed[0].key,
            listed[0].size,
            &listed[0].etag,
            &listed[0].storage_class
        ),
        (&key, 10, &etag, &None)
    );
    let now = store.time(&folder.prefix).await.unwrap().unwrap();
    assert!((now - listed[0].modified).num_seconds().abs() < 60);
}

async fn conditions_are_obeyed(folder: &Folder) {
    assert_eq!(
        put(folder, "x", "first", PutMode::Create).await,
        Put::Written
    );
    assert_eq!(put(folder, "x", "second", PutMode::Create).await, Put::Lost);
    let first = PutMode::Replace(
        folder
            .store
            .get(&folder.key("x"), 99)
            .await
            .unwrap()
            .unwrap()
            .etag,
    );
    assert_eq!(
        put(folder, "x", "the third", first.clone()).await,
        Put::Written
    );
    assert_eq!(put(folder, "x", "fourth", first).await, Put::Lost);
    assert_eq!(read(folder, "x").await.unwrap(), "the third");

    let racers = (0..8).map(|_| put(folder, "raced", "mine", PutMode::Create));
    let results = futures::future::join_all(racers).await;
    assert_eq!(
        results
            .iter()
            .filter(|result| **result == Put::Written)
            .count(),
        1
    );
}

/// Not part of the contract, because MinIO writes it. S3 does not, and our own stores follow S3.
async fn an_absent_object_is_not_replaced(folder: &Folder) {
    let mode = PutMode::Replace("gone".into());
    assert_eq!(put(folder, "absent", "text", mode).await, Put::Lost);
}

async fn listings_are_in_byte_order(folder: &Folder) {
    let names = ["a-b", "a/1", "a/b/2", "a0", "b/3"];
    for name in names {
        put(folder, name, "x", PutMode::Overwrite).await;
    }
    let store = &folder.store;
    let keys = names.map(|name| folder.key(name));
    for skipped in 0..keys.len() {
        let after = skipped.checked_sub(1).map(|last| keys[last].clone());
        let listing = Listing {
            page_size: 2,
            ..Listing::everything(&folder.prefix).after(after)
        };
        let pages: Vec<_> = store.list(listing).try_collect().await.unwrap();
        assert!(pages.iter().all(|page| page.objects.len() <= 2));
        let listed: Vec<String> = pages
            .into_iter()
            .flat_map(|page| page.objects)
            .map(|object| object.key)
            .collect();
        assert_eq!(listed, keys[skipped..]);
    }
    let children = store
        .list_all(Listing::children(&folder.prefix))
        .await
        .unwrap();
    assert_eq!(
        (children.objects.len(), children.folders),
        (2, vec![folder.key("a/"), folder.key("b/")])
    );
    assert!(store.has_objects_under(&folder.key("a/b/")).await.unwrap());
    assert!(!store.has_objects_under(&folder.key("c/")).await.unwrap());

    let wanted = ["a", "a/1", "a/b", "b/3", "c"].map(|name| folder.key(name));
    let found: Vec<bool> = store
        .look_up(&wanted)
        .await
        .unwrap()
        .iter()
        .map(Option::is_some)
        .collect();
    assert_eq!(found, [false, true, false, true, false]);
}

async fn uploads_appear_whole_or_not_at_all(folder: &Folder) {
    let begin = async |name: &str, byte: u8| {
        let mut writer = ObjectWriter::new(
            folder.store.clone(),
            folder.key(name),
            PutMode::Create,
            Protection::default(),
            0,
        );
        let mut parts = Parts::of(PART_BYTES);
        parts.write_all(&vec![byte; PART_BYTES + 5]).unwrap();
        writer.send(parts.take_full()).await.unwrap();
        (writer, parts)
    };
    let (mut winner, winners_rest) = begin("x", 1).await;
    let (mut loser, losers_rest) = begin("x", 2).await;
    assert_eq!(read(folder, "x").await, None);
    assert_eq!(winner.finish(winners_rest).await.unwrap(), Put::Written);
    assert_eq!(loser.finish(losers_rest).await.unwrap(), Put::Lost);
    assert!(read(folder, "x").await.unwrap() == vec![1; PART_BYTES + 5]);

    begin("abandoned", 3).await.0.abandon().await;
    assert_eq!(
        folder
            .store
            .list_all(Listing::everything(&folder.prefix))
            .await
            .unwrap()
            .objects
            .len(),
        1
    );
}

async fn copies_are_exact_and_pinned(folder: &Folder) {
    let store = &folder.store;
    let size = MIN_EXTRACT_BYTES + 10;
    let contents: Bytes = (0..size).map(|at| (at % 251) as u8).collect();
    let key = folder.key("p=a%3Ab/x+y z&é#?.parquet");
    store
        .put(&key, contents.clone(), PutMode::Overwrite)
        .await
        .unwrap();
    let etag = store.get_range(&key, 0..1).await.unwrap().unwrap().etag;
    let extracts = [0..size - 10, 7..size].map(|range| Extract {
        key: key.clone(),
        etag: etag.clone(),
        range,
    });
    let joining = |name: &str| Joining {
        store: store.clone(),
        key: folder.key(name),
        protection: Protection::default(),
        extracts: extracts.to_vec(),
        ending: "end".into(),
    };

    assert_eq!(joining("joined").run().await.unwrap(), Joined::Written);
    let expected = [
        &contents[..contents.len() - 10],
        &contents[7..],
        &b"end"[..],
    ]
    .concat();
    assert!(read(folder, "joined").await.unwrap() == expected);

    let other = Bytes::from(vec![0u8; contents.len()]);
    store.put(&key, other, PutMode::Overwrite).await.unwrap();
    assert_eq!(
        joining("stale").run().await.unwrap(),
        Joined::SourceChanged(0)
    );
    assert_eq!(read(folder, "stale").await, None);

    let upload = store
        .start_upload_with_copies(&folder.key("stale"), &Protection::default())
        .await
        .unwrap();
    assert!(upload.copy_part(0, &extracts[0]).await.is_err());
    upload.abort().await.unwrap();
}

async fn deleting_is_idempotent(folder: &Folder) {
    for name in ["kept", "a&<b"] {
        put(folder, name, "x", PutMode::Overwrite).await;
    }
    let keys = ["a&<b", "absent"].map(|name| folder.key(name));
    assert_eq!(folder.store.delete(&keys).await.unwrap(), []);
    assert_eq!(
        (read(folder, "a&<b").await, read(folder, "kept").await),
        (None, Some("x".into()))
    );
}

#[test]
fn the_simulated_store_keeps_it() {
    run(async {
        let root = World::new(0).folder("contract");
        an_absent_object_is_not_replaced(&root).await;
        check(root).await;
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_folder_keeps_it() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().to_str().unwrap();
    let root = open_folder(path).await.unwrap();
    an_absent_object_is_not_replaced(&root).await;
    check(root).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the minio and estates suites run it, with servers of their own"]
async fn a_bucket_keeps_it() {
    assert!(
        std::env::var("AWS_ENDPOINT_URL")
            .unwrap()
            .starts_with("http://127.0.0.1:")
    );
    check(
        open_folder(&std::env::var("DREDGER_CONTRACT_URL").unwrap())
            .await
            .unwrap(),
    )
    .await;
}

#[test]
fn a_store_that_lists_in_any_order_is_made_to_keep_it() {
    run(check(unruly_world(0).folder("contract")));
}
