//! One look at one table: bring its ledger up to date, enqueue what is due, save the ledger.

use std::time::Duration;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::job::FORMAT_VERSION;
use super::ledger::{CommitFacts, Ledger};
use super::queue::{MAX_DELAY, Message};
use super::schedule::{decide, earlier};
use super::state::MAX_SAVE_ATTEMPTS;
use super::{Function, Pipeline};
use crate::error::{ErrorKind, Result};
use crate::host::{DAY, Deadline, Time, age};
use crate::log::actions::{Action, ENGINE};
use crate::log::{LogFile, LogListing, Table, commit_version, read_commits, time_to_settle};
use crate::settings::{Layers, Rules, Settings};
use crate::storage::Put;

/// Further behind than this, a snapshot is cheaper than the commits.
const MAX_COMMITS_TO_COUNT: u64 = 1_000;
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(5);

enum CatchUp {
    /// With the time at which a commit of ours that stopped the count will have settled.
    Counted(Option<Time>),
    NeedsRebuild,
}

impl Pipeline {
    /// Returns how many jobs it enqueued.
    pub(super) async fn review(
        &self,
        table: &Table,
        rules: &Rules,
        is_sweep: bool,
        deadline: Deadline,
    ) -> Result<usize> {
        if !self.includes(table, rules) {
            return Ok(0);
        }
        let (layers, task) = (self.layers_for(table, rules), if is_sweep { "sweep" } else { "count" });
        let attempts = async {
            for _ in 0..MAX_SAVE_ATTEMPTS {
                match self.review_once(table, &layers, is_sweep, task).await {
                    Ok(Some(jobs)) => return Ok(jobs),
                    Ok(None) => {}
                    Err(error) if error.is_permanent() && error.kind() != ErrorKind::NotATable => {
                        self.state.record_refusal(table, task, &error).await;
                        return Err(error);
                    }
                    Err(error) => return Err(error),
                }
            }
            // A burst of commits is no failure. Its winners may not have counted the last of them, so look once more.
            self.send_wake(table, LOOK_AGAIN_AFTER).await.map(|()| 0)
        };
        let result = deadline.bound(attempts).await.map_err(|error| error.about(table.url()));
        result.inspect_err(|error| self.log_problem(task, Some(table), error))
    }

    /// `None` if another invocation saved the ledger first.
    async fn review_once(&self, table: &Table, layers: &Layers, is_sweep: bool, task: &str) -> Result<Option<usize>> {
        let basis = xxh3_64(
            json!([ENGINE, format!("{:?}", self.mode), layers.flags, layers.rule, layers.defaults])
                .to_string()
                .as_bytes(),
        );
        let (stored, save_mode) = self.state.load_ledger(table).await?;
        let mut counted = stored.clone().filter(|ledger| ledger.basis == basis);
        let mut overwritten = Vec::new();
        let caught_up = match &mut counted {
            Some(ledger) => catch_up(table, layers, ledger, &mut overwritten).await?,
            None => CatchUp::NeedsRebuild,
        };
        // Now and then even a ledger that seems exact is checked against the log.
        let is_suspect = |ledger: &Ledger| {
            ledger.is_inexact
                || (age(ledger.rebuilt, self.host.now()) > DAY
                    && ledger.partitions.values().any(|p| p.changed > ledger.rebuilt))
        };
        let (mut ledger, settles_at) = match (counted, caught_up) {
            (Some(ledger), CatchUp::Counted(settles_at)) if !(is_sweep && is_suspect(&ledger)) => (ledger, settles_at),
            (counted, _) => {
                let (ledger, refusal) = Ledger::rebuild(table, layers, basis, counted.or(stored.clone())).await?;
                if let Some(error) = refusal {
                    self.log_problem(task, Some(table), &error);
                    self.state.record_refusal(table, task, &error).await;
                }
                (ledger, None)
            }
        };

        // A table that was replaced has other commits too, but nobody overwrote ours.
        if stored.as_ref().is_some_and(|stored| stored.definition == ledger.definition) {
            for version in overwritten {
                self.report_overwrite(table, task, version).await?;
            }
        }
        ledger.trim();

        let (now, mut jobs) = (self.host.now(), 0);
        if let Ok(settings) = Settings::resolve(layers, &ledger.properties) {
            let decision = decide(&table.url(), &mut ledger, &settings, now, is_sweep);
            // Enqueue first and save second: a crash between the two only repeats a job.
            for (job, identity) in &decision.jobs {
                self.queues.send(job.to_message(identity)?).await?;
            }
            self.wake_later(table, &mut ledger, earlier(decision.wake_at, settles_at), now).await?;
            jobs = decision.jobs.len();
        }
        if Some(&ledger) != stored.as_ref() && self.state.save_ledger(table, &ledger, save_mode).await? == Put::Lost {
            return Ok(None);
        }
        self.report_backlog(table, &ledger, jobs);
        Ok(Some(jobs))
    }

