//! Names the files that a table needs, for the vacuum of another.
//!
//! It asks as little as it can of the table, which may be one that Dredger would refuse. What is missing, or is no
//! table's metadata at all, names nothing. Any other failure is an error, since other readers may do better.

use std::collections::{HashMap, HashSet};

use dredger_base::{Error, Result, Topic};
use dredger_store::{Meta, file_name};
use dredger_table::{FileVisitor, NeedsQuery, Table};
use futures::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_128;

use crate::manifests::{ManifestReader, Status};
use crate::metadata::{
    METADATA_FOLDER, Metadata, Paths, file_number, folder_of, id_at_the_start, metadata_files_in,
    read_metadata_file,
};
use crate::outputs::NAME_MAPPING_PROPERTY;
use crate::version::Registry;

const FILES_AT_ONCE: usize = 8;

/// `None` if what was asked for is gone for every reader.
fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.topic(), Some(Topic::Missing | Topic::NoTable)) => Ok(None),

        other => other.map(Some),
    }
}

/// For a table of a catalog. The token is the path of its metadata.
pub async fn name_files_of_entry(
    table: &Table,
    registry: &dyn Registry,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    let Some((metadata, pointer)) = if_readable(registry.load(table, None).await)? else {
        // An earlier metadata file may be all that it can be restored from.
        return name_files_in_folder(table, query, visit).await;
    };
    let is_known = query.unless_at.as_ref() == Some(&pointer.metadata_path);
    if !is_known && (!query.only_if_marked || has_mark_of_borrowing(&metadata)) {
        let mut namer = Namer::new(table, visit);
        namer.name_all(&metadata).await?;
        Paths::of_another(table, &metadata.location).show(&pointer.metadata_path, namer.visit);
    }
    Ok(pointer.metadata_path)
}

/// `add_files` leaves a name mapping, and `snapshot` turns off the deleting.
fn has_mark_of_borrowing(metadata: &Metadata) -> bool {
    let is_outside = |folder: String| {
        !folder.starts_with(&format!("{}/", metadata.location.trim_end_matches('/')))
    };
    metadata.properties.get(NAME_MAPPING_PROPERTY).is_some()
        || metadata.properties.get("gc.enabled").is_some()
        || is_outside(metadata.data_folder())
        || is_outside(metadata.metadata_folder())
}

/// For a table whose catalog is not known.
pub async fn name_files_in_folder(
    table: &Table,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    let files = metadata_files_in(table, &table.root.key(METADATA_FOLDER)).await?;
    name_unless_known(table, files, query, visit).await
}

/// For the metadata files that lie directly in the folder of `place`.
pub async fn name_files_of_loose_metadata(
    place: &Table,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    let mut files = metadata_files_in(place, &place.root.prefix).await?;
    // Other tools describe a file `report.pdf` in `report.pdf.metadata.json`.
    let is_plain = |ending: &str| ["gz", "metadata", "json"].contains(&ending);
    let has_a_plain_name = |key: &str| file_name(key).split('.').skip(1).all(is_plain);
    files.retain(|file| file_number(&file.key).is_some() && has_a_plain_name(&file.key));
    name_unless_known(place, files, query, visit).await
}

async fn name_unless_known(
    table: &Table,
    files: Vec<Meta>,
    query: &NeedsQuery,
    visit: FileVisitor<'_>,
) -> Result<String> {
    let newest = files.iter().max_by_key(|file| (file.modified, &file.key));
    let token = newest
        .map(|file| format!("{} {}", files.len(), file.key))
        .unwrap_or_default();
    if query.unless_at.as_ref() != Some(&token) {
        name_files_of_strangers(table, files, visit).await?;
    }
    Ok(token)
}

