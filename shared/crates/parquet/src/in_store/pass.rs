//! The pass that gathers sources into groups, and has the store make a file of each.

use std::sync::Arc;

use dredger_base::{Error, Result, blocking, budget, limits, total};
use dredger_store::{Extract, Joined, Joining};
use futures::future::try_join_all;

use super::ending::Ending;
use super::group::{Group, greatest_size};
use super::source::{MAGIC_BYTES, SourceFile, may_qualify};
use crate::chunk::ChunkCounts;
use crate::fault::Fault;
use crate::job::{Output, Rewrite};
use crate::pace::Pace;
use crate::read::Input;
use crate::write::{ResultWriter, new_output_name};

const FOOTERS_AT_ONCE: usize = 8;

/// What became of a group.
enum Outcome {
    Finished,
    /// The ordinary passes take it, and every input after it.
    Declined,
}

/// Joins those of `inputs` that it can. The others are left as they are, and not marked as done.
pub async fn join_in_store(
    inputs: &[Arc<Input>],
    writer: &mut ResultWriter<'_>,
    pace: &Pace,
) -> Result<(), Fault> {
    let rewrite = writer.rewrite;
    let candidates = candidates(inputs, rewrite);
    let mut group = Group::default();
    for batch in candidates.chunks(FOOTERS_AT_ONCE) {
        if !writer.may_go_on(pace) {
            return Ok(());
        }
        let sources = open_sources(batch, rewrite).await?;
        for source in sources {
            if !writer.admits(&source.input) {
                continue;
            }
            if !group.has_room_for(&source, rewrite) {
                let full = std::mem::take(&mut group);
                if let Outcome::Declined = finish_group(full, inputs, writer, pace).await? {
                    return Ok(());
                }
            }
            group.push(source);
        }
    }
    finish_group(group, inputs, writer, pace).await?;
    Ok(())
}

/// The inputs whose footers are worth reading: none, unless they might make a file without the others.
fn candidates(inputs: &[Arc<Input>], rewrite: &Rewrite) -> Vec<Arc<Input>> {
    let mut candidates = inputs.to_vec();
    candidates.retain(|input| may_qualify(input, rewrite));
    let might_stand_alone = candidates.len() == inputs.len()
        || candidates.len() >= rewrite.max_inputs
        || total_size(candidates.iter()) >= rewrite.small_size;
    if candidates.len() < 2 || !might_stand_alone {
        return Vec::new();
    }
    candidates
}

fn total_size<'a>(inputs: impl Iterator<Item = &'a Arc<Input>>) -> u64 {
    total(inputs.map(|input| input.file.size))
}

/// Those of `batch` that qualify.
async fn open_sources(batch: &[Arc<Input>], rewrite: &Rewrite) -> Result<Vec<SourceFile>> {
    let max_ending_bytes = rewrite.memory.joined_footers() / FOOTERS_AT_ONCE as u64;
    let mut requests = Vec::new();
    for input in batch {
        let schema = rewrite.schema.clone();
        requests.push(SourceFile::open(input.clone(), schema, max_ending_bytes));
    }
    let opened = try_join_all(requests).await?;
    Ok(opened.into_iter().flatten().collect())
}

/// The size of the inputs that are neither done nor in `group`.
fn bytes_outside(group: &Group, inputs: &[Arc<Input>], writer: &ResultWriter<'_>) -> u64 {
    let done = &writer.progress.done;
    let waiting = inputs.iter().filter(|input| !done.contains(&input.id));
    total_size(waiting).saturating_sub(group.file_bytes)
}

async fn finish_group(
    group: Group,
    inputs: &[Arc<Input>],
    writer: &mut ResultWriter<'_>,
    pace: &Pace,
) -> Result<Outcome, Fault> {
    let rewrite = writer.rewrite;
    let other_bytes = bytes_outside(&group, inputs, writer);
    if group.sources.len() == 1 && other_bytes == 0 {
        writer.leave_unchanged(group.sources[0].input.id);
        return Ok(Outcome::Finished);
    }
    let is_worth_joining = group.sources.len() > 1 && group.stands_alone(other_bytes, rewrite);
    if !is_worth_joining || !writer.may_go_on(pace) {
        return Ok(Outcome::Declined);
    }

    let name = new_output_name(rewrite);
    let deadline = pace.share(budget::IN_STORE_SHARE);
    let sources = Arc::new(group.sources);
    let error = match deadline.bound(write_file(&sources, &name, writer)).await {
        Ok(Joined::Written) => {
            // Only `verify` takes time here, and it reads every byte.
            let finishing = async { Ok(writer.finish().await) };
            match deadline.bound(finishing).await {
                Ok(finished) => return finished.map(|()| Outcome::Finished),
                Err(out_of_time) => out_of_time,
            }
        }
        Ok(Joined::SourceChanged(position)) => {
            let error = Error::damaged("it was replaced or deleted while it was being merged")
                .with_remedy("find out what changed it, since data files must never change");
            writer.skip(sources[position].input.id, error);
            return Ok(Outcome::Declined);
        }
        Err(error) => error,
    };
    tracing::info!(%error, "files not joined in the store");
    writer.abandon().await;
    // The file may be there although the request that made it seemed to fail.
    let key = rewrite.folder.key(&name);
    rewrite.folder.store.discard(&[key]).await;
    Ok(Outcome::Declined)
}

/// Has the store make the file. If it does, the file and its sources are added to the writer's result.
async fn write_file(
    sources: &Arc<Vec<SourceFile>>,
    name: &str,
    writer: &mut ResultWriter<'_>,
) -> Result<Joined> {
    let rewrite = writer.rewrite;
    let started = rewrite.host.now();
    let shared_sources = sources.clone();
    let schema = rewrite.schema.clone();
    let ending = blocking(move || Ending::new(&shared_sources, &schema)).await??;
    limits::check("the joined file", ending.file_size, greatest_size(rewrite))?;

    let joining = Joining {
        store: rewrite.folder.store.clone(),
        key: rewrite.folder.key(name),
        protection: writer.protection(),
        extracts: extracts(sources),
        ending: ending.bytes,
    };
    let joined = joining.run().await?;
    if joined != Joined::Written {
        return Ok(joined);
    }

    for source in sources.iter() {
        writer.include_copied(&source.input, source.rows());
    }
    let output = Output {
        name: name.into(),
        size: ending.file_size,
        rows: ending.rows,
        statistics: ending.statistics,
        row_group_offsets: ending.row_group_offsets,
        started,
        piece: None,
    };
    let chunks = ChunkCounts {
        copied_in_store: ending.chunks,
        ..ChunkCounts::default()
    };
    writer.add_output(output, chunks);
    Ok(Joined::Written)
}

/// The data of each source. The first brings the magic word with it, which is too short to be a part of its own.
fn extracts(sources: &[SourceFile]) -> Vec<Extract> {
    let mut extracts = Vec::new();
    for source in sources {
        let start = if extracts.is_empty() { 0 } else { MAGIC_BYTES };
        extracts.push(Extract {
            key: source.input.file.key.clone(),
            etag: source.etag.clone(),
            range: start..source.data_end,
        });
    }
    extracts
}
