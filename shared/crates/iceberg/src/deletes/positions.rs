//! Reads position delete files.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, Field};
use dredger_base::{Error, Result};
use dredger_parquet::{FileRows, MappedField, Matching, OutputSchema, Role, as_needed, with_id};
use roaring::RoaringTreemap;

use super::file_deletes::{FileDeletes, ambiguous_path};
use crate::manifests::{DeleteFile, DeleteIndex, PATH_FIELD_ID};
use crate::metadata::bare;
use crate::version::Version;

const POSITION_FIELD_ID: i32 = 2_147_483_545;

/// By the path of the data file.
type Positions = HashMap<String, RoaringTreemap>;

/// The rows of `data` that `delete` lists.
pub async fn listed_positions(data: &FileDeletes, delete: &DeleteFile) -> Result<RoaringTreemap> {
    with_positions(&data.version, &data.index, delete, |all| {
        positions_in(all, data, delete)
    })
    .await?
}

/// The paths of the data files that `delete` lists rows of.
pub async fn named_paths(
    version: &Version,
    index: &DeleteIndex,
    delete: &DeleteFile,
) -> Result<Vec<String>> {
    with_positions(version, index, delete, |all| all.keys().cloned().collect()).await
}

/// Reads `delete` unless it is still in memory.
async fn with_positions<T>(
    version: &Version,
    index: &DeleteIndex,
    delete: &DeleteFile,
    take: impl FnOnce(&Positions) -> T,
) -> Result<T> {
    let mut contents = delete.contents.lock().await;
    if let Some(all) = &contents.positions {
        return Ok(take(all));
    }
    let all = read(version, delete).await?;
    let taken = take(&all);
    let bytes = all
        .iter()
        .map(|(path, rows)| (path.len() + rows.serialized_size()) as u64)
        .sum();
    if index.may_keep(bytes) {
        contents.positions = Some(all);
    }
    Ok(taken)
}

fn positions_in(
    all: &Positions,
    data: &FileDeletes,
    delete: &DeleteFile,
) -> Result<RoaringTreemap> {
    let own = &data.target.path;
    if all
        .keys()
        .any(|path| path != own && bare(path) == bare(own))
    {
        return Err(ambiguous_path(delete));
    }
    Ok(all.get(own).cloned().unwrap_or_default())
}

async fn read(version: &Version, delete: &DeleteFile) -> Result<Positions> {
    let column = |name, data_type, id: i32| {
        let field = with_id(Field::new(name, data_type, false), Some(id.into()));
        (as_needed(field), Role::Data)
    };
    let columns = vec![
        column("file_path", DataType::Utf8, PATH_FIELD_ID),
        column("pos", DataType::Int64, POSITION_FIELD_ID),
    ];
    let mut schema = OutputSchema::new(columns, Matching::ById)?;
    let by_name = [
        MappedField::new(PATH_FIELD_ID, "file_path"),
        MappedField::new(POSITION_FIELD_ID, "pos"),
    ];
    schema.schemas.name_mapping = Some(by_name.into());
    let mut rows = FileRows::open(delete.as_input(version)?, &schema).await?;
    let mut all = Positions::new();
    while let Some(batch) = rows.next().await? {
        let paths = batch.column(0).as_string::<i32>();
        let positions = batch.column(1).as_primitive::<Int64Type>().values();
        for (path, position) in paths.iter().flatten().zip(positions) {
            let position = u64::try_from(*position)
                .map_err(|_| Error::damaged("it lists a negative position"))?;
            match all.get_mut(path) {
                Some(rows) => rows.insert(position),
                None => all.entry(path.into()).or_default().insert(position),
            };
        }
    }
    Ok(all)
}