/// For metadata files of which any may be some table's current one: all that no later one has superseded.
pub async fn name_files_of_strangers(
    table: &Table,
    mut files: Vec<Meta>,
    visit: FileVisitor<'_>,
) -> Result<()> {
    files.sort_by_key(|file| std::cmp::Reverse((file_number(&file.key), file.modified)));
    let mut namer = Namer::new(table, visit);
    let mut superseded = HashSet::new();
    // By folder and table id: when the log of its newest metadata begins.
    let mut log_starts: HashMap<(String, String), i64> = HashMap::new();
    for chunk in files.chunks(FILES_AT_ONCE * 8) {
        let mut unknown = chunk.to_vec();
        unknown.retain(|file| !superseded.contains(&file.key));
        let may_be_old = !log_starts.is_empty();
        let with_id = |file: Meta| async move {
            let id = if may_be_old {
                id_at_the_start(table, &file.key).await?
            } else {
                None
            };
            Ok::<_, Error>((file, id))
        };
        let unknown = stream::iter(unknown).map(with_id).buffered(FILES_AT_ONCE);
        let unknown: Vec<_> = unknown.try_collect().await?;

        for (file, id) in unknown {
            let folder = folder_of(&file.key).to_owned();
            let log_start = id.and_then(|id| log_starts.get(&(folder.clone(), id)));
            let is_old = log_start.is_some_and(|start| file.modified.timestamp_millis() < *start);
            if is_old || superseded.contains(&file.key) {
                continue;
            }
            (namer.visit)(Some(table.store().id()), &file.key);
            let Some((metadata, _)) =
                if_readable(read_metadata_file(table, &file.key, None).await)?.flatten()
            else {
                continue;
            };
            let paths = Paths::of_another(table, &metadata.location);
            let earlier = metadata.metadata_log.iter();
            superseded.extend(earlier.filter_map(|it| paths.locate(&it.metadata_file)));
            if let Some(id) = &metadata.table_uuid {
                log_starts
                    .entry((folder, id.clone()))
                    .or_insert(metadata.log_start());
            }
            namer.name_all(&metadata).await?;
        }
    }
    Ok(())
}

/// Reads each list and manifest once, however many snapshots have it.
struct Namer<'a> {
    table: &'a Table,
    visit: FileVisitor<'a>,
    /// Hashes of paths.
    seen: HashSet<u128>,
}

impl<'a> Namer<'a> {
    fn new(table: &'a Table, visit: FileVisitor<'a>) -> Self {
        Self {
            table,
            visit,
            seen: HashSet::new(),
        }
    }

    /// Whether the file has yet to be read.
    fn name_new(&mut self, paths: &Paths, path: &str) -> bool {
        let is_new = self.seen.insert(xxh3_128(path.as_bytes()));
        if is_new {
            paths.show(path, self.visit);
        }
        is_new
    }

    async fn name_all(&mut self, metadata: &Metadata) -> Result<()> {
        let paths = Paths::of_another(self.table, &metadata.location);
        if paths.key(&metadata.metadata_folder()).is_err()
            && paths.key(&format!("{}/", metadata.location)).is_err()
        {
            // It is a copy of the metadata of a table that lies out of sight.
            return Ok(());
        }
        let reader =
            &ManifestReader::new(self.table.root.store.clone(), paths.clone(), metadata, None);
        let statistics = metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics);
        statistics.for_each(|file| paths.show(&file.statistics_path, self.visit));

        let mut snapshots = metadata.snapshots.clone();
        snapshots.retain(|it| {
            it.manifest_list
                .as_ref()
                .is_none_or(|list| self.name_new(&paths, list))
        });
        let read_list = |snapshot| async move { if_readable(reader.list(&snapshot).await) };
        let mut lists = stream::iter(snapshots)
            .map(read_list)
            .buffered(FILES_AT_ONCE);
        let mut manifests = Vec::new();
        while let Some(list) = lists.try_next().await? {
            let listed = list.into_iter().flatten().map(|manifest| manifest.path);
            manifests.extend(listed.filter(|path| self.name_new(&paths, path)));
        }

        let read_manifest = |path: String| async move { if_readable(reader.paths_in(&path).await) };
        let mut contents = stream::iter(manifests)
            .map(read_manifest)
            .buffered(FILES_AT_ONCE);
        while let Some(entries) = contents.try_next().await? {
            for (_, path) in entries
                .iter()
                .flatten()
                .filter(|(status, _)| *status != Status::Deleted)
            {
                paths.show(path, self.visit);
            }
        }
        Ok(())
    }
}
