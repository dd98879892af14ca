//! Gets one snapshot onto the main branch, beside other writers and over a network that loses replies.
//!
//! # Why it is safe
//!
//! 1. Each attempt loads the table, and has the caller draft the snapshot for that very version. The catalog takes it
//!    only if the main branch has not moved since. So a snapshot directly follows the one that it was judged against.
//! 2. Every attempt has the same snapshot id, and looks for it first. So the snapshot never lands twice, even if a
//!    refusal was the answer to a repeat of our own request.
//! 3. An attempt without a clear answer may land at any later time. From then on the commit is *in doubt*: the caller
//!    must not change its mind, nothing is deleted, and the only other way out is an error.
//! 4. Our snapshot could have landed and expired before we look. So the absence of its id counts only if the history
//!    since the last attempt is whole.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::draft::Draft;
use crate::budget;
use crate::error::{Error, Result};
use crate::formats::iceberg::catalogs::Update;
use crate::formats::iceberg::metadata::Ancestry;
use crate::formats::iceberg::version::Version;
use crate::host::{Deadline, Host};
use crate::storage::Put;

/// Attempts at one commit, however they end.
const MAX_RACES: u32 = 50;
/// How many of those may end in an error and still be retried.
const MAX_FAILURES: u32 = 4;
const PAUSE_PER_FAILURE: Duration = Duration::from_millis(50);

pub fn new_snapshot_id(host: &dyn Host) -> i64 {
    let (high, low) = host.new_id().as_u64_pair();
    ((high ^ low) >> 1) as i64
}

pub fn unknown_outcome() -> Error {
    Error::transient(
        "the catalog did not say whether the commit landed, and the table has changed since",
    )
    .with_remedy("nothing is lost either way; run it again")
}

/// Something to commit.
#[async_trait]
pub trait Proposal: Send {
    /// What to commit on top of `base`, if anything still fits.
    async fn draft(&mut self, base: &Arc<Version>, is_in_doubt: bool) -> Result<Option<Draft>>;
}

/// One commit, through all of its attempts.
struct Landing {
    snapshot_id: i64,
    latest: Arc<Version>,
    /// The version that the last attempt was sent for.
    sent_for: Option<Arc<Version>>,
    is_in_doubt: bool,
    /// The paths of the manifests and lists of the last attempt, and of all the attempts.
    last_files: Vec<String>,
    all_files: Vec<String>,
}

enum Attempt {
    Landed,
    NothingToCommit,
    Outraced,
}

/// Returns the table's version with the snapshot, or `None` if it will never be committed.
pub async fn land(
    earlier: &Arc<Version>,
    snapshot_id: i64,
    proposal: &mut dyn Proposal,
    deadline: Deadline,
) -> Result<Option<u64>> {
    let mut landing = Landing {
        snapshot_id,
        latest: earlier.clone(),
        sent_for: None,
        is_in_doubt: false,
        last_files: Vec::new(),
        all_files: Vec::new(),
    };
    let mut failures = 0;
    for _ in 0..MAX_RACES {
        match landing.attempt(proposal, deadline).await {
            Ok(Attempt::Landed) => {
                landing.discard_unused_files().await;
                return Ok(landing.sent_for.map(|base| base.number() + 1));
            }
            Ok(Attempt::NothingToCommit) => {
                landing.last_files.clear();
                landing.discard_unused_files().await;
                return Ok(None);
            }
            Ok(Attempt::Outraced) => {}
            Err(error) if error.is_permanent() || failures == MAX_FAILURES => return Err(error),
            Err(_) => {
                failures += 1;
                tokio::time::sleep(PAUSE_PER_FAILURE * failures).await;
            }
        }
    }
    Err(Error::transient("other writers kept committing first")
        .with_remedy("try again when the table is calmer"))
}

impl Landing {
    async fn attempt(
        &mut self,
        proposal: &mut dyn Proposal,
        deadline: Deadline,
    ) -> Result<Attempt> {
        self.latest = self.latest.reload().await?;
        let base = self.latest.clone();
        if base.metadata.snapshot(self.snapshot_id).is_some() {
            return Ok(Attempt::Landed);
        }
        let last_parent = self.sent_for.as_ref().and_then(|it| it.metadata.head());
        if last_parent.is_some_and(|parent| base.metadata.ancestry(parent) == Ancestry::Unknown) {
            return Err(unknown_outcome());
        }
        let Some(draft) = proposal.draft(&base, self.is_in_doubt).await? else {
            return if self.is_in_doubt {
                Err(unknown_outcome())
            } else {
                Ok(Attempt::NothingToCommit)
            };
        };
        let (list, snapshot) = draft.follow(&base, self.snapshot_id).await?;
        self.last_files = draft
            .written
            .into_iter()
            .map(|manifest| manifest.path)
            .chain([list])
            .collect();
        self.all_files.extend_from_slice(&self.last_files);
        self.sent_for = Some(base.clone());

        let update = Update::AddSnapshot(snapshot);
        let sending = base.registry.commit(&base, &update);
        let answer = deadline
            .leaving(budget::FOR_A_LOST_REPLY)
            .bound(sending)
            .await;
        self.is_in_doubt |= answer.is_err();
        Ok(match answer? {
            Put::Written => Attempt::Landed,
            Put::Lost => Attempt::Outraced,
        })
    }

    async fn discard_unused_files(&mut self) {
        self.all_files
            .retain(|path| !self.last_files.contains(path));
        if !self.is_in_doubt {
            self.latest.discard(&self.all_files).await;
        }
    }
}
