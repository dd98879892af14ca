//! The operations that other programs may call.

use std::time::Duration;

use serde::Serialize;

use crate::budget;
use crate::budget::Memory;
use crate::compact::{CompactReport, Compaction, Progress, Selection, Trigger};
use crate::error::{ErrorKind, Result};
use crate::estate::Estate;
use crate::host::Deadline;
use crate::settings::{Layers, Overrides};

use crate::table::{LogReport, Prepared, Table};
use crate::vacuum::{Vacuum, VacuumReport, retention_period};

/// How to run an operation. Start from `Options::default()`; each operation ignores the fields that are not about it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Settings that win over the table's properties, as flags do.
    pub settings: Overrides,
    /// Settings that the table's properties win over, as `DREDGER_*` variables do.
    pub defaults: Overrides,
    /// Report what would be done, and change nothing.
    pub dry_run: bool,
    /// Finish what can be finished, and return within this time.
    pub time_limit: Option<Duration>,
    /// The table was found by a search, and nobody chose it. It is left alone if it has `enabled=false`, and is not
    /// compacted if it is clustered or V-Ordered and has not opted in.
    pub found_by_search: bool,
    /// Compaction: apply the thresholds and tiers, instead of merging every small file.
    pub auto: bool,
    /// Compaction: rewrite large files too.
    pub all: bool,
    /// Compaction: only partitions that match, each written `COLUMN=VALUE` or as a condition in SQL.
    pub partitions: Vec<String>,
    /// Compaction: the bytes of memory to stay within; 2 GiB by default.
    pub memory: Option<u64>,
    /// Compaction: called with the bytes of input dealt with so far, and the bytes of input in all.
    pub progress: Option<Progress>,
    /// Vacuum: work from the log alone, without listing the table.
    pub lite: bool,
    /// Vacuum: the cursor of a run that was cut short.
    pub resume_from: Option<String>,
    /// Vacuum: name every file in the report.
    pub list_files: bool,
    pub(crate) rule: Overrides,
}

/// Gives `options` the settings that the rules file has for the table.
pub fn apply_rule(options: &mut Options, rule: Overrides) {
    options.rule = rule;
}

/// What [`Table::maintain`] did.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MaintainReport {
    /// The table's path or URL.
    pub table: String,
    /// The compaction.
    pub compact: CompactReport,
    /// The vacuum.
    pub vacuum: VacuumReport,
    /// Log upkeep, unless it is turned off or time ran out.
    pub log: Option<LogReport>,
}

impl Options {
    fn layers(&self) -> Layers {
        Layers {
            flags: self.settings.clone(),
            rule: self.rule.clone(),
            defaults: self.defaults.clone(),
        }
    }

    fn compaction(&self, table: &Table, deadline: Deadline) -> Result<Compaction> {
        Ok(Compaction {
            trigger: Trigger::from_flags(self.auto, self.all)?,
            selection: Selection {
                conditions: self.partitions.clone(),
                partitions: None,
            },
            layers: self.layers(),
            dry_run: self.dry_run,
            deadline,
            memory: self.memory.map(Memory),
            started: table.host.now(),
            progress: self.progress.clone(),
            may_checkpoint: true,
            needs_consent: self.found_by_search,
        })
    }

    fn vacuum(&self, deadline: Deadline) -> Vacuum {
        let lite = self.lite;
        let dry_run = self.dry_run;
        let cursor = self.resume_from.clone();
        Vacuum {
            layers: self.layers(),
            lite,
            dry_run,
            deadline,
            cursor,
            lists_files: self.list_files,
            checks_cursor: true,
            obeys_enabled: self.auto || self.found_by_search,
            ..Vacuum::default()
        }
    }
}

impl Table {
    /// Points at a folder, or at a `file://`, `s3://`, `az://`, `abfss://` or `gs://` URL. Each cloud is configured by
    /// its usual variables: `AWS_*` and profiles, `AZURE_*` or `GOOGLE_*`.
    /// The log is not read until an operation needs it.
    ///
    /// Its vacuum sees no table outside its folder. Open it through an [`Estate`] for that, or if it is in a catalog.
    pub async fn open(location: &str) -> Result<Self> {
        Estate::new().open(location).await
    }

    /// Merges small files and purges deletion vectors, without changing a row.
    pub async fn compact(&self, options: &Options) -> Result<CompactReport> {
        options
            .compaction(self, Deadline::after(options.time_limit))?
            .run(self, &mut None)
            .await
    }

    /// Deletes the files that no version within the retention needs.
    pub async fn vacuum(&self, options: &Options) -> Result<VacuumReport> {
        options
            .vacuum(Deadline::after(options.time_limit))
            .run(self)
            .await
    }

    /// Compacts, vacuums, and then keeps up the log.
    pub async fn maintain(&self, options: &Options) -> Result<MaintainReport> {
        let deadline = Deadline::after(options.time_limit);
        // What would stop the vacuum is refused before anything is written.
        let check = async {
            let prepared = Prepared::load(self, &options.layers(), None).await?;
            prepared.check_sole_name(self).await?;
            retention_period(&prepared, false).map(|_| prepared.snapshot)
        };
        let mut snapshot = match deadline.bound(check).await {
            Err(error) if error.kind() != ErrorKind::OutOfTime => {
                return Err(error.about(self.url()));
            }
            result => result.ok(),
        };
        let compaction = options.compaction(self, deadline.leaving(budget::FOR_VACUUM))?;
        // Log upkeep writes the checkpoint, at a later version.
        let compact = Compaction {
            may_checkpoint: false,
            ..compaction
        }
        .run(self, &mut snapshot)
        .await?;
        let mut vacuum = Vacuum {
            with_log_upkeep: true,
            ..options.vacuum(deadline)
        }
        .run(self)
        .await?;
        Ok(MaintainReport {
            table: self.url(),
            compact,
            log: vacuum.log.take(),
            vacuum,
        })
    }
}
