//! Which deleted files of a Delta table's folder `undelete` may bring back.

use dredger_base::Result;
use dredger_table::{
    Appearance, Cutoffs, Layers, Retention, RetentionRequest, Snapshot, Table, checksummed_key,
};

use super::retention::DeltaRetention;
use crate::log::LOG_FOLDER;
use crate::snapshot::DeltaSnapshot;

/// Never a file of a log: a commit of a table that was dropped from the same folder would corrupt this one.
pub async fn restorable(table: &Table, mut keys: Vec<String>) -> Result<Vec<String>> {
    let snapshot = DeltaSnapshot::load(table).await?;
    let mut layers = Layers::default();
    // It builds on no commit, so the writers do not matter.
    layers.flags.set("writers", "conditional")?;
    let settings = table.settings(&layers, snapshot.properties())?;
    let request = RetentionRequest {
        cutoffs: Cutoffs::of(table, table.host.now(), settings.retain),
        is_lite: false,
        is_automatic: false,
    };
    let retention = DeltaRetention::gather(table, &snapshot, &settings, request).await?;
    keys.retain(|key| {
        let checksummed = checksummed_key(key);
        let key = checksummed.as_deref().unwrap_or(key);
        let files = retention.files();
        let is_mentioned = files.is_needed(key) || files.expired_kind(key).is_some();
        let is_in_a_log = format!("/{}", table.relative(key)).contains(&format!("/{LOG_FOLDER}"));
        !is_in_a_log && (is_mentioned || matches!(retention.appearance(key), Appearance::Like(_)))
    });
    Ok(keys)
}
