//! Writes some consecutive row groups of the inputs. How large they become is known only once they
//! are merged, so what turns out too large for the memory or the file is done again in pieces.

use std::sync::Arc;

use dredger_base::blocking;
use rayon::prelude::*;

use super::assemble::{Assembly, Path};
use crate::allowance::Allowance;
use crate::chunk::RowGroup;
use crate::fault::Fault;
use crate::read::{DecodedRows, FetchedRowGroup};
use crate::write::{Care, ResultWriter, RowStream, Tuning};

type RowGroups = Vec<Arc<FetchedRowGroup>>;

/// What becomes of an input's row group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// Joins its neighbours in one row group.
    Merge,
    /// Stays a row group of its own.
    Copy,
    /// Too large for the memory or for one file, so it is decoded and cut.
    Stream,
}

/// `ratio` is how many bytes are expected for each byte read. Returns how many were written, unless
/// some rows had to be streamed.
pub async fn write_batch(
    row_groups: RowGroups,
    handling: Handling,
    ratio: f64,
    writer: &mut ResultWriter<'_>,
) -> Result<Option<u64>, Fault> {
    let mut batch = BatchWriter {
        writer,
        ratio,
        written: Some(0),
    };
    match handling {
        Handling::Merge => batch.merge(row_groups).await?,
        Handling::Copy => batch.copy(row_groups).await?,
        Handling::Stream => batch.stream(row_groups).await?,
    }
    Ok(batch.written)
}

struct BatchWriter<'w, 'a> {
    writer: &'w mut ResultWriter<'a>,
    ratio: f64,
    written: Option<u64>,
}

impl BatchWriter<'_, '_> {
    async fn merge(&mut self, row_groups: RowGroups) -> Result<(), Fault> {
        let fastest = match self.writer.progress.care {
            Care::Usual => Path::Merge,
            Care::Thorough => Path::Decode,
        };
        // The next piece is last.
        let mut pieces = vec![row_groups];
        while let Some(mut piece) = pieces.pop() {
            let mut built = self.build(vec![piece.clone()], fastest).await?;
            if self.append_if_it_fits(built.pop().flatten()).await? {
                continue;
            }
            if piece.len() == 1 {
                self.stream(piece).await?;
            } else {
                pieces.push(piece.split_off(piece.len() / 2));
                pieces.push(piece);
            }
        }
        Ok(())
    }

    async fn copy(&mut self, row_groups: RowGroups) -> Result<(), Fault> {
        let pieces: Vec<RowGroups> = row_groups.into_iter().map(|it| vec![it]).collect();
        let built = self.build(pieces.clone(), Path::Copy).await?;
        for (piece, group) in pieces.into_iter().zip(built) {
            if !self.append_if_it_fits(group).await? {
                self.stream(piece).await?;
            }
        }
        Ok(())
    }

    async fn stream(&mut self, row_groups: RowGroups) -> Result<(), Fault> {
        let schema = self.writer.rewrite.schema.clone();
        let columns = schema.all_columns();
        let tuning = Tuning::for_merging(&row_groups, &columns, &schema, self.writer.progress.care);
        self.written = None;
        for row_group in row_groups {
            let stream = RowStream {
                rows: row_group.live_rows(),
                stored_bytes: (row_group.stored_bytes() as f64 * self.ratio) as u64,
                batches: Box::new(DecodedRows::new(row_group, &schema, &columns)),
                tuning: tuning.clone(),
                avoid_small_last_file: false,
            };
            self.writer.append_rows(stream).await?;
        }
        Ok(())
    }

    /// A row group from each piece, or `None` where it does not fit in memory.
    async fn build(
        &self,
        pieces: Vec<RowGroups>,
        fastest: Path,
    ) -> Result<Vec<Option<RowGroup>>, Fault> {
        let schema = self.writer.rewrite.schema.clone();
        let care = self.writer.progress.care;
        let allowance = Allowance::new(self.writer.rewrite.memory.encoded());
        let build = move |row_groups: &RowGroups| {
            let assembly = Assembly {
                row_groups,
                schema: &schema,
                care,
                allowance: &allowance,
            };
            assembly.build(fastest)
        };
        blocking(move || pieces.par_iter().map(build).collect()).await?
    }

    /// Returns whether it did.
    async fn append_if_it_fits(&mut self, group: Option<RowGroup>) -> Result<bool, Fault> {
        let Some(group) = group else {
            return Ok(false);
        };
        if self.writer.is_file_full() {
            self.writer.close_file().await?;
        }
        let bytes = group.stored_bytes();
        if bytes > self.writer.most_bytes() {
            return Ok(false);
        }
        self.written = self.written.map(|written| written + bytes);
        self.writer.append(group).await?;
        Ok(true)
    }
}
