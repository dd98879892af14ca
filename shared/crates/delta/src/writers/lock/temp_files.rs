//! The temporary files in which commits wait for their claims. Their paths are relative to the log.

use dredger_base::{DAY, Result, Time, age};
use dredger_store::{Listing, Meta, file_name};
use dredger_table::Table;
use futures::TryStreamExt;
use uuid::Uuid;

use crate::log::{commit_name, log_key, split_version};

/// Spark's are `.tmp/VERSION.json.UUID`.
const SPARK_FOLDER: &str = ".tmp/";
/// Ours are like Spark's, with this before the UUID.
const OUR_MARK: &str = ".json.dredger-";
/// delta-rs's are `_commit_UUID.json.tmp`.
const DELTA_RS_START: &str = "_commit_";
const DELTA_RS_END: &str = ".json.tmp";

pub fn new_temp_path(version: u64, id: Uuid) -> String {
    format!("{SPARK_FOLDER}{version:020}{OUR_MARK}{id}")
}

pub fn is_our_temp_file(path: &str) -> bool {
    file_name(path).contains(OUR_MARK)
}

fn version_by_spark(name: &str) -> Option<u64> {
    let (version, rest) = split_version(name)?;
    rest.starts_with(".json.").then_some(version)
}

fn is_name_by_delta_rs(name: &str) -> bool {
    name.starts_with(DELTA_RS_START) && name.ends_with(DELTA_RS_END)
}

/// Recovery deletes the file that a claim names, so that must be nothing else.
pub fn is_temp_path(path: &str) -> bool {
    match path.strip_prefix(SPARK_FOLDER) {
        Some(name) => !name.contains('/') && version_by_spark(name).is_some(),
        None => !path.contains('/') && is_name_by_delta_rs(path),
    }
}

async fn first_page(table: &Table, folder: &str, after: Option<&str>) -> Result<Vec<Meta>> {
    let after = after.map(|name| log_key(table, &format!("{folder}{name}")));
    let listing = Listing::children(log_key(table, folder)).after(after);
    let page = table.store().list(listing).try_next().await?;
    Ok(page.unwrap_or_default().objects)
}

/// The first of Spark's and of ours.
pub async fn first_temp_files(table: &Table) -> Result<Vec<Meta>> {
    let mut files = first_page(table, SPARK_FOLDER, None).await?;
    files.retain(|file| version_by_spark(file_name(&file.key)).is_some());
    Ok(files)
}

pub async fn has_temp_file_of_spark(table: &Table, version: u64) -> Result<bool> {
    let files = first_page(table, SPARK_FOLDER, Some(&commit_name(version))).await?;
    let is_of_version = |file: &Meta| version_by_spark(file_name(&file.key)) == Some(version);
    Ok(files
        .iter()
        .any(|file| is_of_version(file) && !is_our_temp_file(&file.key)))
}

pub async fn newest_temp_file_of_delta_rs(table: &Table) -> Result<Option<Meta>> {
    let files = first_page(table, "", Some(DELTA_RS_START))
        .await?
        .into_iter();
    let temp_files = files.filter(|file| is_name_by_delta_rs(file_name(&file.key)));
    Ok(temp_files.max_by_key(|file| file.modified))
}

/// Spark never deletes its temporary files. These are the keys of those that are a day old and whose versions are in
/// the log. Spark's newest stays, as the sign by which an undeclared lock is found.
pub async fn expired_temp_files(
    table: &Table,
    latest_version: u64,
    now: Time,
) -> Result<Vec<String>> {
    let listing = Listing::children(log_key(table, SPARK_FOLDER));
    let mut files = table.store().files(listing).await?;
    let version_of = |file: &Meta| version_by_spark(file_name(&file.key));
    files.retain(|file| version_of(file).is_some());
    if let Some(newest) = files.iter().rposition(|file| !is_our_temp_file(&file.key)) {
        files.remove(newest);
    }
    files.retain(|file| version_of(file) < Some(latest_version) && age(file.modified, now) > DAY);
    Ok(files.into_iter().map(|file| file.key).collect())
}
