//! Digests: copies of runs of commits without their statistics, kept outside the table.
//!
//! Vacuum must read every commit within the retention. With digests it reads each commit once, and not every night,
//! and a run that is out of time leaves its reading for the next. A digest is named by the ETags of its commits, so
//! one that is out of date is never found.

use dredger_base::{Error, ErrorKind, MIB, Result};
use dredger_table::{MetadataCache, Table};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::Xxh3Default;

use super::actions::{Action, Add, CommitInfo, Remove, WRITERS_FIELD};
use super::file::{LogFile, parse_actions, read_from_log};
use super::listing::commit_version;

/// Version 1 held the table's properties.
const FORMAT_VERSION: u32 = 2;
/// A digest never spans a multiple of this, so that the same commits share one from night to night.
const VERSIONS_PER_DIGEST: u64 = 100;
const COMMIT_BYTES_PER_DIGEST: u64 = 4 * MIB;
/// Fewer commits than this are read as they are.
const MIN_COMMITS: usize = 8;
const DIGESTS_AT_ONCE: usize = 16;
/// Few are made at a time, so that those finished before a deadline are not held up by the others.
const NEW_DIGESTS_AT_ONCE: usize = 2;

#[derive(Serialize, Deserialize)]
struct Digest {
    version: u32,
    /// The actions of each commit, as lines of JSON. `None` for one that sets the table's properties, which may hold
    /// credentials. Such a commit is read from the log.
    commits: Vec<Option<String>>,
}

/// Calls `visit` with the actions of `files`, which are commits in ascending or in descending order.
pub async fn read_through_digests(
    table: &Table,
    cache: &MetadataCache,
    files: &[LogFile],
    mut visit: impl FnMut(&LogFile, Action) -> Result<()>,
) -> Result<()> {
    if files.len() < MIN_COMMITS {
        return read_from_log(table, files, visit).await;
    }
    let is_descending = files[0].meta.key > files[1].meta.key;
    let mut ascending = files.to_vec();
    ascending.sort_by(|a, b| a.meta.key.cmp(&b.meta.key));
    let mut runs = cut_into_runs(&ascending);
    if is_descending {
        runs.reverse();
    }
    let turns_to_make = Semaphore::new(NEW_DIGESTS_AT_ONCE);
    for runs in runs.chunks(DIGESTS_AT_ONCE) {
        let loading: Vec<_> = runs
            .iter()
            .map(|run| load_digest(table, cache, run, &turns_to_make))
            .collect();
        for (run, digest) in runs.iter().zip(try_join_all(loading).await?) {
            let Some(digest) = digest else {
                read_from_log(table, run, &mut visit).await?;
                continue;
            };
            let mut commits: Vec<_> = run.iter().zip(digest.commits).collect();
            if is_descending {
                commits.reverse();
            }
            for stretch in commits.chunk_by(|a, b| a.1.is_none() && b.1.is_none()) {
                if let [(file, Some(lines))] = stretch {
                    parse_actions(lines.as_bytes(), &mut |action| visit(file, action))
                        .map_err(file.blame(table))?;
                    continue;
                }
                let files: Vec<LogFile> = stretch
                    .iter()
                    .map(|(file, _)| LogFile::clone(file))
                    .collect();
                read_from_log(table, &files, &mut visit).await?;
            }
        }
    }
    Ok(())
}

/// The digest of `run`, made now if it is not stored. `None` for a single commit, which may be of any size.
async fn load_digest(
    table: &Table,
    cache: &MetadataCache,
    run: &[LogFile],
    turns_to_make: &Semaphore,
) -> Result<Option<Digest>> {
    if run.len() == 1 {
        return Ok(None);
    }
    let name = digest_name(run);
    let stored = cache
        .get(&name, COMMIT_BYTES_PER_DIGEST)
        .await?
        .and_then(|bytes| decode(&bytes));
    if let Some(digest) = stored.filter(|digest| digest.commits.len() == run.len()) {
        return Ok(Some(digest));
    }
    let _turn = turns_to_make.acquire().await;
    let digest = summarise(table, run).await?;
    cache.put(&name, encode(&digest)?.into()).await;
    Ok(Some(digest))
}

