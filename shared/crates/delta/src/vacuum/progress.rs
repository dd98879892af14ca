//! Records up to which version the removed files are gone, so that the next lite vacuum can start
//! there.
//!
//! A run that resumes from a cursor skips the keys before it. It may claim only what the runs
//! before it covered too, so each run that is cut short leaves a note for the next, the *handover*.
//!
//! A wrong record never costs a needed file. At worst, expired files wait for a full vacuum.

use dredger_base::{MIB, Result};
use dredger_table::Table;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::log_key;
use crate::snapshot::DeltaSnapshot;

/// Spark's lite vacuum shares this file.
const LAST_VACUUM: &str = "_last_vacuum_info";
const HANDOVER: &str = "_dredger_vacuum.json";
const HANDOVER_FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct LastVacuum {
    #[serde(rename = "latestCommitVersionOutsideOfRetentionWindow")]
    through: u64,
}

/// Up to `cursor`, every file that was removed up to version `through` is gone.
#[derive(Serialize, Deserialize)]
struct Handover {
    version: u32,
    cursor: String,
    through: u64,
}

async fn read<T: DeserializeOwned>(table: &Table, name: &str) -> Result<Option<T>> {
    let object = table.store().get(&log_key(table, name), MIB).await?;
    Ok(object.and_then(|object| serde_json::from_slice(&object.bytes).ok()))
}

async fn write(
    table: &Table,
    snapshot: &DeltaSnapshot,
    name: &str,
    value: &(impl Serialize + Sync),
) -> Result<()> {
    let body = serde_json::to_vec(value)?.into();
    snapshot.overwrite(table, name, body).await?;
    Ok(())
}

/// The version up to which an earlier vacuum, ours or Spark's, deleted the removed files.
pub async fn read_last_vacuumed(table: &Table, latest: &DeltaSnapshot) -> Result<Option<u64>> {
    let last: Option<LastVacuum> = read(table, LAST_VACUUM).await?;
    Ok(last
        .map(|last| last.through)
        .filter(|version| *version <= latest.version))
}

/// The version up to which the keys before `cursor` are known to have been dealt with.
pub async fn covered_before(table: &Table, cursor: &str) -> Result<Option<u64>> {
    let handover: Option<Handover> = read(table, HANDOVER).await?;
    let is_for_this_run = |handover: &Handover| {
        handover.version == HANDOVER_FORMAT_VERSION && handover.cursor == cursor
    };
    Ok(handover
        .filter(is_for_this_run)
        .map(|handover| handover.through))
}

/// Records that every file that was removed up to version `through` is gone.
pub async fn record_end(table: &Table, snapshot: &DeltaSnapshot, through: u64) -> Result<()> {
    write(table, snapshot, LAST_VACUUM, &LastVacuum { through }).await
}

/// Records the same of the keys up to `cursor`, for the run that resumes there.
pub async fn hand_over(
    table: &Table,
    snapshot: &DeltaSnapshot,
    cursor: String,
    through: u64,
) -> Result<()> {
    write(
        table,
        snapshot,
        HANDOVER,
        &Handover {
            version: HANDOVER_FORMAT_VERSION,
            cursor,
            through,
        },
    )
    .await
}
