//! Chooses what a round's next commit holds, and when it is made.

use std::time::Duration;

use dredger_base::{HOUR, Result, age};
use dredger_ops::{COMMIT_SPACING, Finished, MAX_REMOVES_PER_COMMIT, Pinned, Receipt, Share, Sort};
use dredger_table::OpenTable;

use super::collect::{Collection, Standing};
use crate::messages::Duty;
use crate::state::Round;

/// Between commits while workers are still busy. Each can make a writer's MERGE fail.
const INTERVAL: Duration = Duration::from_secs(60);
/// Shares are loaded a few at a time, until the commit is full.
const SHARES_AT_ONCE: usize = 16;

/// What one commit holds.
#[derive(Default)]
struct Batch {
    work: Vec<Finished>,
    /// What to note as settled.
    numbers: Vec<usize>,
    files: usize,
}

impl Batch {
    fn add(&mut self, number: usize, shares: Vec<(Share, Receipt)>, sorters: Option<Vec<Receipt>>) {
        for (share, _) in &shares {
            self.files += share.file_count();
        }
        self.numbers.push(number);
        self.work.push(Finished { shares, sorters });
    }

    fn is_full(&self) -> bool {
        self.files >= MAX_REMOVES_PER_COMMIT
    }
}

impl Collection<'_> {
    /// Commits what is ready, if it is time for that or if this is the `last_chance`.
    pub(super) async fn commit(
        &mut self,
        pinned: &Pinned<'_>,
        table: &OpenTable,
        last_chance: bool,
    ) -> Result<Standing> {
        let is_at_the_end = self.is_stage_finished();
        let host = &self.pipeline.host;
        let Round { job, began, .. } = &self.round;
        let waited = age(job.last_commit.unwrap_or_default().max(*began), host.now());
        // Even where a second commit would be held, outputs must not grow too old.
        let interval = if self.round.allows_several_commits {
            INTERVAL
        } else {
            6 * HOUR
        };
        if !is_at_the_end && !last_chance && waited < interval {
            return Ok(Standing::Open);
        }
        let batch = self.next_batch(is_at_the_end).await?;
        if !batch.work.is_empty() {
            let may_have_landed = self.round.is_committing;
            if may_have_landed {
                tokio::time::sleep(COMMIT_SPACING).await;
            } else if let Some(turn) = self.report.state.next_commit {
                turn.passing().await;
            }
            // That took time, in which the job may have been cancelled.
            if self.pipeline.is_stopped(&self.round, table).await? {
                self.call_again().await?;
                return Ok(Standing::Open);
            }
            self.round.is_committing = true;
            self.folder.save(&mut self.round).await?;
            let is_valid = pinned
                .commit(batch.work, may_have_landed, &mut self.report)
                .await?;
            self.pipeline.watch_commit(table, &self.report).await;
            self.round.is_committing = false;
            self.round.settled.extend(batch.numbers);
            self.round.has_conflicts |= self.report.conflicts + self.report.files_remaining > 0;
            if self.report.commits > 0 {
                self.round.has_committed = true;
                self.round.job.last_commit = Some(host.now());
            }
            if !is_valid {
                return Ok(Standing::Void);
            }
        }
        let outline = &self.round.outline;
        if !is_at_the_end {
            Ok(Standing::Open)
        } else if self.round.settled.len() == outline.merges.len() + outline.sorts.len() {
            Ok(Standing::Complete)
        } else {
            self.call_again().await.map(|()| Standing::Open)
        }
    }

    async fn call_again(&self) -> Result<()> {
        let occasion = format!("revision {}", self.round.revision);
        self.pipeline
            .send_errand(&self.round, Duty::Collect, &occasion)
            .await
    }

    async fn next_batch(&self, is_at_the_end: bool) -> Result<Batch> {
        let (outline, settled) = (&self.round.outline, &self.round.settled);
        let mut batch = Batch::default();
        let is_ready = |share: &usize| self.finished.contains(share) && !settled.contains(share);
        let merges: Vec<usize> = outline.merges.clone().filter(is_ready).collect();
        for some in merges.chunks(SHARES_AT_ONCE) {
            for (number, share) in some.iter().zip(self.folder.shares(some.into()).await?) {
                batch.add(*number, vec![share], None);
                if batch.is_full() {
                    return Ok(batch);
                }
            }
        }
        let is_sorted = |sort: &&Sort| is_at_the_end && is_ready(&sort.splitters.start);
        for sort in outline.sorts.iter().filter(is_sorted) {
            let shares = self.folder.shares(sort.splitters.clone().collect()).await?;
            let sorters = Some(self.folder.all_receipts(sort.sorters.clone()).await?);
            batch.add(sort.splitters.start, shares, sorters);
            if batch.is_full() {
                break;
            }
        }
        Ok(batch)
    }
}
