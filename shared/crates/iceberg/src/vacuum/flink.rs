//! The files that Flink has checkpointed and not yet committed.
//!
//! It lists them in manifests that no snapshot has, and commits them when it is restored. A savepoint never expires, so
//! such a manifest and all that it lists stay, however old.

use dredger_base::{Error, Result, Topic};
use dredger_store::file_name;
use futures::{StreamExt, TryStreamExt, stream};

use super::reachable::Reachable;
use crate::version::Version;

const MANIFESTS_AT_ONCE: usize = 16;
const JOB_ID_LENGTH: usize = 32;

/// Where the table tells Flink to put them, if that is not with its other metadata.
pub fn pending_folder(version: &Version) -> Option<String> {
    let path = version
        .metadata
        .properties
        .get("flink.manifests.location")?;
    Some(format!("{}/", path.trim_end_matches('/')))
}

/// The name has the job, the operator, the subtask, the attempt, the checkpoint and a count. Old ones lack the operator.
pub fn is_pending_manifest(key: &str) -> bool {
    let parts: Vec<&str> = file_name(key).split('-').collect();
    key.ends_with(".avro") && parts[0].len() == JOB_ID_LENGTH && parts.len() >= 5
}

/// Returns a reason to keep all untracked files, if a manifest cannot be read.
pub async fn need_pending(
    version: &Version,
    keys: Vec<String>,
    reachable: &mut Reachable,
) -> Result<Option<String>> {
    let read = |key: String| async move {
        match version
            .manifests
            .paths_in(&version.table.store().url(&key))
            .await
        {
            // It has just been committed, which the vacuum will see when it looks again.
            Err(error) if error.topic() == Some(Topic::Missing) => Ok((key, Ok(Vec::new()))),
            Err(error) if !error.is_permanent() => Err::<_, Error>(error),
            entries => Ok((key, entries)),
        }
    };
    let mut manifests = stream::iter(keys).map(read).buffered(MANIFESTS_AT_ONCE);
    let mut doubt = None;
    while let Some((key, entries)) = manifests.try_next().await? {
        reachable.files.need(&key);
        match entries {
            Ok(entries) => entries
                .iter()
                .for_each(|(_, path)| reachable.need(version, path)),
            Err(_) => {
                doubt = Some(format!(
                    "{} lists files that Flink may yet commit, and cannot be read",
                    version.table.relative(&key)
                ))
            }
        }
    }
    Ok(doubt)
}
