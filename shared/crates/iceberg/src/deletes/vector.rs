//! Reads a deletion vector from its place in a Puffin file.

use dredger_base::{Error, Result, limits};
use roaring::RoaringTreemap;

use crate::manifests::FileRecord;
use crate::version::Version;

const MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub async fn read_vector(version: &Version, record: &FileRecord) -> Result<RoaringTreemap> {
    let place = |number: Option<i64>| u64::try_from(number?).ok();
    let (Some(start), Some(length)) = (place(record.content_offset), place(record.content_size))
    else {
        return Err(Error::damaged(
            "the manifest does not say where its vector is",
        ));
    };
    limits::check("its deletion vector", length, limits::DELETION_VECTOR_BYTES)?;
    let key = version.paths.key(&record.path)?;
    let (store, range) = (version.table.store(), start..start + length);
    let object = store.get_expecting(&key, range, length).await?;
    let framed = object.ok_or_else(|| Error::damaged("it is missing"))?.bytes;
    let rows = decode(&framed).ok_or_else(|| Error::damaged("its vector is corrupt"))?;
    if rows.len() != record.rows {
        let (found, listed) = (rows.len(), record.rows);
        let cause = format!("its vector deletes {found} rows where the manifest says {listed}");
        return Err(Error::damaged(cause));
    }
    Ok(rows)
}

/// The body lies between its length and its checksum, both big-endian.
fn decode(framed: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = framed.split_first_chunk()?;
    let (body, checksum) = rest.split_last_chunk()?;
    let is_whole = u32::from_be_bytes(*length) as usize == body.len();
    if !is_whole || crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        return None;
    }
    RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC)?).ok()
}
