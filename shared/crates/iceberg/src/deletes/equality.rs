//! Finds the rows that equality delete files delete.
//!
//! A row's *key* is its values in the columns that a delete file names, as a 128-bit hash. The keys of a stretch of the
//! data file are held, and every delete file is streamed past them. So the memory does not grow with the deletes: those
//! that do not fit in it are read again for the next stretch.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use dredger_base::{Error, Result};
use dredger_parquet::{
    FileRows, Input, OutputSchema, Role, as_needed, column_at, comparable, with_id,
};
use roaring::RoaringTreemap;
use xxhash_rust::xxh3::xxh3_128;

use super::file_deletes::FileDeletes;
use crate::manifests::DeleteFile;
use crate::metadata::{Leaf, Metadata};
use crate::outputs::{Converter, give_constants, matched_by_id};

pub const KEYS_AT_ONCE: usize = 1 << 20;
/// A key of the data file with its position.
pub const KEY_BYTES: u64 = size_of::<(u128, u64)>() as u64;

pub async fn rows_with_deleted_keys(
    data: &FileDeletes,
    deletes: Vec<Arc<DeleteFile>>,
) -> Result<RoaringTreemap> {
    let mut by_columns: BTreeMap<Vec<i32>, Vec<Arc<DeleteFile>>> = BTreeMap::new();
    for delete in deletes {
        let ids = delete.record.equality_ids.clone().unwrap_or_default();
        by_columns.entry(ids).or_default().push(delete);
    }
    let mut deleted = RoaringTreemap::new();
    for (ids, deletes) in by_columns {
        let columns = KeyColumns::new(&data.version.metadata, &ids)?;
        deleted |= columns.find(data, &deletes).await?;
    }
    Ok(deleted)
}

/// The columns that some delete files compare. They may have been dropped from the table since.
struct KeyColumns<'a> {
    leaves: Vec<Leaf<'a>>,
    in_data: OutputSchema,
    /// A delete file that lacked one would seem to delete the rows in which it is null.
    in_deletes: OutputSchema,
    paths: Vec<Vec<String>>,
}

/// The column that holds `leaf`, without its other fields. Two keys can share a column, so it is given a new name.
fn column_of(leaf: &Leaf, own: Field, name: &str, mark: fn(Field) -> Field) -> (Field, Role) {
    let mut field = mark(own.with_nullable(true));
    for parent in leaf.parents.iter().rev() {
        field = mark(with_id(
            Field::new_struct(&parent.name, vec![field], true),
            Some(parent.id.into()),
        ));
    }
    (field.with_name(name), Role::Data)
}

impl<'a> KeyColumns<'a> {
    fn new(metadata: &'a Metadata, ids: &[i32]) -> Result<Self> {
        let unknown = || {
            Error::damaged(format!(
                "an equality delete compares the fields {ids:?}, which it cannot"
            ))
        };
        let leaves: Option<Vec<Leaf>> = ids.iter().map(|id| metadata.leaf(*id)).collect();
        let is_comparable = |leaf: &Leaf| leaf.kind.arrow_type().is_some();
        let leaves = leaves
            .filter(|all| !all.is_empty() && all.iter().all(is_comparable))
            .ok_or_else(unknown)?;
        let converter = Converter::new(metadata);
        let mut in_data = Vec::new();
        let mut in_deletes = Vec::new();
        let mut paths = Vec::new();
        for leaf in &leaves {
            let own = converter
                .field(leaf.field, leaf.parents.len())?
                .ok_or_else(unknown)?;
            let mut path = leaf.path();
            path[0] = format!("{} (field {})", path[0], leaf.field.id);
            in_data.push(column_of(leaf, own.clone(), &path[0], |field| field));
            in_deletes.push(column_of(leaf, own, &path[0], as_needed));
            paths.push(path);
        }
        Ok(Self {
            leaves,
            in_data: matched_by_id(metadata, in_data)?,
            in_deletes: matched_by_id(metadata, in_deletes)?,
            paths,
        })
    }

    /// A null equals a null.
    fn keys(&self, batch: &RecordBatch) -> Result<Vec<u128>> {
        let columns = self.paths.iter().map(|path| column_at(batch, path));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let keys = comparable(&columns)?;
        Ok(keys.iter().map(|row| xxh3_128(row.data())).collect())
    }

    async fn find(
        &self,
        data: &FileDeletes,
        deletes: &[Arc<DeleteFile>],
    ) -> Result<RoaringTreemap> {
        let spec = data.version.metadata.spec(data.target.place.0)?;
        let mut input = Input::new(0, data.file.clone());
        let fields = self.leaves.iter().map(|leaf| leaf.field);
        give_constants(&mut input, fields, spec, &data.partition)?;
        let mut rows = FileRows::open(input, &self.in_data).await?;
        let mut stretch = Stretch::default();
        while stretch.advance(&mut rows, self).await? {
            for delete in deletes {
                let applied = self.apply(data, delete, &mut stretch).await;
                applied.map_err(|error| {
                    error.about(format!("its delete file {}", delete.record.path))
                })?;
            }
        }
        Ok(stretch.deleted)
    }

    async fn apply(
        &self,
        data: &FileDeletes,
        delete: &DeleteFile,
        stretch: &mut Stretch,
    ) -> Result<()> {
        let mut contents = delete.contents.lock().await;
        if let Some(keys) = &contents.keys {
            stretch.delete_sorted(keys);
            return Ok(());
        }
        let expected = delete.record.rows;
        let mut kept = data
            .index
            .may_keep(expected.saturating_mul(size_of::<u128>() as u64))
            .then(Vec::new);
        let mut rows = FileRows::open(delete.as_input(&data.version)?, &self.in_deletes).await?;
        while let Some(batch) = rows.next().await? {
            let keys = self.keys(&batch)?;
            stretch.delete(&keys);
            // The manifest's count is not trusted with the memory.
            kept.take_if(|kept| (kept.len() + keys.len()) as u64 > expected);
            if let Some(kept) = &mut kept {
                kept.extend(keys);
            }
        }
        if let Some(kept) = &mut kept {
            kept.sort_unstable();
        }
        contents.keys = kept;
        Ok(())
    }
}

/// Some consecutive rows of the data file.
#[derive(Default)]
struct Stretch {
    /// Each with its position, sorted.
    keys: Vec<(u128, u64)>,
    end: u64,
    /// In the whole file so far.
    deleted: RoaringTreemap,
}

impl Stretch {
    /// Returns false at the end of the file.
    async fn advance(&mut self, rows: &mut FileRows<'_>, columns: &KeyColumns<'_>) -> Result<bool> {
        self.keys.clear();
        while self.keys.len() < KEYS_AT_ONCE
            && let Some(batch) = rows.next().await?
        {
            self.keys
                .extend(columns.keys(&batch)?.into_iter().zip(self.end..));
            self.end += batch.num_rows() as u64;
        }
        self.keys.sort_unstable();
        Ok(!self.keys.is_empty())
    }

    fn delete(&mut self, keys: &[u128]) {
        for key in keys {
            let first = self.keys.partition_point(|(other, _)| other < key);
            let equal = self.keys[first..]
                .iter()
                .take_while(|(other, _)| other == key);
            self.deleted.extend(equal.map(|(_, position)| *position));
        }
    }

    /// Goes through the shorter of the two lists.
    fn delete_sorted(&mut self, keys: &[u128]) {
        if keys.len() < self.keys.len() {
            return self.delete(keys);
        }
        let found = self
            .keys
            .iter()
            .filter(|(key, _)| keys.binary_search(key).is_ok());
        self.deleted.extend(found.map(|(_, position)| *position));
    }
}
