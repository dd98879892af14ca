//! Gathers the deleted rows of one data file from all its delete files.

use async_trait::async_trait;
use dredger_base::{MIB, Result};
use dredger_parquet::DeletedRows;
use roaring::RoaringTreemap;

use super::equality::{KEY_BYTES, KEYS_AT_ONCE, rows_with_deleted_keys};
use super::file_deletes::FileDeletes;
use super::positions::listed_positions;
use super::vector::read_vector;

#[async_trait]
impl DeletedRows for FileDeletes {
    fn bytes(&self) -> u64 {
        const MOST_READ_AT_ONCE: u64 = 32 * MIB;
        let bitmap = self.rows / 8;
        if !self.has_equality_deletes {
            return bitmap;
        }
        bitmap
            + self.rows.min(KEYS_AT_ONCE as u64) * KEY_BYTES
            + self.file.size.min(MOST_READ_AT_ONCE)
    }

    async fn load(&self) -> Result<RoaringTreemap> {
        let deletes = self.index.applying_to(&self.target);
        let (equality, by_position): (Vec<_>, Vec<_>) =
            deletes.into_iter().partition(|it| it.is_equality());
        let mut deleted = rows_with_deleted_keys(self, equality).await?;
        for delete in by_position {
            let positions = match delete.record.is_deletion_vector() {
                true => read_vector(&self.version, &delete.record).await,
                false => listed_positions(self, &delete).await,
            };
            deleted |= positions
                .map_err(|error| error.about(format!("its delete file {}", delete.record.path)))?;
        }
        Ok(deleted)
    }
}
