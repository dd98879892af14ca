//! Finds the latest action on each file, from commits that are read newest first.

use std::collections::HashSet;

use dredger_base::Result;
use dredger_store::Meta;

use super::actions::{Action, Add, Remove, file_identity};

/// What the log last said of a file.
pub enum Entry {
    Live(Add),
    Removed(Remove),
}

impl Entry {
    fn identity(&self) -> u128 {
        match self {
            Self::Live(add) => file_identity(&add.path, add.deletion_vector.as_deref()),
            Self::Removed(remove) => file_identity(&remove.path, remove.deletion_vector.as_deref()),
        }
    }
}

/// The files that the commits so far have mentioned.
#[derive(Default)]
pub struct Replay {
    seen: HashSet<u128>,
    /// The key of the commit that is being read.
    commit: String,
    /// Half of each identity is enough here, since a collision only leaves a file alone.
    added_by_commit: HashSet<u64>,
    /// These wait for the end of the commit, when all of its adds are known.
    removed_by_commit: Vec<Entry>,
}

impl Replay {
    pub fn has_seen(&self, entry: &Entry) -> bool {
        self.seen.contains(&entry.identity())
    }

    /// Takes one action of `commit`, and shows `visit` the entries that it decides.
    pub fn take(
        &mut self,
        commit: &Meta,
        action: Action,
        visit: &mut impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        if commit.key != self.commit {
            self.end_commit(visit)?;
            self.commit.clone_from(&commit.key);
        }
        match action {
            Action::Add(add) => {
                let entry = Entry::Live(add);
                let identity = entry.identity();
                if self.seen.insert(identity) {
                    self.added_by_commit.insert(identity as u64);
                    visit(entry)?;
                }
            }
            Action::Remove(mut remove) => {
                remove
                    .deletion_timestamp
                    .get_or_insert(commit.modified.timestamp_millis());
                self.removed_by_commit.push(Entry::Removed(Remove {
                    stats: None,
                    ..remove
                }));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn end_commit(&mut self, visit: &mut impl FnMut(Entry) -> Result<()>) -> Result<()> {
        let added_by_commit = std::mem::take(&mut self.added_by_commit);
        for entry in self.removed_by_commit.drain(..) {
            let identity = entry.identity();
            // Of an add and a remove in one commit, some readers go by the first and others by the last.
            let is_disputed = added_by_commit.contains(&(identity as u64));
            if self.seen.insert(identity) || is_disputed {
                visit(entry)?;
            }
        }
        Ok(())
    }
}
