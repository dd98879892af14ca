//! A table at one version.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use arrow_schema::DataType;
use async_trait::async_trait;

use super::changes::{Cursor, OwnCommits, RowChange};
use super::commit::{Commit, Operation};
use super::file::{DataFile, FileIdentity, Partition};
use super::handle::Table;
use super::health::Health;
use super::retention::{Retention, RetentionRequest};
use crate::error::Result;
use crate::rewrite::OutputSchema;
use crate::schema::{Schema, StatsColumn};
use crate::settings::parse::ColumnPath;
use crate::settings::{Order, Properties, Settings};
use crate::storage::Folder;

/// What a report calls the things that [`Snapshot::refresh_exports`] writes.
pub const EXPORTS: &str = "the lists of files for other engines";

/// How a table that Dredger can maintain is laid out.
#[derive(Clone, Debug)]
pub struct Definition {
    pub schema: Schema,
    /// Physical names.
    pub partition_columns: Vec<String>,
    /// Physical paths. `Some` wherever the table has a clustering of its own, even on no column.
    pub clustering_columns: Option<Vec<ColumnPath>>,
    /// The order that the table asks of its writers. A setting can replace it.
    pub sort_order: Option<Order>,
}

/// How much a scan must find out, since less is quicker.
pub enum ScanScope {
    LiveFiles,
    /// Removed files too, so that a file on which readers disagree can be recognised.
    WithRemoved,
    /// As `WithRemoved`, and on which of these columns each file has bounds.
    WithBounds(Vec<StatsColumn>),
}

/// What a scan says of one file.
pub enum ScannedFile {
    Live(Partition, Box<dyn DataFile>),
    Removed(FileIdentity),
}

/// Where the outputs of a merge go.
pub struct OutputFolder {
    pub folder: Folder,
    /// The same, as the table's metadata spells it.
    pub path: String,
}

/// What a look at the table's writers found.
#[derive(Default)]
pub struct WriterCheck {
    /// Whether they have committed since the snapshot.
    pub is_snapshot_behind: bool,
    pub warnings: Vec<String>,
}

/// A table at one version. It holds no list of files: those are streamed on demand.
#[async_trait]
pub trait Snapshot: Any + Send + Sync {
    fn cursor(&self) -> Cursor;

    fn properties(&self) -> &Properties;

    /// The id that the table was given when it was created. One that replaces it has another.
    fn creation_id(&self) -> &str;

    /// The commits of ours that no other writer has built on yet.
    fn own_commits(&self) -> OwnCommits;

    /// A hash of the table's own id, its partition columns and its properties.
    fn fingerprint(&self) -> u64;

    /// The partition columns, as users know them.
    fn partition_names(&self) -> &[String];

    /// The type of the values of a partition column, if it is not a column of the schema.
    fn partition_type(&self, _position: usize) -> Option<DataType> {
        None
    }

    /// A sample value of a partition column that is compared as text, and so must be spelled in just that way.
    fn partition_pattern(&self, _position: usize) -> Option<&'static str> {
        None
    }

    /// Whether an empty text is a partition value of its own, and not a null.
    fn has_empty_partition_values(&self) -> bool {
        false
    }

    /// The latest few that loading the snapshot came across, oldest first.
    fn row_changes(&self) -> &[RowChange];

    /// How long the table promises to keep removed files.
    fn promised_retention(&self) -> Result<Duration>;

    /// Refuses, by name, whatever cannot be maintained safely.
    fn definition(&self) -> Result<Definition>;

    /// The columns that the table asks statistics for.
    fn stats_columns(&self) -> Result<Vec<StatsColumn>>;

    /// The columns that may have them too, where the files that are replaced had.
    fn permitted_stats_columns(&self) -> Result<Vec<StatsColumn>> {
        self.stats_columns()
    }

    fn output_schema(&self, settings: &Settings) -> Result<OutputSchema>;

    /// The folder for files that replace `inputs`.
    fn output_folder(&self, table: &Table, inputs: &[Arc<dyn DataFile>]) -> OutputFolder;

    /// What the names of files in a layout must hold, where the metadata cannot be trusted to keep their tags.
    fn name_mark(&self, _layout_tag: &str) -> String {
        String::new()
    }

    /// Waits until every commit of ours in this snapshot has settled, and fails if one was overwritten.
    async fn settled(
        self: Arc<Self>,
        table: &Table,
        settings: &Settings,
    ) -> Result<Arc<dyn Snapshot>>;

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

    /// Brings up to date the lists of files that the table keeps for engines that cannot read its metadata: those of
    /// some `partitions`, or else all.
    async fn refresh_exports(&self, table: &Table, partitions: Option<&[Partition]>) -> Result<()>;

    async fn scan_files(
        &self,
        table: &Table,
        scope: ScanScope,
        visit: &mut (dyn FnMut(ScannedFile) + Send),
    ) -> Result<()>;

    /// Prepares to commit work that was planned from this snapshot.
    fn begin_commit(
        &self,
        table: &Table,
        settings: &Settings,
        operation: &Operation,
    ) -> Result<Box<dyn Commit>>;

    /// Writes a summary of the metadata if the writers have long left it without one, and returns its version.
    async fn summarise_if_overdue(&self, table: &Table, settings: &Settings)
    -> Result<Option<u64>>;

    /// Finds out which files the retained versions need.
    async fn retention(
        &self,
        table: &Table,
        settings: &Settings,
        request: RetentionRequest,
    ) -> Result<Box<dyn Retention>>;

    /// What only the format can say of the table's health. It works on a refused table too.
    async fn health(&self, table: &Table, settings: &Settings) -> Result<Health>;
}
