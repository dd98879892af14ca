//! The start of every operation: a settled snapshot of a table that Dredger takes, with its settings.

use std::sync::Arc;
use std::time::Duration;

use dredger_base::{Deadline, Result, Warning};
use dredger_parquet::Order;

use crate::commit::{OverwriteGuard, Rewritable};
use crate::format::Workable;
use crate::open_table::OpenTable;
use crate::settings::{Layers, Settings, Strength, TargetSize};
use crate::snapshot::{Definition, ScanScope, ScannedFile, Snapshot};
use crate::vacuum::Vacuumable;

/// A load that fails more slowly than this has been retried by the store already.
const RETRY_WITHIN: Duration = Duration::from_secs(10);

/// All that an operation needs to know of a table before it looks at the files.
#[derive(Clone)]
pub struct Prepared {
    pub workable: Arc<dyn Workable>,
    pub definition: Definition,
    pub settings: Settings,
}

impl Prepared {
    pub fn snapshot(&self) -> &dyn Snapshot {
        &*self.workable
    }

    pub fn guard(&self) -> &dyn OverwriteGuard {
        &*self.workable
    }

    pub fn rewritable(&self) -> &dyn Rewritable {
        &*self.workable
    }

    pub fn vacuumable(&self) -> &dyn Vacuumable {
        &*self.workable
    }

    /// Starts from an `earlier` snapshot of the same table where that saves requests.
    pub async fn load(
        table: &OpenTable,
        layers: &Layers,
        earlier: Option<Arc<dyn Workable>>,
    ) -> Result<Self> {
        let first_try = Deadline::after(Some(RETRY_WITHIN));
        let snapshot = match table.format.load(table, earlier).await {
            Err(error) if !error.is_permanent() && !first_try.has_passed() => {
                table.format.load(table, None).await?
            }
            other => other?,
        };
        match Self::from_snapshot(table, layers, snapshot).await {
            // A commit of ours may have been overwritten while it settled.
            Err(error) if !error.is_permanent() => {
                let snapshot = table.format.load(table, None).await?;
                Self::from_snapshot(table, layers, snapshot).await
            }
            other => other,
        }
    }

    /// Makes sure that the table may be changed beside its writers, and that the snapshot has every commit that they
    /// have acknowledged. Returns what the user must be told.
    pub async fn check_writers(
        &mut self,
        table: &OpenTable,
        layers: &Layers,
        dry_run: bool,
    ) -> Result<Vec<Warning>> {
        let check = self
            .guard()
            .check_writers(table, &self.settings, dry_run)
            .await?;
        if check.is_snapshot_behind {
            *self = Self::load(table, layers, Some(self.workable.clone())).await?;
        }
        Ok(check.warnings)
    }

    /// Refuses a table that has another name in its catalog.
    pub async fn check_sole_name(&self, table: &OpenTable) -> Result<()> {
        match &table.others {
            Some(others) => {
                others
                    .check_sole_name(table, self.snapshot().creation_id())
                    .await
            }
            None => Ok(()),
        }
    }

    /// The table's own sort order, unless a setting has turned sorting off.
    pub fn declared_order(&self) -> Option<&Order> {
        let is_turned_off = self.settings.strength("sort") > Strength::StackDefault;
        self.definition
            .sort_order
            .as_ref()
            .filter(|_| !is_turned_off)
    }

    /// Gives `target-size=auto` its value, which takes a scan of the files.
    pub async fn with_fitted_target(mut self, table: &OpenTable) -> Result<Self> {
        if self.settings.target != TargetSize::Auto {
            return Ok(self);
        }
        let mut bytes = 0u64;
        let mut add = |scanned| {
            if let ScannedFile::Live(_, file) = scanned {
                bytes = bytes.saturating_add(file.size());
            }
        };
        self.snapshot()
            .scan_files(table, ScanScope::LiveFiles, &mut add)
            .await?;
        self.settings.fit_target_to(bytes);
        Ok(self)
    }

    pub async fn from_snapshot(
        table: &OpenTable,
        layers: &Layers,
        snapshot: Arc<dyn Workable>,
    ) -> Result<Self> {
        let definition = snapshot.definition()?;
        let settings = table.settings(layers, snapshot.properties())?;
        Ok(Self {
            workable: snapshot.settled(table, &settings).await?,
            definition,
            settings,
        })
    }
}
