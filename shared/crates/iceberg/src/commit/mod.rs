//! Commits to an Iceberg table: `replace` snapshots on the main branch.
//!
//! `landing` gets a snapshot into the catalog exactly once. `rewrite` decides what a compaction's snapshot may hold, and
//! `merge` does so for the merging of manifests.

mod conflicts;
mod draft;
mod landing;
mod manifest_writer;
mod merge;
mod rewrite;

pub use self::merge::merge_manifests;
pub use self::rewrite::Committer;
