//! What keeps a change safe beside the table's other writers.

use async_trait::async_trait;
use dredger_base::{Error, Result, Time, Topic, WRITERS_RETRIES_END, Warning};

use crate::settings::Settings;
use crate::table::Table;

/// What a look at the table's writers found.
#[derive(Default)]
pub struct WriterCheck {
    /// Whether they have committed since the snapshot.
    pub is_snapshot_behind: bool,
    pub warnings: Vec<Warning>,
}

/// Holds whatever would rest on our commit of `version`, made at `time`, while a writer may still overwrite it.
pub fn unsettled_commit(version: u64, time: Time) -> Error {
    let until = (time + WRITERS_RETRIES_END).format("%R UTC");
    let cause = format!(
        "the work is held, because under writers=any a writer may still overwrite Dredger's commit {version}"
    );
    Error::refused(cause)
        .with_topic(Topic::Waiting)
        .with_remedy(format!(
            "run it again after a writer's next commit, or after {until}"
        ))
}

/// Says whether a change may rest on one version of a table.
#[async_trait]
pub trait OverwriteGuard: Send + Sync {
    /// Refuses a table with a writer beside which no change is safe. Unless it is a dry run, it finishes any commit
    /// that a writer has left half made.
    async fn check_writers(
        &self,
        table: &Table,
        settings: &Settings,
        dry_run: bool,
    ) -> Result<WriterCheck>;

    /// Fails unless a commit on top of this version is safe now. It may take requests, so ask only when there is work.
    async fn check_commit(
        &self,
        table: &Table,
        settings: &Settings,
        is_automatic: bool,
    ) -> Result<()>;
}
