//! Describes an output that another process wrote, from its own footer.

use dredger_base::{Error, KIB, Result, Time};
use dredger_store::file_name;

use super::output::has_our_marks;
use super::stats::{file_statistics, row_group_offsets};
use crate::job::Output;
use crate::raw::{Footer, RemoteFile};
use crate::shape::OutputSchema;

/// A committer reads thousands, and most are short.
const LIKELY_FOOTER_BYTES: u64 = 32 * KIB;

impl Output {
    /// Fails unless `file` is whole, has its stated size, and is one of ours.
    pub async fn inspect(file: &RemoteFile, started: Time, schema: &OutputSchema) -> Result<Self> {
        let tail = file.tail_of_about(LIKELY_FOOTER_BYTES).await?;
        let footer = Footer::parse_with_levels(&tail, &schema.schemas)?.metadata;
        if !has_our_marks(footer.file_metadata()) {
            return Err(Error::damaged("Dredger did not write it"));
        }
        Ok(Self {
            name: file_name(&file.key).into(),
            size: file.size,
            rows: footer.file_metadata().num_rows() as u64,
            statistics: file_statistics(schema, &footer),
            row_group_offsets: row_group_offsets(&footer),
            started,
            piece: None,
        })
    }
}
