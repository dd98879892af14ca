//! A *round*: one divided plan on its way to the table, as its committer keeps it.

use std::collections::BTreeSet;
use std::ops::Range;

use dredger_base::{Error, Result, Time};
use dredger_ops::{Basis, Outline, Receipt, Share, Sort};
use dredger_store::{Document, Edit, Folder, Listing, Stored, Versioned, file_name};
use futures::future::try_join;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::folder::State;
use crate::messages::Job;

/// All that lies here is of use only while its job runs.
const JOBS: &str = "jobs/";
const ROUNDS: &str = "jobs/rounds/";
const DONE: &str = "done/";
pub const LAST_STAGE: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    pub id: String,
    /// Counts its saves, so that of two committers only one goes on.
    pub revision: u64,
    pub job: Job,
    pub basis: Basis,
    pub outline: Outline,
    pub allows_several_commits: bool,
    pub began: Time,
    pub expected_seconds: f64,
    /// Sampling, then rewriting and splitting, then sorting the ranges.
    pub stage: usize,
    /// Whether the errands of that stage have been sent.
    pub is_dispatched: bool,
    /// The shares whose receipts are in the history.
    pub recorded: BTreeSet<usize>,
    /// The shares that have been committed or lost. A sort is known by its first splitter.
    pub settled: BTreeSet<usize>,
    /// When a worker last finished, or errands were last sent.
    pub heard: Time,
    /// How often errands have been sent again since a receipt was new.
    pub reminders: u32,
    /// Whether a commit was begun whose outcome is not in here.
    pub is_committing: bool,
    pub has_committed: bool,
    pub has_conflicts: bool,
    /// Whether the job has gone on to its next hop.
    pub is_over: bool,
}

impl Versioned for Round {
    const VERSION: u32 = 1;
}

impl Round {
    /// The numbers of a stage's shares.
    pub fn shares_of(&self, stage: usize) -> Range<usize> {
        let Outline { sorts, merges, .. } = &self.outline;
        let end_of = |shares: fn(&Sort) -> usize| sorts.iter().map(shares).max().unwrap_or(0);
        let samplers_end = end_of(|sort| sort.samplers.end);
        match stage {
            0 => 0..samplers_end,
            1 => samplers_end..merges.end,
            _ => merges.end..end_of(|sort| sort.sorters.end).max(merges.end),
        }
    }

    pub fn current_shares(&self) -> Range<usize> {
        self.shares_of(self.stage)
    }

    /// How many workers run at once now.
    pub fn lanes(&self) -> usize {
        self.outline.lanes.min(self.current_shares().len()).max(1)
    }

    /// The lane that a share of the current stage takes. A lane's shares follow each other.
    pub fn lane_of(&self, share: usize) -> usize {
        (share - self.current_shares().start) % self.lanes()
    }
}

/// How far a job has come that one worker does alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Headway {
    pub bytes_done: u64,
    pub bytes_in_all: u64,
    pub began: Time,
}

impl Versioned for Headway {
    const VERSION: u32 = 1;
}

/// The folder of one round.
pub struct RoundFolder(Folder);

impl State {
    pub fn round(&self, id: &str) -> RoundFolder {
        RoundFolder(self.folder.at(self.folder.key(&format!("{ROUNDS}{id}/"))))
    }

    pub async fn round_ids(&self) -> Result<Vec<String>> {
        let listing = Listing::children(self.folder.key(ROUNDS));
        let folders = self.folder.store.list_all(listing).await?.folders;
        let id_of = |folder: &String| file_name(folder.trim_end_matches('/')).to_owned();
        Ok(folders.iter().map(id_of).collect())
    }

    pub fn headway(&self, job_id: &str) -> Document<Headway> {
        Document::at(&self.folder, &format!("{JOBS}headway/{job_id}.json"))
    }

    /// For a state that has no lifecycle rule to do it.
    pub async fn expire_job_files(&self, before: Time) -> Result<()> {
        let store = &self.folder.store;
        let mut files = store
            .files(Listing::everything(self.folder.key(JOBS)))
            .await?;
        files.retain(|file| file.modified < before);
        store
            .discard(&Vec::from_iter(files.into_iter().map(|file| file.key)))
            .await;
        Ok(())
    }
}

