//! `_last_checkpoint`, which tells readers where to start. Older ones fail if it names a checkpoint that is gone.

use dredger_base::Result;
use dredger_store::Meta;
use dredger_table::Table;
use serde_json::{Value, json};

use crate::log::{Action, Detail, LAST_CHECKPOINT, LogListing, read_hint, read_part};
use crate::snapshot::DeltaSnapshot;

pub async fn write_hint(table: &Table, snapshot: &DeltaSnapshot, hint: &Value) -> Result<()> {
    let bytes = hint.to_string().into();
    snapshot.overwrite(table, LAST_CHECKPOINT, bytes).await?;
    Ok(())
}

/// Points the hint at the newest checkpoint, unless it names one from `oldest_kept` on. `listing` reaches `snapshot`.
pub async fn repair_hint(
    table: &Table,
    snapshot: &DeltaSnapshot,
    listing: &LogListing,
    oldest_kept: u64,
) -> Result<()> {
    let is_sound = match read_hint(table).await? {
        Some(named) if named > snapshot.version => LogListing::from_version(table, named)
            .await?
            .has_checkpoint(named),
        Some(named) => named >= oldest_kept && listing.has_checkpoint(named),
        None => false,
    };
    let Some((version, parts)) = listing.checkpoints.last_key_value().filter(|_| !is_sound) else {
        return Ok(());
    };
    let mut hint = json!({"version": version, "size": count_actions(table, parts).await?});
    if parts.len() > 1 {
        hint["parts"] = parts.len().into();
    }
    write_hint(table, snapshot, &hint).await
}

async fn count_actions(table: &Table, parts: &[Meta]) -> Result<u64> {
    let mut actions = 0;
    for part in parts {
        for detail in [Detail::State, Detail::FilesAndTombstones] {
            let wants_files = !matches!(detail, Detail::State);
            let count = |action| {
                actions +=
                    u64::from(matches!(action, Action::Add(_) | Action::Remove(_)) == wants_files);
                Ok(())
            };
            read_part(table, &part.clone().into(), &detail, count).await?;
        }
    }
    Ok(actions)
}
