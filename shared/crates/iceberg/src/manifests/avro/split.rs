//! Splits an Avro file so that several cores can read it. Its header and each of its blocks end with the same sixteen
//! random bytes, which the format provides for this.

use bytes::Bytes;
use memchr::memmem;

const MARKER_BYTES: usize = 16;
/// Each part repeats the header, whose schema must be parsed again, so it is much longer than that.
const LEAST_PART_BYTES: usize = 64 << 10;
const LEAST_HEADERS_PER_PART: usize = 8;

/// Gives files that together have the records of one, in order. There is always at least one.
pub struct Parts {
    /// Empty until the first part, which begins with it, has been given.
    header: Bytes,
    rest: Option<Bytes>,
}

impl Parts {
    pub fn of(file: Bytes) -> Self {
        Self {
            header: Bytes::new(),
            rest: Some(file),
        }
    }
}

/// The end of the first marker from `start` on. If the file was cut short, its last bytes are no marker, and whichever
/// part has the broken block fails.
fn marker_end(bytes: &[u8], start: usize) -> Option<usize> {
    let marker = bytes.last_chunk::<MARKER_BYTES>()?;
    Some(start + memmem::find(bytes.get(start..)?, marker)? + MARKER_BYTES)
}

impl Iterator for Parts {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut blocks = self.rest.take()?;
        let is_first = self.header.is_empty();
        if is_first {
            self.header = blocks.slice(..marker_end(&blocks, 0).unwrap_or(blocks.len()));
        }
        let least_bytes = LEAST_PART_BYTES.max(LEAST_HEADERS_PER_PART * self.header.len());
        let end = marker_end(&blocks, least_bytes).filter(|end| *end < blocks.len());
        self.rest = end.map(|end| blocks.split_off(end));
        Some(match is_first {
            true => blocks,
            false => [&self.header[..], &blocks[..]].concat().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use apache_avro::types::Value;
    use apache_avro::{Reader, Schema, Writer};

    use super::*;

    /// `None` if any part is unreadable.
    fn records(parts: impl Iterator<Item = Bytes>) -> Option<Vec<Value>> {
        let mut records = Vec::new();
        for part in parts {
            for record in Reader::new(&part[..]).ok()? {
                records.push(record.ok()?);
            }
        }
        Some(records)
    }

    #[test]
    fn the_parts_of_a_whole_or_a_cut_file_read_as_it_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut writer = Writer::new(&Schema::Bytes, Vec::new()).unwrap();
        for _ in 0..600 {
            // Runs of one byte look like a marker where the file is cut among them.
            writer
                .append_value(Value::Bytes(vec![random.u8(..3); random.usize(..1_000)]))
                .unwrap();
        }
        let file = Bytes::from(writer.into_inner().unwrap());
        let block_ends = memmem::find_iter(&file, &file[file.len() - MARKER_BYTES..])
            .map(|at| at + MARKER_BYTES);
        let anywhere = (0..200).map(|_| random.usize(..file.len()));
        assert!(Parts::of(file.clone()).count() > 3);

        for length in block_ends.chain(anywhere).chain([0]) {
            let cut = file.slice(..length);
            assert!(
                records(Parts::of(cut.clone())) == records([cut].into_iter()),
                "{length}"
            );
        }
    }
}
