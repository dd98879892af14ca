//! The last bytes of a Parquet file, which give its footer's length.

use dredger_base::{Error, Result, limits};

/// The footer's length and the magic word that end every file.
pub const TRAILER_BYTES: usize = 8;

/// How many bytes at the end of a file hold its footer, judging by its last bytes.
pub fn footer_length(tail: &[u8]) -> Result<u64> {
    match tail.last_chunk::<TRAILER_BYTES>() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
            let length = u32::from_le_bytes([a, b, c, d]).into();
            limits::check("its footer", length, limits::FOOTER_BYTES)?;
            Ok(length + TRAILER_BYTES as u64)
        }
        Some([.., b'P', b'A', b'R', b'E']) => Err(Error::damaged(
            "it uses Parquet encryption, which is not supported",
        )),
        _ => Err(Error::damaged(
            "it does not end as a Parquet file does, so it is cut short or not Parquet",
        )),
    }
}
