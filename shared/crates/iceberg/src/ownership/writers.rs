//! When a commit must wait for the table's other writers.
//!
//! A catalog lets no commit overwrite another. Hadoop's layout has no catalog: its writers check for the next version
//! and then rename a file to it, which in some stores replaces ours. Nothing shows whether they take a lock.

use dredger_base::{Error, Result, Topic, WRITERS_RETRIES_END, age, from_millis};
use dredger_table::{Settings, Writers, unsettled_commit};
use serde_json::{Value, json};

use crate::metadata::{Metadata, file_number};
use crate::version::Version;

/// The field of a metadata file that says that Dredger wrote it. It holds the file's number, so that a writer who
/// carries it over does not pass for us.
pub const COMMIT_MARK: &str = "dredger-commit";

pub fn commit_mark(number: u64) -> Value {
    json!({"version": 1, "number": number})
}

impl Version {
    /// Whether a writer could overwrite a commit of ours, for all that the user has said.
    pub fn is_exposed(&self, settings: &Settings) -> bool {
        !self.registry.guards_commits()
            && !self.table.store().capabilities().has_exclusive_commits
            && settings.writers != Writers::Conditional
    }

    /// Whether Dredger wrote it where a writer could overwrite it.
    pub fn is_marked_as_ours(&self) -> bool {
        let number = self.metadata.json[COMMIT_MARK]["number"].as_u64();
        number.is_some() && number == file_number(&self.pointer.metadata_path)
    }

    /// Fails unless a commit, or a delete, may rest on this version.
    pub async fn check_exposure(&self, settings: &Settings) -> Result<()> {
        if !self.is_exposed(settings) {
            return Ok(());
        } else if settings.writers != Writers::Any {
            let cause = "the work is held: the Hadoop catalog's writers check and then rename, which in this store could overwrite a commit of Dredger's";
            return Err(Error::refused(cause)
                .with_topic(Topic::UnprovenWriter)
                .with_remedy("register the table in Glue or a REST catalog")
                .with_remedy("if every writer commits by conditional PUT, or none runs beside Dredger, set writers=conditional")
                .with_remedy("writers=any accepts the race"));
        }
        let written = from_millis(self.metadata.last_updated_ms);
        if self.is_marked_as_ours()
            && age(written, self.table.checked_time().await?) < WRITERS_RETRIES_END
        {
            return Err(unsettled_commit(self.number(), written));
        }
        Ok(())
    }
}

/// Fails while a commit to main would stop a branch from being fast-forwarded.
pub fn check_no_branch_waits(metadata: &Metadata) -> Result<()> {
    let Some((name, _)) = metadata.waiting_branches().next() else {
        return Ok(());
    };
    let cause = format!(
        "compaction is held, because it would stop the branch {name} from being fast-forwarded"
    );
    Err(Error::refused(cause)
        .with_topic(Topic::Waiting)
        .with_remedy("publish or drop the branch, or compact by hand"))
}
