//! From the files of an ordered table to their places, and to what a point query needs of them.

use dredger_base::Result;
use dredger_parquet::{ColumnPath, Order, OrderKind, StatsColumn, group_bytes};
use dredger_table::{DataFile, Geometry, KeyRange, Prepared, Tile, bytes_needed, spans};
use serde::Serialize;

/// Its value is a format version, and the width that was expected of the file. See `plan/overlap.rs` in `dredger-table`.
pub const WIDTH_TAG: &str = "dredger.width";

pub fn width_tag(width: f64) -> String {
    format!("1:{width:.3e}")
}

/// What a table's metadata says of one file's place.
pub struct FileKeys {
    size: u64,
    /// One for each column of the order.
    ranges: Vec<Option<KeyRange>>,
    expected_width: Option<f64>,
}

/// The order of one table.
#[derive(Clone)]
pub struct Clustering {
    pub geometry: Geometry,
    /// As users know the columns.
    pub names: Vec<String>,
    /// Those of the columns that have statistics, for a scan to ask for.
    pub stats_columns: Vec<StatsColumn>,
    paths: Vec<ColumnPath>,
}

/// What a dry run expects for a point query on one column, in the partitions that it would change.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Skipping {
    /// The column's name.
    pub column: String,
    /// The share of the bytes that the query needs now, from 0 to 1.
    pub share_before: f64,
    /// The same afterwards.
    pub share_after: f64,
}

impl Clustering {
    /// `order` is by physical paths. `None` without one, or if bounds do not show where a file lies in it.
    pub fn of(prepared: &Prepared, order: Option<&Order>) -> Result<Option<Self>> {
        let Some(order) = order.filter(|order| !order.begins_with_a_function()) else {
            return Ok(None);
        };
        let settings = &prepared.settings;
        let dimensions = match order.kind {
            OrderKind::Sort => 1,
            OrderKind::ZOrder => order.columns.len(),
        };
        let mut stats_columns = prepared.rewritable().stats_columns()?;
        stats_columns.retain(|column| order.columns.contains(&column.path));
        let name = |path: &ColumnPath| prepared.definition.schema.logical_path(path).join(".");
        Ok(Some(Self {
            geometry: Geometry {
                dimensions,
                target_size: settings.target_size,
                group_bytes: group_bytes(settings.target_size),
                group_files: settings.max_files,
            },
            names: order.columns.iter().map(name).collect(),
            stats_columns,
            paths: order.columns.clone(),
        }))
    }

    /// A width that was expected under another order says nothing, so it counts only if `is_clustered`.
    pub fn keys_of(&self, file: &dyn DataFile, is_clustered: bool) -> FileKeys {
        let tagged = file
            .tag(WIDTH_TAG)
            .and_then(|tag| tag.strip_prefix("1:")?.parse().ok());
        FileKeys {
            size: file.size(),
            ranges: file.key_ranges(&self.paths),
            expected_width: tagged.filter(|width| is_clustered && *width > 0.0),
        }
    }

    /// The places of one partition's files.
    pub fn tiles<'a>(&self, files: impl IntoIterator<Item = &'a FileKeys>) -> Vec<Tile> {
        let files: Vec<&FileKeys> = files.into_iter().collect();
        let unplaced = |file: &&FileKeys| Tile {
            size: file.size,
            spans: Vec::new(),
            expected_width: file.expected_width,
        };
        let mut tiles: Vec<Tile> = files.iter().map(unplaced).collect();
        for column in 0..self.paths.len() {
            let ranges: Vec<_> = files
                .iter()
                .map(|file| (file.size, file.ranges[column].as_ref()))
                .collect();
            for (tile, span) in tiles.iter_mut().zip(spans(&ranges)) {
                tile.spans.push(span);
            }
        }
        tiles
    }
}

/// Sums, over partitions, the bytes that point queries need before and after some groups are sorted.
#[derive(Default)]
pub struct SkippingForecast {
    bytes: f64,
    before: Vec<f64>,
    after: Vec<f64>,
}

impl SkippingForecast {
    /// `groups` are disjoint lists of positions in `tiles`.
    pub fn add(&mut self, clustering: &Clustering, tiles: &[Tile], groups: &[&[usize]]) {
        let columns = clustering.names.len();
        self.before.resize(columns, 0.0);
        self.after.resize(columns, 0.0);
        self.bytes += tiles.iter().map(|tile| tile.size as f64).sum::<f64>();
        let now = bytes_needed(tiles, columns);
        for (column, needed) in now.into_iter().enumerate() {
            self.before[column] += needed;
            self.after[column] += needed;
        }
        for group in groups {
            let inputs: Vec<&Tile> = group.iter().map(|position| &tiles[*position]).collect();
            let removed = bytes_needed(inputs.iter().copied(), columns);
            let added = clustering.geometry.bytes_needed_after(&inputs);
            for (column, added) in added.into_iter().enumerate() {
                self.after[column] += added - removed[column];
            }
        }
    }

    /// Empty if no partition was added.
    pub fn shares(&self, clustering: &Clustering) -> Vec<Skipping> {
        let share = |bytes: f64| (bytes / self.bytes.max(1.0)).clamp(0.0, 1.0);
        let of_column = |(column, before): (usize, &f64)| Skipping {
            column: clustering.names[column].clone(),
            share_before: share(*before),
            share_after: share(self.after[column]),
        };
        self.before.iter().enumerate().map(of_column).collect()
    }
}
