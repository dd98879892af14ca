//! From a file in the log to its partition and to what the planner needs of it. The ledger and the planner share this.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::log::actions::{Add, DeletionVector, Remove, StringMap, num_records};
use crate::log::{Features, Prepared};
use crate::plan::{Candidate, Placement, Policy};
use crate::rewrite::MAX_ZORDER_COLUMNS;
use crate::schema::position_by_name;
use crate::settings::{Order, OrderKind, Settings, Strength};

/// Its value is a format version, the kind of order and the columns' physical paths.
pub const LAYOUT_TAG: &str = "dredger.layout";
/// On the outputs of a merge that reached `max-files`. Its value is a format version and the number of inputs.
pub const MERGED_TAG: &str = "dredger.merged";
pub const CLUSTERING_PROVIDER: &str = "dredger";

/// A partition's values as the log spells them, in the order of the table's partition columns.
/// Names and values that match no column follow.
pub type Partition = Vec<Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classifier {
    pub policy: Policy,
    /// Physical names.
    partition_columns: Vec<String>,
    /// What files in the wanted order are tagged with.
    pub layout_tag: Option<String>,
    pub has_clustering_feature: bool,
}

pub fn is_our_output(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("dredger-"))
}

/// How many files were merged into this one, if that was as many as `max-files` allowed.
pub fn files_merged(add: &Add) -> Option<usize> {
    let tag = add.tags.as_ref()?.get(MERGED_TAG)?.as_deref()?;
    tag.strip_prefix("1:")?.parse().ok()
}

/// The order that the table's rows should have, by physical paths.
pub fn wanted_order(prepared: &Prepared) -> Result<Option<Order>> {
    let Prepared { snapshot, features, settings } = prepared;
    if let Some(columns) = &features.clustering_columns {
        let strength = settings.strength("sort").max(settings.strength("zorder"));
        if settings.order.is_some() && strength > Strength::StackDefault {
            return Err(Error::refused(
                "a table with the clustering feature keeps to its own columns; drop sort and zorder",
            ));
        }
        let columns: Vec<_> = columns.iter().take(MAX_ZORDER_COLUMNS).cloned().collect();
        return Ok((!columns.is_empty()).then_some(Order { kind: OrderKind::ZOrder, columns }));
    }
    let Some(order) = &settings.order else { return Ok(None) };
    if order.kind == OrderKind::ZOrder && order.columns.len() > MAX_ZORDER_COLUMNS {
        return Err(Error::refused(format!("zorder takes at most {MAX_ZORDER_COLUMNS} columns; name fewer")));
    }
    let indexed = features.stats_columns(&snapshot.state.metadata.configuration)?;
    let resolve = |path: &Vec<String>| {
        let refuse = |reason: &str| Error::refused(format!("cannot order by {}: {reason}", path.join(".")));
        let physical = features.schema.physical_path(path).ok_or_else(|| refuse(&unknown_column(features)))?;
        if features.partition_columns.contains(&physical[0]) {
            return Err(refuse("it is a partition column, so every row of a file has the same value; leave it out"));
        } else if !indexed.iter().any(|leaf| leaf.path == physical && leaf.helps_skipping()) {
            return Err(refuse(
                "it has no min and max statistics, so readers could not skip by it; choose a number, string or time \
                 column that delta.dataSkippingStatsColumns or delta.dataSkippingNumIndexedCols covers",
            ));
        }
        Ok(physical)
    };
    Ok(Some(Order { kind: order.kind, columns: order.columns.iter().map(resolve).collect::<Result<_>>()? }))
}

fn unknown_column(features: &Features) -> String {
    let names: Vec<_> = features.schema.columns.iter().take(20).map(|column| column.name.as_str()).collect();
    format!("the table has no such column; its columns begin {}", names.join(", "))
}

impl Classifier {
    pub fn new(prepared: &Prepared, order: Option<&Order>) -> Self {
        let tag = |order: &Order| {
            let kind = if order.kind == OrderKind::Sort { "sort" } else { "zorder" };
            format!("1:{kind}:{}", serde_json::json!(order.columns))
        };
        Self {
            policy: Policy::new(&prepared.settings),
            partition_columns: prepared.features.partition_columns.clone(),
            layout_tag: order.map(tag),
            has_clustering_feature: prepared.features.clustering_columns.is_some(),
        }
    }

    /// Values are never parsed: readers disagree on zoneless timestamps and empty strings, so only files that spell
    /// them alike may be merged.
    pub fn partition(&self, values: &StringMap) -> Partition {
        let position = |name: &String| position_by_name(values.keys().map(String::as_str), name);
        let positions: Vec<Option<usize>> = self.partition_columns.iter().map(position).collect();
        let known = positions.iter().map(|position| values.values().nth((*position)?)?.clone());
        // A value under a name that is not understood must still keep its files apart from others.
        let unknown =
            values.iter().enumerate().filter(|(at, (_, value))| value.is_some() && !positions.contains(&Some(*at)));
        known.chain(unknown.flat_map(|(_, (name, value))| [Some(name.clone()), value.clone()])).collect()
    }

    pub fn added(&self, add: &Add) -> Candidate {
        let mut candidate = self.candidate(add.size, &add.stats, &add.deletion_vector, &add.tags);
        if add
            .clustering_provider
            .as_ref()
            .is_some_and(|name| name != CLUSTERING_PROVIDER && self.has_clustering_feature)
        {
            candidate.placement = Placement::Foreign;
        }
        candidate
    }

    /// What a removed file was counted as, if the action says where it was and how large.
    pub fn removed(&self, remove: &Remove) -> Option<(Partition, Candidate)> {
        let partition = match &remove.partition_values {
            Some(values) => self.partition(values),
            None => self.partition_columns.is_empty().then(Vec::new)?,
        };
        Some((partition, self.candidate(remove.size?, &remove.stats, &remove.deletion_vector, &remove.tags)))
    }

    fn candidate(
        &self,
        size: u64,
        stats: &Option<String>,
        vector: &Option<Box<DeletionVector>>,
        tags: &Option<StringMap>,
    ) -> Candidate {
        let placement = match &self.layout_tag {
            None => Placement::Unordered,
            wanted if tags.as_ref().and_then(|tags| tags.get(LAYOUT_TAG)) == Some(wanted) => Placement::Clustered,
            Some(_) => Placement::Unclustered,
        };
        let rows = vector.as_ref().and_then(|_| num_records(stats.as_deref()));
        Candidate { size, rows, deleted_rows: vector.as_ref().map_or(0, |vector| vector.cardinality), placement }
    }
}

/// Why automatic compaction is off for this table, if it is.
pub fn why_not_automatic(settings: &Settings, classifier: &Classifier) -> Option<&'static str> {
    if !settings.auto_compact {
        Some("automatic compaction is turned off by enabled or delta.autoOptimize.autoCompact")
    } else if classifier.has_clustering_feature && settings.strength("enabled") < Strength::DredgerProperty {
        Some("Spark skips files that Dredger has clustered, so a clustered table must opt in with dredger.enabled=true")
    } else {
        None
    }
}

/// A partition as people write it, such as `day=2026-01-01/region=eu`.
pub fn describe_partition(names: &[String], partition: &Partition) -> String {
    let pairs =
        names.iter().zip(partition).map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("null")));
    pairs.collect::<Vec<_>>().join("/")
}