    async fn wake_later(&self, table: &Table, ledger: &mut Ledger, wanted: Option<Time>, now: Time) -> Result<()> {
        let Some(wanted) = wanted.map(|wanted| wanted.min(now + MAX_DELAY)) else { return Ok(()) };
        if ledger.wake_at.is_some_and(|pending| now < pending && pending <= wanted) {
            return Ok(());
        }
        ledger.wake_at = Some(wanted);
        // A second's grace, or a clock that runs behind would take the message for one still to come.
        self.send_wake(table, age(now, wanted) + Duration::from_secs(1)).await
    }

    async fn send_wake(&self, table: &Table, delay: Duration) -> Result<()> {
        let body = json!({"version": FORMAT_VERSION, "wake": table.url()}).to_string();
        self.queues.send(Message { to: Function::Count, body, delay, group_and_id: None }).await
    }
}

/// Counts the commits after the last one counted, so that lost, repeated and reordered events do not matter.
async fn catch_up(table: &Table, layers: &Layers, ledger: &mut Ledger, overwritten: &mut Vec<u64>) -> Result<CatchUp> {
    let listed_at = table.host.now();
    let oldest_of_interest = ledger.own_commits.oldest().unwrap_or(u64::MAX).min(ledger.commit);
    let listing = LogListing::from_version(table, oldest_of_interest).await?;
    *overwritten = ledger.own_commits.take_overwritten(table, &listing).await?;
    if !overwritten.is_empty()
        || !listing.holds(ledger.commit, &ledger.etag)
        || listing.latest_version()? > ledger.commit + MAX_COMMITS_TO_COUNT
    {
        return Ok(CatchUp::NeedsRebuild);
    }
    let Ok(commits) = listing.require(ledger.commit + 1..=listing.latest_version()?) else {
        return Ok(CatchUp::NeedsRebuild);
    };
    let must_settle = Settings::resolve(layers, &ledger.properties).is_ok_and(|settings| table.must_settle(&settings));
    let files: Vec<LogFile> = commits.iter().cloned().map(LogFile::from).collect();
    let mut facts: Vec<CommitFacts> = commits.iter().map(|_| CommitFacts::default()).collect();
    let (first, mut unsettled, mut is_countable) = (ledger.commit + 1, None, true);
    let count = |file: &LogFile, action: Action| {
        let version = commit_version(&file.meta.key).unwrap_or(first);
        let is_ours = matches!(&action, Action::CommitInfo(info) if info.is_ours());
        if is_ours {
            ledger.own_commits.watch(version, Some(file.meta.etag.clone()));
        }
        if unsettled.is_none() && must_settle && is_ours {
            unsettled = time_to_settle(&file.meta, listed_at).map(|wait| (version, listed_at + wait));
        }
        if unsettled.is_none() {
            is_countable &= ledger.count(&file.meta, version, &mut facts[(version - first) as usize], &action);
        }
        Ok(())
    };
    read_commits(table, &files, count).await?;
    let (end, settles_at) = unsettled.unzip();
    for ((version, commit), facts) in (first..end.unwrap_or(u64::MAX)).zip(&commits).zip(&facts) {
        ledger.end_commit(commit, version, facts);
    }
    Ok(if is_countable { CatchUp::Counted(settles_at) } else { CatchUp::NeedsRebuild })
}
