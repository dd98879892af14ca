//! Examines one table, or every table under a folder.

use futures::{StreamExt, stream};

use super::automatic::{automatic_work, hindrances};
use super::diagnosis::{Checkup, ColumnShare, Diagnosis, Visited};
use super::findings::Examination;
use super::ranking::rank;
use super::skipping::survey_skipping;
use super::survey::Survey;
use crate::compact::Skipping;
use crate::error::{ErrorKind, Result};
use crate::fleet::{Member, cautious_place_of, members, members_in, place_of};
use crate::formats::TableCatalog;
use crate::settings::{Choice, Layers, Place, Properties, Rules, Strength};
use crate::table::{Prepared, Table};
use crate::vacuum::{Vacuum, VacuumReport};

const TABLES_AT_ONCE: usize = 4;

/// What to examine tables with.
pub struct Doctor<'a> {
    pub layers: &'a Layers,
    pub rules: &'a Rules,
    /// Where the rules' paths start, if that is known.
    pub rules_root: Option<&'a Table>,
    pub catalog: Option<&'a TableCatalog>,
}

impl Doctor<'_> {
    /// Examines the table that `text` names, or else every table under that folder or namespace.
    pub async fn check(&self, text: &str) -> Result<Checkup> {
        let opened = match self.catalog {
            Some(catalog) => catalog.open(text).await,
            None => Ok(Table::open(text).await?),
        };
        let place = opened.as_ref().ok();
        let diagnosis = match &opened {
            Ok(table) => self.diagnose(table, table).await,
            Err(error) => Err(error.clone()),
        };
        let not_a_table = match diagnosis {
            Ok(diagnosis) => return Ok(Checkup::Table(Box::new(diagnosis))),
            Err(error) if error.kind() == ErrorKind::NotATable => error,
            // The name of a namespace is no name of a table.
            Err(error) if error.kind() == ErrorKind::Usage && place.is_none() => error,
            Err(error) => return Err(error),
        };
        // The search takes no rules, because excluded tables are examined too.
        let no_rules = Rules::default();
        let members = match self.catalog {
            Some(catalog) => members_in(catalog, text, &no_rules).await,
            None => members(&opened.clone()?, &no_rules).await,
        };
        let visits =
            stream::iter(members.map_err(|_| not_a_table)?).map(|member| self.visit(member, place));
        let visits: Vec<_> = visits.buffered(TABLES_AT_ONCE).collect().await;
        let root = place.map_or_else(|| text.into(), Table::url);
        Ok(rank(root, visits.into_iter().flatten().collect()))
    }

    async fn visit(&self, member: Member, folder: Option<&Table>) -> Option<Visited> {
        let table = member.url();
        let result = match member {
            Member::Included(table, _) => self.diagnose(&table, folder.unwrap_or(&table)).await,
            Member::Unreadable { error, .. } => Err(error),
            Member::Excluded { .. } | Member::Paused { .. } => return None,
        };
        Some(match result {
            Ok(diagnosis) => Visited::Examined(Box::new(diagnosis)),
            Err(error) => Visited::Failed {
                table,
                error: error.to_string(),
            },
        })
    }

    /// `named` is the table, or the folder above it, that the user gave.
    async fn diagnose(&self, table: &Table, named: &Table) -> Result<Diagnosis> {
        let place = match self.rules_root {
            Some(root) => place_of(&table.root, &root.root),
            None => cautious_place_of(&table.root, &named.root, self.rules),
        };
        examine(table, &place, self.layers, self.rules)
            .await
            .map_err(|error| error.about(table.url()))
    }
}

async fn examine(
    table: &Table,
    place: &Place<'_>,
    layers: &Layers,
    rules: &Rules,
) -> Result<Diagnosis> {
    let layers = Layers {
        rule: rules.settings_for(place),
        ..layers.clone()
    };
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

    let accepted = resolved.clone().and(prepared.clone());
    let mut findings = hindrances(place, rules, accepted.as_ref().ok(), &survey);
    let automatic = automatic_work(table, &findings, &accepted);
    findings.extend(health.findings);

    let examination = Examination {
        table,
        snapshot: &*snapshot,
        settings: &settings,
        prepared: &prepared,
        bad_setting: resolved.err(),
        survey: &survey,
        skipping: &skipping,
        vacuum: vacuum.as_ref(),
        automatic: &automatic,
    };
    let findings = examination.findings(findings).await;
    let mut choices = settings.choices.clone();
    if let Some(sort) = prepared.as_ref().ok().and_then(declared_sort) {
        choices.insert("sort", sort);
    }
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
        small_files: survey.small_files(),
        histogram: survey.histogram(),
        worst_partitions: survey.worst_partitions(),
        reclaimable_bytes: vacuum.map_or(0, |report| report.bytes_deleted),
        deleted_rows: survey.deleted_rows,
        clustering: skipping.into_iter().map(column_share).collect(),
        clustering_columns: prepared.as_ref().ok().and_then(clustering_columns),
        automatic,
        log: health.log,
        settings: choices,
        findings,
    })
}

/// The table's own sort order, if no setting replaces it.
fn declared_sort(prepared: &Prepared) -> Option<Choice> {
    if prepared.settings.order.is_some() {
        return None;
    }
    Some(Choice {
        value: prepared.declared_order()?.describe(),
        source: "the table's sort order".into(),
        strength: Strength::FormatProperty,
    })
}

fn clustering_columns(prepared: &Prepared) -> Option<Vec<String>> {
    let definition = &prepared.definition;
    let paths = definition.clustering_columns.as_ref()?.iter();
    Some(
        paths
            .map(|path| definition.schema.logical_path(path).join("."))
            .collect(),
    )
}

async fn rehearse_vacuum(table: &Table, mut layers: Layers) -> Result<VacuumReport> {
    // A dry run builds on nothing, so it need not wait for commits to settle, nor for a second opinion.
    layers.flags.set("writers", "conditional")?;
    layers.flags.set("cross-check", "false")?;
    layers.flags.set("allow-short-retention", "true")?;
    Vacuum {
        layers,
        dry_run: true,
        ..Vacuum::default()
    }
    .run(table)
    .await
}
