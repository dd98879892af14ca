//! The two ways to find expired files: in the log alone, or by listing the table.

use futures::TryStreamExt;

use super::Doomed;
use super::rounds::Deleter;
use super::verdict::{Judge, Verdict};
use crate::error::Result;
use crate::host::Deadline;
use crate::limits::REPORT_LIST_ITEMS;
use crate::storage::{KEYS_PER_REQUEST, Listing};

const BATCHES_PER_ROUND: usize = 8;

/// Rounds are smaller when time is short, so that little is listed and then not deleted.
fn round_size(last_round: Deadline) -> usize {
    let seconds = last_round.remaining().map_or(usize::MAX, |left| left.as_secs() as usize);
    KEYS_PER_REQUEST * (seconds / 2).clamp(2, BATCHES_PER_ROUND)
}

/// Returns whether it finished.
pub async fn delete_from_log(
    deleter: &mut Deleter<'_>,
    mut files: Vec<Doomed>,
    judge: &Judge,
    after: Option<String>,
    last_round: Deadline,
) -> Result<bool> {
    files.retain(|file| {
        Some(&file.key) > after.as_ref() && !deleter.evidence.is_needed(&file.key) && !judge.is_in_a_log(&file.key)
    });
    files.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    while !files.is_empty() {
        let round: Vec<Doomed> = files.drain(..files.len().min(round_size(last_round))).collect();
        let through = round[round.len() - 1].key.clone();
        deleter.round(round, &through).await?;
        if last_round.has_passed() {
            break;
        }
    }
    Ok(files.is_empty())
}

/// Returns whether it finished.
pub async fn delete_from_listing(
    deleter: &mut Deleter<'_>,
    judge: &Judge,
    after: Option<String>,
    last_round: Deadline,
) -> Result<bool> {
    let table = deleter.table;
    let mut pages = table.store().list(Listing::everything(&table.root.prefix).after(after.clone()));
    let (mut doomed, mut through, mut unproven) = (Vec::new(), after.unwrap_or_default(), 0);
    let (log_folder, end_of_log) = (table.log_key(""), table.log_key("~"));
    let is_finished = loop {
        let Some(page) = pages.try_next().await? else { break true };
        page.objects.iter().for_each(|file| deleter.nested.note_listed(table, &file.key));
        for file in page.objects {
            through.clone_from(&file.key);
            match judge.verdict(&file, &deleter.evidence) {
                _ if deleter.nested.holds(table, &file.key) => {}
                Verdict::Keep => {}
                Verdict::Unproven => unproven += 1,
                // A lite vacuum must still come back for it.
                Verdict::NotYet => deleter.evidence.expired_through = None,
                Verdict::Expired(kind) => {
                    doomed.push(Doomed { key: file.key, size: file.size, kind, is_tracked: true })
                }
                Verdict::Untracked(kind) => {
                    doomed.push(Doomed { key: file.key, size: file.size, kind, is_tracked: false })
                }
                Verdict::Foreign => {
                    deleter.report.foreign_files += 1;
                    if deleter.report.foreign_examples.len() < REPORT_LIST_ITEMS {
                        deleter.report.foreign_examples.push(file.key[table.root.prefix.len()..].into());
                    }
                }
            }
        }
        if through.starts_with(&log_folder) && through < end_of_log {
            // The log can be most of the table, and holds nothing to delete.
            through.clone_from(&end_of_log);
            pages = table.store().list(Listing::everything(&table.root.prefix).after(Some(through.clone())));
        }
        if last_round.has_passed() {
            break false;
        } else if doomed.len() + KEYS_PER_REQUEST > round_size(last_round) {
            deleter.round(std::mem::take(&mut doomed), &through).await?;
        }
    };
    if is_finished {
        deleter.nested.note_end_of_listing();
    }
    deleter.round(doomed, &through).await?;
    if unproven > 0 {
        let reason = "the log does not reach back to the start of the retention; raise delta.logRetentionDuration";
        deleter.report.warnings.push(format!("{unproven} untracked files were kept, because {reason}"));
    }
    Ok(is_finished)
}