async fn required<T: Versioned>(document: Document<T>) -> Result<T> {
    let gone = || {
        Error::damaged("a record of the job's workers is gone, or cannot be read")
            .with_remedy("run the job again")
            .about(document.url())
    };
    document.load().await?.found().ok_or_else(gone)
}

impl RoundFolder {
    pub fn document(&self) -> Document<Round> {
        Document::at(&self.0, "round.json")
    }

    /// `None` once the round has been closed.
    pub async fn load(&self) -> Result<Option<Round>> {
        Ok(self.document().load().await?.found())
    }

    /// Fails if another committer has saved it since it was loaded.
    pub async fn save(&self, round: &mut Round) -> Result<()> {
        let before = round.revision;
        round.revision += 1;
        let round = &*round;
        let replace = async |stored: Stored<Round>| {
            Ok(match stored.found() {
                Some(stored) if stored.revision == before => Edit::Save(round.clone(), true),
                // A write that is retried can find itself.
                Some(stored) => {
                    Edit::Keep(serde_json::to_vec(&stored)? == serde_json::to_vec(round)?)
                }
                None => Edit::Keep(false),
            })
        };
        match self.document().update(replace).await? {
            Some(true) => Ok(()),
            _ => Err(Error::transient(
                "another invocation is committing the same work",
            )),
        }
    }

    fn share_document(&self, number: usize) -> Document<Share> {
        Document::at(&self.0, &format!("shares/{number}.json"))
    }

    pub async fn share(&self, number: usize) -> Result<Share> {
        required(self.share_document(number)).await
    }

    /// Numbers them from `first`.
    pub async fn store_shares(
        &self,
        first: usize,
        shares: impl Iterator<Item = Result<Share>> + Send,
    ) -> Result<()> {
        let store = |(number, share): (usize, Result<Share>)| async move {
            self.share_document(number).overwrite(&share?).await
        };
        let storing = stream::iter((first..).zip(shares)).map(store);
        storing
            .buffer_unordered(self.at_once())
            .boxed()
            .try_collect()
            .await
    }

    /// What has been made of a share that is not finished. Any worker of that share may replace it with more.
    pub fn interim_receipt(&self, number: usize) -> Document<Receipt> {
        Document::at(&self.0, &format!("begun/{number}.json"))
    }

    /// It is created once, and never changes.
    pub fn final_receipt(&self, number: usize) -> Document<Receipt> {
        Document::at(&self.0, &format!("{DONE}{number}.json"))
    }

    /// The final ones, in order.
    pub fn receipts(&self, numbers: Vec<usize>) -> BoxStream<'_, Result<Receipt>> {
        let loading = stream::iter(numbers).map(|number| required(self.final_receipt(number)));
        loading.buffered(self.at_once()).boxed()
    }

    pub async fn all_receipts(&self, numbers: Range<usize>) -> Result<Vec<Receipt>> {
        self.receipts(numbers.collect()).try_collect().await
    }

    /// Each with its final receipt.
    pub async fn shares(&self, numbers: Vec<usize>) -> Result<Vec<(Share, Receipt)>> {
        let load = |number| try_join(self.share(number), required(self.final_receipt(number)));
        let loading = stream::iter(numbers).map(load).buffered(self.at_once());
        loading.boxed().try_collect().await
    }

    /// The shares that have a final receipt.
    pub async fn finished(&self) -> Result<BTreeSet<usize>> {
        let files = self
            .0
            .store
            .files(Listing::children(self.0.key(DONE)))
            .await?;
        let number_of = |key: &str| file_name(key).strip_suffix(".json")?.parse().ok();
        Ok(files
            .iter()
            .filter_map(|file| number_of(&file.key))
            .collect())
    }

    /// Whatever stays expires.
    pub async fn remove(&self) -> Result<()> {
        let store = &self.0.store;
        // First, so that no committer finds the round without its receipts.
        if let Some(left) = store.delete(&[self.0.key("round.json")]).await?.pop() {
            return Err(Error::transient(left.error).about(left.file));
        }
        let files = store.files(Listing::everything(&self.0.prefix)).await?;
        store
            .discard(&Vec::from_iter(files.into_iter().map(|file| file.key)))
            .await;
        Ok(())
    }

    fn at_once(&self) -> usize {
        self.0.store.capabilities().concurrency
    }
}
