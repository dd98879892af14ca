//! Commits through the lock, and finishes the commits that others have left half made.
//!
//! # Why it is safe
//!
//! 1. The commit is written under a temporary name.
//! 2. An incomplete claim on its version is stored, if there is none. **This decides the commit:**
//!    only one claim on a version is ever stored, and anyone who finds it incomplete finishes it.
//!    Spark reports success from here on.
//! 3. The commit is written to the log, only if that version is absent. If other bytes are there,
//!    a writer beside the lock was first, and the commit is lost.
//! 4. The temporary file is deleted, so that nobody copies it over the log later. Then the claim
//!    is marked complete.
//!
//! To *recover* a claim is to take steps 3 and 4 for it, which any number of processes may do at
//! once. A claim whose reply never came may be stored all the same, so its temporary file stays
//! unless the lock is known to hold another. The next attempt first recovers the newest claim, and
//! then reads the log, where `committer.rs` finds its own commit if that has landed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dredger_base::{DAY, Deadline, Error, Result, age, limits};
use dredger_store::{Claim, LockTable, Meta, Protection, Put, PutMode};
use dredger_table::{Settings, Table, Writers};

use super::spelling::spelling_in_use;
use super::temp_files::{is_our_temp_file, is_temp_path, new_temp_path};
use crate::log::{LogListing, commit_name, commit_version, log_key};
use crate::snapshot::DeltaSnapshot;

/// A live delta-rs can take our recovery of its claim for a conflict, and append its rows again.
const LEAVE_ALONE_FOR: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Who completed a claim.
#[derive(PartialEq, Eq)]
pub enum FinishedBy {
    Others,
    Recovery,
}

/// One table's place in the lock.
pub struct Lock {
    table: Table,
    claims: Arc<dyn LockTable>,
    name: String,
    table_url: String,
    protection: Protection,
}

impl Lock {
    /// `None` unless the settings declare a lock, in a store where writers use one.
    pub async fn join(
        table: &Table,
        snapshot: &DeltaSnapshot,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        if settings.writers != Writers::DynamoDb {
            return Ok(None);
        }
        let Some(claims) = table.store().lock_table(&settings.lock()) else {
            return Ok(None);
        };
        Ok(Some(Self {
            table_url: spelling_in_use(table, snapshot, settings, &*claims).await?,
            table: table.clone(),
            claims,
            name: settings.lock_table.clone(),
            protection: snapshot.protection.clone(),
        }))
    }

    /// The newest claim, and its version.
    pub async fn newest(&self) -> Result<Option<(u64, Claim)>> {
        let Some(claim) = self.claims.newest(&self.table_url).await? else {
            return Ok(None);
        };
        match commit_version(&claim.file_name) {
            Some(version) if claim.file_name == commit_name(version) => Ok(Some((version, claim))),
            _ => Err(self.unusable(&claim, "names no commit")),
        }
    }

    /// Returns once every commit that the lock has decided so far is in the log.
    pub async fn finish_pending(&self) -> Result<()> {
        match self.newest().await? {
            Some((_, claim)) => self.see_through(claim).await.map(drop),
            None => Ok(()),
        }
    }

    /// Waits for a claim's writer to complete it, and recovers it if the writer does not.
    pub async fn see_through(&self, mut claim: Claim) -> Result<FinishedBy> {
        if claim.is_complete {
            return Ok(FinishedBy::Others);
        }
        if !is_temp_path(&claim.temp_path) {
            return Err(self.unusable(&claim, "names no temporary file"));
        }
        let patience = Deadline::after(Some(self.time_to_leave_alone(&claim).await?));
        let mut pause = FIRST_PAUSE;
        while !patience.has_passed() {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            match self.claims.get(&self.table_url, &claim.file_name).await? {
                Some(current) if !current.is_complete => claim = current,
                _ => return Ok(FinishedBy::Others),
            }
        }
        self.recover(&claim).await?;
        Ok(FinishedBy::Recovery)
    }

    async fn time_to_leave_alone(&self, claim: &Claim) -> Result<Duration> {
        // Another Dredger does not mind.
        if is_our_temp_file(&claim.temp_path) {
            return Ok(Duration::ZERO);
        }
        let Some(temp_file) = self.look_up(&claim.temp_path).await? else {
            return Ok(Duration::ZERO);
        };
        let now = self.table.checked_time().await?;
        Ok(LEAVE_ALONE_FOR.saturating_sub(age(temp_file.modified, now)))
    }

    async fn recover(&self, claim: &Claim) -> Result<()> {
        // In this order, because the commit is written before the temporary file is deleted.
        let temp_file = self.read_whole(&claim.temp_path).await?;
        match temp_file {
            Some(bytes) => self.publish_for_another(claim, bytes).await?,
            None if self.look_up(&claim.file_name).await?.is_some() => {}
            None => return Err(self.unusable(claim, "is pending, but both of its files are gone")),
        }
        self.complete(claim).await
    }

