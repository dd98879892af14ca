//! A reader of the table's metadata that shares no code with ours, to be asked before anything is deleted.

use std::collections::HashSet;

use async_trait::async_trait;
use dredger_base::{Error, Result, Topic, Warning, WarningCode};

use crate::snapshot::FileIdentity;
use crate::table::Table;

/// What the second reader is shown of the table.
#[derive(Clone, Default)]
pub struct View {
    /// `None` for the latest.
    pub version: Option<u64>,
    /// The keys of the metadata that it must do without.
    pub hidden: HashSet<String>,
}

/// A file that the second reader takes to be live.
pub struct SeenFile {
    /// As the metadata spells it.
    pub path: String,
    /// Of that spelling and the file's deleted rows.
    pub identity: FileIdentity,
    /// Those of the file and of its deleted rows, as far as they are in the table's store.
    pub keys: Vec<String>,
}

/// How a reading ended.
pub enum Reading {
    Whole,
    /// With the reader's own reason.
    Unable(String),
}

impl Reading {
    /// What the report must say if the work goes on without a second opinion.
    pub fn warning(&self, reader: &str) -> Option<Warning> {
        let Self::Unable(reason) = self else {
            return None;
        };
        let message =
            format!("not cross-checked, because {reader} could not read the table: {reason}");
        Some(Warning::new(WarningCode::NotCrossChecked, message))
    }
}

/// Another library's reader of the table's format.
#[async_trait]
pub trait SecondReader: Send + Sync {
    fn name(&self) -> &'static str;

    /// Shows `visit` every live file. It fails only if the store does.
    async fn read(
        &self,
        table: &Table,
        view: View,
        visit: &mut (dyn FnMut(SeenFile) + Send),
    ) -> Result<Reading>;
}

/// The error that stops a delete on which the two readers differ.
pub fn disagreement(how: &str) -> Error {
    Error::refused(format!("the cross-check stopped the deleting: {how}"))
        .with_topic(Topic::Disagreement)
        .with_remedy("if a checkpoint is damaged, move it and all later ones away")
        .with_remedy(
            "else please report this; cross-check=false deletes all the same, and can lose rows",
        )
}
