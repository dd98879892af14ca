//! Commits the expiry of snapshots.

use std::sync::Arc;

use super::expiry::expired_at;

use crate::error::{Error, Result};
use crate::formats::iceberg::catalogs::{Expired, Update, read_metadata_file};
use crate::formats::iceberg::version::Version;
use crate::settings::Settings;
use crate::storage::Put;
use crate::table::Cutoffs;

const MAX_ATTEMPTS: u32 = 20;
const MAX_FAILURES: u32 = 4;

/// A table before and after an expiry.
pub struct Expiry {
    /// The first version that was loaded, which still lists the snapshots.
    pub before: Arc<Version>,
    pub after: Arc<Version>,
    /// What was asked for. Only `after` says what is gone.
    pub asked: Expired,
}

/// The cutoffs rest on the table's properties, and keys on its location.
pub fn check_unchanged(before: &Version, now: &Version) -> Result<()> {
    let (before, now) = (&before.metadata, &now.metadata);
    if (&before.table_uuid, &before.properties) != (&now.table_uuid, &now.properties) {
        let cause = "the table was replaced, or its properties changed, during the vacuum";
        return Err(Error::transient(cause).with_remedy("run it again"));
    }
    Ok(())
}

/// An expiry can be repeated, so an attempt with an unknown outcome is simply judged afresh.
pub async fn expire(
    before: Arc<Version>,
    settings: &Settings,
    cutoffs: Cutoffs,
    dry_run: bool,
) -> Result<Expiry> {
    let now = before.table.checked_time().await?.timestamp_millis();
    let mut base = before.clone();
    let mut failures = 0;
    let mut has_read_the_head = false;
    for _ in 0..MAX_ATTEMPTS {
        let asked = expired_at(&base.metadata, now, cutoffs.versions.timestamp_millis())?;
        if dry_run || asked == Expired::default() {
            return Ok(Expiry {
                before,
                after: base,
                asked,
            });
        }
        // A table whose latest snapshot cannot be read may have to be rolled back, so it keeps the others.
        if !has_read_the_head {
            base.check_head().await?;
            base.manifests.counted(base.head_manifests().await?).await?;
            has_read_the_head = true;
        }
        base.check_exposure(settings).await?;
        base.registry.check_store(&base).await?;

        let answer = base
            .registry
            .commit(&base, &Update::Expire(asked.clone()))
            .await;
        let after = base.reload().await?;
        check_unchanged(&before, &after)?;
        check_no_ref_was_lost(&base, &after).await?;
        match answer {
            Ok(Put::Written) => {
                return Ok(Expiry {
                    before,
                    after,
                    asked,
                });
            }
            Ok(Put::Lost) => {}
            Err(error) if error.is_permanent() || failures == MAX_FAILURES => return Err(error),
            Err(_) => failures += 1,
        }
        base = after;
    }
    Err(Error::transient("other writers kept committing first")
        .with_remedy("try again when the table is calmer"))
}

/// A REST catalog cannot be told to refuse the expiry if a ref has been created meanwhile. It drops the ref with its
/// snapshot. That shows only in the metadata files in between.
async fn check_no_ref_was_lost(base: &Version, after: &Version) -> Result<()> {
    let log = &after.metadata.metadata_log;
    let Some(position) = log
        .iter()
        .position(|it| it.metadata_file == base.pointer.metadata_path)
    else {
        return Ok(());
    };
    for logged in &log[position + 1..] {
        let path = &logged.metadata_file;
        let Some((between, _)) =
            read_metadata_file(&after.table, &after.paths.key(path)?, None).await?
        else {
            continue;
        };
        for (name, reference) in &between.refs {
            let is_new = !base.metadata.refs.contains_key(name);
            let is_gone = !after.metadata.refs.contains_key(name);
            if is_new && is_gone && after.metadata.snapshot(reference.snapshot_id).is_none() {
                let cause = format!(
                    "{name} was created while its snapshot expired, and the catalog dropped both"
                );
                let remedy = format!(
                    "no file was deleted; to have it back, register {path} before the next vacuum"
                );
                return Err(Error::refused(cause).with_remedy(remedy));
            }
        }
    }
    Ok(())
}