fn digest_name(run: &[LogFile]) -> String {
    let mut hasher = Xxh3Default::new();
    for LogFile { meta, .. } in run {
        hasher.update(format!("{}\0{}\0{}\0", meta.key, meta.etag, meta.size).as_bytes());
    }
    let first_version = commit_version(&run[0].meta.key).unwrap_or_default();
    format!("{first_version:020}-{:032x}.json.zst", hasher.digest128())
}

fn cut_into_runs(ascending: &[LogFile]) -> Vec<&[LogFile]> {
    let block = |file: &LogFile| {
        commit_version(&file.meta.key).map(|version| version / VERSIONS_PER_DIGEST)
    };
    let mut runs = Vec::new();
    for mut rest in ascending.chunk_by(|a, b| block(a) == block(b)) {
        while !rest.is_empty() {
            let mut bytes = 0u64;
            let fits = |file: &&LogFile| {
                bytes = bytes.saturating_add(file.meta.size);
                bytes <= COMMIT_BYTES_PER_DIGEST
            };
            let length = rest.iter().take_while(fits).count().max(1);
            runs.push(&rest[..length]);
            rest = &rest[length..];
        }
    }
    runs
}

async fn summarise(table: &Table, run: &[LogFile]) -> Result<Digest> {
    let mut commits = vec![Some(String::new()); run.len()];
    // Copies, because a file that keeps its bytes would hold them for nothing.
    let files: Vec<LogFile> = run.iter().map(|file| file.meta.clone().into()).collect();
    let note = |file: &LogFile, action| {
        let position = run.partition_point(|other| other.meta.key < file.meta.key);
        let commit = &mut commits[position];
        commit.take_if(|_| matches!(action, Action::Metadata(_)));
        if let Some(lines) = commit {
            *lines += &serde_json::to_string(&without_data(action))?;
            lines.push('\n');
        }
        Ok(())
    };
    read_from_log(table, &files, note).await?;
    Ok(Digest {
        version: FORMAT_VERSION,
        commits,
    })
}

/// Statistics and the text of queries are the bulk of a commit, and hold values that should not leave the table.
fn without_data(action: Action) -> Action {
    match action {
        Action::Add(add) => Action::Add(Add {
            stats: None,
            tags: None,
            ..add
        }),
        Action::Remove(remove) => Action::Remove(Remove {
            stats: None,
            tags: None,
            ..remove
        }),
        Action::CommitInfo(info) => Action::CommitInfo(CommitInfo(json!({
                    "operation": info.text("operation"),
                    "engineInfo": info.text("engineInfo"),
                    "inCommitTimestamp": info.in_commit_timestamp(),
        WRITERS_FIELD: info.text(WRITERS_FIELD),
                }))),
        other => other,
    }
}

fn encode(digest: &Digest) -> Result<Vec<u8>> {
    let mut compressor =
        zstd::bulk::Compressor::new(1).map_err(Error::wrap(ErrorKind::Transient))?;
    // A damaged digest must fail to decode, and never pass for other paths.
    compressor
        .include_checksum(true)
        .map_err(Error::wrap(ErrorKind::Transient))?;
    compressor
        .compress(&serde_json::to_vec(digest)?)
        .map_err(Error::wrap(ErrorKind::Transient))
}

fn decode(bytes: &[u8]) -> Option<Digest> {
    let json = zstd::bulk::decompress(bytes, 8 * COMMIT_BYTES_PER_DIGEST as usize).ok()?;
    let digest: Digest = serde_json::from_slice(&json).ok()?;
    (digest.version == FORMAT_VERSION).then_some(digest)
}

/// Calls `visit` with every action of `files`, in the order given.
pub async fn read_commits(
    table: &Table,
    files: &[LogFile],
    visit: impl FnMut(&LogFile, Action) -> Result<()>,
) -> Result<()> {
    match &table.cache {
        Some(cache) => read_through_digests(table, cache, files, visit).await,
        None => read_from_log(table, files, visit).await,
    }
}
