//! Examines one table, or every table under a folder.

use futures::StreamExt;

use super::diagnosis::{Checkup, ColumnShare, Diagnosis, Visited};
use super::findings::Examination;
use super::skipping::survey_skipping;
use super::survey::Survey;
use crate::compact::Skipping;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::catalog;
use crate::settings::{Layers, Place, Properties, Rules};
use crate::storage::Folder;
use crate::table::{Found, Prepared, Search, Table, Visit};
use crate::vacuum::{Vacuum, VacuumReport};

const TABLES_AT_ONCE: usize = 4;

/// Examines the table at `place`, or else every table under it.
pub async fn doctor(place: &Table, layers: &Layers, rules: &Rules) -> Result<Checkup> {
    let not_a_table = match diagnose(place, &place.root, layers, rules).await {
        Ok(diagnosis) => return Ok(Checkup::Table(Box::new(diagnosis))),
        Err(error) if error.kind() == ErrorKind::NotATable => error,
        Err(error) => return Err(error),
    };
    let tables_under = &catalog(place.root.clone(), place.scope.clone(), place.host.clone());
    let failed = |prefix: String, error: Error| Visited::Failed {
        table: place.root.at(prefix).url(),
        error: error.to_string(),
    };
    let visit = |visit: Visit| async move {
        match visit.found {
            Found::Nothing | Found::Barren(_) => None,
            Found::Problem(prefix, error) => Some(failed(prefix, error)),
            Found::Table(prefix) => {
                match diagnose(&tables_under.open(&prefix), &place.root, layers, rules).await {
                    Ok(diagnosis) => Some(Visited::Examined(Box::new(diagnosis))),
                    Err(error) => Some(failed(prefix, error)),
                }
            }
        }
    };
    let visits: Vec<_> = tables_under
        .search(Search::everything())
        .map(visit)
        .buffered(TABLES_AT_ONCE)
        .collect()
        .await;
    let tables: Vec<Visited> = visits.into_iter().flatten().collect();
    if tables.is_empty() {
        return Err(not_a_table);
    }
    Ok(Checkup::Fleet {
        root: place.url(),
        tables,
    })
}

async fn diagnose(
    table: &Table,
    root: &Folder,
    layers: &Layers,
    rules: &Rules,
) -> Result<Diagnosis> {
    let mut place = Place::of(&table.root, root);
    if place.path.is_empty() {
        // A local table that was named directly is matched by its folder's name.
        place.path = place.full_path.rsplit('/').next().unwrap_or_default();
    }
    let layers = Layers {
        rule: rules.settings_for(&place),
        ..layers.clone()
    };
    examine(table, layers)
        .await
        .map_err(|error| error.about(table.url()))
}

async fn examine(table: &Table, layers: Layers) -> Result<Diagnosis> {
    let snapshot = table.format.load(table, None).await?;
    // A table with a bad setting, or one that is refused, is examined as far as it can be.
    let resolved = table.settings(&layers, snapshot.properties());
    let mut settings = resolved
        .clone()
        .or_else(|_| table.settings(&layers, &Properties::default()))?;
    let survey = Survey::of(table, &*snapshot, &settings).await?;
    settings.fit_target_to(survey.bytes());
    let prepare = |definition| Prepared {
        snapshot: snapshot.clone(),
        definition,
        settings: settings.clone(),
    };
    let prepared = snapshot.definition().map(prepare);
    let skipping = match &prepared {
        Ok(prepared) => survey_skipping(table, prepared).await?,
        Err(_) => Vec::new(),
    };
    let health = snapshot.health(table, &settings).await?;
    let can_vacuum = prepared.is_ok() && resolved.is_ok();
    let vacuum = if can_vacuum {
        Some(rehearse_vacuum(table, layers).await?)
    } else {
        None
    };

    let examination = Examination {
        table,
        snapshot: &*snapshot,
        settings: &settings,
        prepared: &prepared,
        bad_setting: resolved.err(),
        survey: &survey,
        skipping: &skipping,
        vacuum: vacuum.as_ref(),
    };
    let findings = examination.findings(health.findings).await;
    let column_share = |column: Skipping| ColumnShare {
        column: column.column,
        share: column.share_before,
    };
    Ok(Diagnosis {
        table: table.url(),
        version: snapshot.cursor().version,
        files: survey.files(),
        bytes: survey.bytes(),
        partitions: survey.partitions.len() as u64,
        histogram: survey.histogram(),
        worst_partitions: survey.worst_partitions(),
        reclaimable_bytes: vacuum.map_or(0, |report| report.bytes_deleted),
        deleted_rows: survey.deleted_rows,
        clustering: skipping.into_iter().map(column_share).collect(),
        log: health.log,
        settings: settings.choices,
        findings,
    })
}

async fn rehearse_vacuum(table: &Table, mut layers: Layers) -> Result<VacuumReport> {
    // A dry run builds on nothing, so it need not wait for commits to settle.
    layers.flags.set("writers", "conditional")?;
    layers.flags.set("allow-short-retention", "true")?;
    Vacuum {
        layers,
        dry_run: true,
        ..Vacuum::default()
    }
    .run(table)
    .await
}
