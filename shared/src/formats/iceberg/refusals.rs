//! The tables that Dredger leaves alone, each for a reason that it names.

use serde_json::Value;

use super::metadata::Metadata;
use crate::error::{Error, Result};

use crate::settings::{Settings, Strength};

use super::format::METADATA_FOLDER;
use super::version::Version;
use crate::formats::delta::has_log_of_its_own;
use crate::formats::markers::{CONVERSION_LOG, DELTA_MARKER, HUDI_MARKER, mirror, xtable_mark_in};

pub fn unsupported(cause: impl std::fmt::Display) -> Error {
    Error::refused(cause).with_remedy("maintain it with the engine that writes it")
}

pub fn encrypted() -> Error {
    unsupported(
        "it uses Iceberg's encryption (encryption.key-id or key_metadata), which is not supported",
    )
}

/// What the metadata alone shows.
pub fn check_metadata(metadata: &Metadata) -> Result<()> {
    let keys = metadata
        .json
        .get("encryption-keys")
        .and_then(Value::as_array);
    if metadata.properties.get("encryption.key-id").is_some()
        || keys.is_some_and(|keys| !keys.is_empty())
    {
        return Err(encrypted());
    }
    let xtable_mark =
        xtable_mark_in(&metadata.properties).or_else(|| xtable_mark_in(&metadata.head()?.summary));
    let uniform_mark = metadata
        .properties
        .get("delta-version")
        .map(|_| "delta-version");
    if let Some(mark) = xtable_mark.or(uniform_mark) {
        return Err(mirror(mark));
    }
    let provider = "write.location-provider.impl";
    if metadata.properties.get(provider).is_some() {
        return Err(unsupported(format!(
            "{provider} chooses where its files go, with code that Dredger cannot run"
        )));
    }
    for field in metadata
        .partition_specs
        .iter()
        .flat_map(|spec| &spec.fields)
    {
        metadata.partition_type(field)?;
    }
    Ok(())
}

/// Moving the main branch stops a waiting branch from being published.
pub fn check_consent(metadata: &Metadata, settings: &Settings) -> Result<()> {
    let has_consent = settings.enabled && settings.strength("enabled") >= Strength::DredgerProperty;
    if metadata.properties.is_on("write.wap.enabled") && !has_consent {
        let cause = "it has write.wap.enabled, and a commit to main stops a waiting branch from being fast-forwarded";
        return Err(Error::refused(cause)
            .with_remedy("to accept that, pass --enabled or set dredger.enabled=true"));
    }
    Ok(())
}

/// Metadata that mirrors a table of another format is overwritten by its generator, and shares its files.
pub async fn check_not_a_mirror(version: &Version) -> Result<()> {
    let root = &version.table.root;
    let conversion_log = format!("{METADATA_FOLDER}{CONVERSION_LOG}");
    if root
        .store
        .get_range(&root.key(&conversion_log), 0..1)
        .await?
        .is_some()
    {
        return Err(mirror(&conversion_log));
    }
    let other = if HUDI_MARKER.is_in(root.clone()).await? {
        HUDI_MARKER
    } else if has_log_of_its_own(root.clone()).await? {
        DELTA_MARKER
    } else {
        return Ok(());
    };
    let cause = format!(
        "its folder also holds {}, so it mirrors a table of another format, as UniForm does, or shares its files",
        other.folder
    );
    Err(Error::refused(cause).with_remedy("maintain the original table"))
}
