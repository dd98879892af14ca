//! All of a file's metadata: its page indexes, and the statistics that a [`Footer`] skips.

use dredger_base::{Error, Result};
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};

use super::footer::Footer;
use super::panics::contain_panics;
use super::source::Source;
use super::thrift;

/// `ending` must hold the file from its first page index to its end. Every chunk must have an offset index.
pub fn full_metadata(footer: &Footer, ending: &Source) -> Result<ParquetMetaData> {
    for group in footer.metadata.row_groups() {
        for chunk in group.columns() {
            let offset = chunk.column_index_offset();
            check_index(ending, offset, chunk.column_index_length())?;
            let offset = chunk.offset_index_offset();
            check_index(ending, offset, chunk.offset_index_length())?;
        }
    }
    // A mask could not be written out again.
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let reader = ParquetMetaDataReader::new()
        .with_metadata_options(Some(options))
        .with_column_index_policy(PageIndexPolicy::Optional)
        .with_offset_index_policy(PageIndexPolicy::Required);
    contain_panics(|| Ok(reader.parse_and_finish(ending)?))
}

/// Walks an index, which proves its lists real before the `parquet` crate allocates for them.
fn check_index(ending: &Source, offset: Option<i64>, length: Option<i32>) -> Result<()> {
    let Some((offset, length)) = offset.zip(length) else {
        return Ok(());
    };
    let corrupt = || Error::damaged("its page index is corrupt");
    let start = u64::try_from(offset).map_err(|_| corrupt())?;
    let length = u64::try_from(length).map_err(|_| corrupt())?;
    let bytes = ending.read(start..start + length)?;
    let mut data: &[u8] = &bytes;
    thrift::read_struct(&mut data, |_, value| value.skip()).ok_or_else(corrupt)
}