    /// Its writer may have reported success, so a commit that has lost its version is never thrown away.
    async fn publish_for_another(&self, claim: &Claim, bytes: Bytes) -> Result<()> {
        let put = self.publish(claim, bytes.clone()).await?;
        if put == Put::Written
            || is_our_temp_file(&claim.temp_path)
            || self.read_whole(&claim.file_name).await? == Some(bytes)
        {
            return Ok(());
        }
        let cause = format!(
            "a writer beside the lock took {} from the commit that waits in {}",
            claim.file_name, claim.temp_path
        );
        Err(Error::refused(cause).with_remedy(format!(
            "write that commit's rows again, make every writer use the lock, and delete its item in {}",
            self.name
        )))
    }

    pub async fn has_claim(&self, version: u64) -> Result<bool> {
        let claim = self
            .claims
            .get(&self.table_url, &commit_name(version))
            .await?;
        Ok(claim.is_some())
    }

    /// Makes `bytes` the commit of `version`. After [`Put::Lost`] or an error, only the log can say whose it is.
    pub async fn commit(&self, version: u64, bytes: Bytes) -> Result<Put> {
        let store = self.table.store();
        let claim = Claim {
            table_url: self.table_url.clone(),
            file_name: commit_name(version),
            temp_path: new_temp_path(version, self.table.host.new_id()),
            is_complete: false,
            expires: None,
        };
        let temp_key = log_key(&self.table, &claim.temp_path);
        store
            .write(
                &temp_key,
                bytes.clone(),
                PutMode::Overwrite,
                &self.protection,
            )
            .await?;

        let created = self.claims.create(&claim).await;
        if !matches!(created, Ok(Put::Written)) {
            match self.claims.get(&self.table_url, &claim.file_name).await? {
                Some(stored) if stored.temp_path == claim.temp_path => {}
                Some(stored) => {
                    store.discard(&[temp_key]).await;
                    self.see_through(stored).await?;
                    self.require_in_log(version).await?;
                    return Ok(Put::Lost);
                }
                None => return created,
            }
        }
        let published = self.publish(&claim, bytes).await?;
        if let Err(error) = self.complete(&claim).await {
            // The commit stands, and the next writer completes its claim.
            tracing::warn!(table = self.table.url(), %error, "claim left incomplete");
        }
        Ok(published)
    }

    /// Step 3. When it returns, the version is in the log.
    async fn publish(&self, claim: &Claim, bytes: Bytes) -> Result<Put> {
        let key = log_key(&self.table, &claim.file_name);
        let store = self.table.store();
        let put = store
            .write(&key, bytes, PutMode::Create, &self.protection)
            .await?;
        // A write also loses to a rival that is only in flight, and that may yet fail.
        if put == Put::Lost && self.look_up(&claim.file_name).await?.is_none() {
            return Err(
                Error::transient(format!("cannot write {}", claim.file_name))
                    .with_remedy("try again"),
            );
        }
        Ok(put)
    }

    /// Step 4.
    async fn complete(&self, claim: &Claim) -> Result<()> {
        let temp_key = log_key(&self.table, &claim.temp_path);
        self.table.store().discard(&[temp_key]).await;
        let complete = Claim {
            is_complete: true,
            expires: Some((self.table.host.now() + DAY).timestamp()),
            ..claim.clone()
        };
        self.claims.overwrite(&complete).await
    }

    /// Fails if the lock has a complete claim on a version that the log has not reached.
    pub async fn require_in_log(&self, version: u64) -> Result<()> {
        let listing = LogListing::from_version(&self.table, version).await?;
        if listing.latest_version().is_ok() {
            return Ok(());
        }
        let cause = format!(
            "the lock table {} has commit {version} of {}, which the log lacks",
            self.name, self.table_url
        );
        Err(Error::refused(cause).with_remedy(
            "if the table was made anew, delete the old one's items; else restore the commit",
        ))
    }

    async fn look_up(&self, name: &str) -> Result<Option<Meta>> {
        let keys = [log_key(&self.table, name)];
        Ok(self.table.store().look_up(&keys).await?.pop().flatten())
    }

    /// A commit that was cut at the end of a line would still parse, so its length is checked.
    async fn read_whole(&self, name: &str) -> Result<Option<Bytes>> {
        let Some(file) = self.look_up(name).await? else {
            return Ok(None);
        };
        let store = self.table.store();
        match store.get(&file.key, limits::PENDING_COMMIT_BYTES).await? {
            Some(object) if object.bytes.len() as u64 != file.size => {
                Err(Error::transient(format!("{name} was read short")).with_remedy("try again"))
            }
            object => Ok(object.map(|object| object.bytes)),
        }
    }

    fn unusable(&self, claim: &Claim, fault: &str) -> Error {
        let cause = format!(
            "the item {} of {} in the lock table {} {fault}",
            claim.file_name, self.table_url, self.name
        );
        Error::refused(cause)
            .with_remedy("restore that commit, or if it is of a dropped table, delete the item")
    }
}
