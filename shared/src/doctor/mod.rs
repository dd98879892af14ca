//! A table's health, with advice. It changes nothing.

mod findings;
mod survey;

use std::collections::BTreeMap;

use futures::StreamExt;
use serde::Serialize;

use self::findings::Examination;
use self::survey::Survey;
use crate::error::{ErrorKind, Result};
use crate::log::{Features, Found, Prepared, Search, Snapshot, Table, Visit};
use crate::settings::{Choice, Layers, Place, Properties, Rules, Settings};
use crate::storage::Folder;
use crate::vacuum::Vacuum;

const TABLES_AT_ONCE: usize = 4;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub message: String,
    pub remedy: String,
}

#[derive(Debug, Default, Serialize)]
pub struct SizeBucket {
    pub below_bytes: u64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Backlog {
    pub partition: String,
    pub small_files: u64,
    pub bytes: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct LogHealth {
    pub commits_since_checkpoint: u64,
    pub checkpoint: Option<u64>,
    pub files: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    pub table: String,
    pub version: u64,
    pub files: u64,
    pub bytes: u64,
    pub partitions: u64,
    pub histogram: Vec<SizeBucket>,
    pub worst_partitions: Vec<Backlog>,
    pub reclaimable_bytes: u64,
    pub deleted_rows: u64,
    pub log: LogHealth,
    pub settings: BTreeMap<&'static str, Choice>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Visited {
    Examined(Box<Diagnosis>),
    Failed { table: String, error: String },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Checkup {
    Table(Box<Diagnosis>),
    Fleet { root: String, tables: Vec<Visited> },
}

/// Examines the table at `place`, or else every table under it.
pub async fn doctor(place: &Table, layers: &Layers, rules: &Rules) -> Result<Checkup> {
    let not_a_table = match diagnose(place, place, layers, rules).await {
        Err(error) if error.kind() == ErrorKind::NotATable => error,
        other => return other.map(|diagnosis| Checkup::Table(Box::new(diagnosis))),
    };
    let visit = |visit: Visit| async move {
        let (prefix, problem) = match visit.found {
            Found::Nothing | Found::Barren(_) => return None,
            Found::Table(prefix) => (prefix, None),
            Found::Problem(prefix, error) => (prefix, Some(error)),
        };
        let table = Table { root: Folder { prefix, ..place.root.clone() }, ..place.clone() };
        let result = match problem {
            None => diagnose(&table, place, layers, rules).await,
            Some(error) => Err(error),
        };
        Some(match result {
            Ok(diagnosis) => Visited::Examined(Box::new(diagnosis)),
            Err(error) => Visited::Failed { table: table.url(), error: error.to_string() },
        })
    };
    let tables: Vec<_> = Search::of(&place.root).run().map(visit).buffered(TABLES_AT_ONCE).collect().await;
    let tables: Vec<_> = tables.into_iter().flatten().collect();
    if tables.is_empty() { Err(not_a_table) } else { Ok(Checkup::Fleet { root: place.url(), tables }) }
}

async fn diagnose(table: &Table, place: &Table, layers: &Layers, rules: &Rules) -> Result<Diagnosis> {
    let path = match table.root.path_for_rules(&place.root) {
        "" => table.root.prefix.trim_end_matches('/').rsplit('/').next().unwrap_or_default(),
        path => path,
    };
    let place = Place { path, ..Place::of(&table.root, &place.root) };
    let layers = Layers { rule: rules.settings_for(&place), ..layers.clone() };
    examine(table, layers).await.map_err(|error| error.about(table.url()))
}

async fn examine(table: &Table, layers: Layers) -> Result<Diagnosis> {
    let snapshot = Snapshot::load(table).await?;
    let resolved = Settings::resolve(&layers, &snapshot.state.metadata.configuration);
    let settings = resolved.clone().or_else(|_| Settings::resolve(&layers, &Properties::default()))?;
    let prepared = Features::of(&snapshot.state).map(|features| Prepared {
        snapshot: snapshot.clone(),
        features,
        settings: settings.clone(),
    });
    let survey = Survey::of(table, &snapshot, &settings).await?;

    let mut layers = layers;
    // A dry run builds on nothing, so it need not wait for commits to settle.
    layers.flags.set("writers", "conditional")?;
    layers.flags.set("allow-short-retention", "true")?;
    let vacuum = match prepared.is_ok() && resolved.is_ok() {
        true => Some(Vacuum { layers, dry_run: true, ..Vacuum::default() }.run(table).await?),
        false => None,
    };
    let examination =
        Examination { table, snapshot: &snapshot, settings: &settings, survey: &survey, vacuum: vacuum.as_ref() };
    let findings = examination.findings(&prepared, resolved.err()).await?;
    Ok(Diagnosis {
        table: table.url(),
        version: snapshot.version,
        files: survey.files(),
        bytes: survey.bytes(),
        partitions: survey.partitions.len() as u64,
        histogram: survey.histogram(),
        worst_partitions: survey.worst_partitions(),
        reclaimable_bytes: vacuum.map_or(0, |report| report.bytes_deleted),
        deleted_rows: survey.deleted_rows,
        log: LogHealth {
            commits_since_checkpoint: snapshot.commits_since_checkpoint(),
            checkpoint: snapshot.checkpoint_version,
            files: survey.log_files,
        },
        settings: settings.choices,
        findings,
    })
}
