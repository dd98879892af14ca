//! The API as a program meets it.

use std::error::Error as _;

use dredger_core::{Error, ErrorKind, Options, Table};

fn is_an_ordinary_error<E: std::error::Error + Clone + Send + Sync + 'static>(_: &E) {}

#[tokio::test]
async fn every_operation_can_be_spawned_and_says_that_an_empty_folder_is_no_table() {
    let folder = tempfile::tempdir().unwrap();
    let table = Table::open(folder.path().to_str().unwrap()).await.unwrap();
    let url = table.url();
    let operations = async move {
        let options = Options::default();
        let compact = table.compact(&options).await.map(drop);
        let vacuum = table.vacuum(&options).await.map(drop);
        [compact, vacuum, table.maintain(&options).await.map(drop)]
    };
    for result in tokio::spawn(operations).await.unwrap() {
        let error: Error = result.unwrap_err();
        is_an_ordinary_error(&error);
        assert_eq!(error.kind(), ErrorKind::NotATable);
        assert!(error.to_string().starts_with(&url));
    }
}

#[tokio::test]
async fn an_error_keeps_its_source() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    let error = Table::open(absent.to_str().unwrap()).await.err().unwrap();
    let source = error.source().unwrap().downcast_ref::<std::io::Error>();
    assert_eq!(source.unwrap().kind(), std::io::ErrorKind::NotFound);

    let log = folder.path().join("_delta_log");
    std::fs::create_dir(&log).unwrap();
    std::fs::write(log.join("00000000000000000000.json"), "not JSON\n").unwrap();
    let table = Table::open(folder.path().to_str().unwrap()).await.unwrap();
    let error = table.compact(&Options::default()).await.unwrap_err();
    assert!(error.source().unwrap().is::<serde_json::Error>());
}

#[tokio::test]
async fn printing_an_error_for_debugging_shows_no_password() {
    let error = Table::open("s3://key:hunter2@lake/events")
        .await
        .err()
        .unwrap();
    assert!(format!("{error:?}").contains("lake/events"));
    assert!(!format!("{error:?}").contains("hunter2"));
}
