//! The order of strings and binaries: comparing them quickly, and shortening bounds so that they stay bounds.

/// Enough for the 32 characters of any script that a table's statistics keep, and for the
/// 128 of an ordered column if they are mostly ASCII.
pub const PARQUET_BOUND_BYTES: usize = 160;

/// The first eight bytes as a number, which settles most comparisons without a call to `memcmp`.
#[inline(always)]
pub fn leading_bytes(value: &[u8]) -> u64 {
    let short = || {
        value
            .iter()
            .zip((0..8).rev())
            .fold(0, |prefix, (byte, at)| {
                prefix | u64::from(*byte) << (8 * at)
            })
    };
    value
        .first_chunk()
        .map_or_else(short, |prefix| u64::from_be_bytes(*prefix))
}

pub fn parquet_min(value: &[u8]) -> Vec<u8> {
    match std::str::from_utf8(value) {
        Ok(text) => text[..text.floor_char_boundary(PARQUET_BOUND_BYTES)].into(),
        Err(_) => value[..value.len().min(PARQUET_BOUND_BYTES)].into(),
    }
}

pub fn parquet_max(value: &[u8]) -> Vec<u8> {
    if value.len() <= PARQUET_BOUND_BYTES {
        return value.into();
    }
    let raised = match std::str::from_utf8(value) {
        Ok(text) => text[..text.floor_char_boundary(PARQUET_BOUND_BYTES)]
            .char_indices()
            .rev()
            .find_map(|(at, last)| {
                Some(
                    format!("{}{}", &text[..at], char::from_u32(u32::from(last) + 1)?).into_bytes(),
                )
            }),
        Err(_) => {
            let last = value[..PARQUET_BOUND_BYTES]
                .iter()
                .rposition(|byte| *byte < u8::MAX);
            last.map(|at| [&value[..at], &[value[at] + 1]].concat())
        }
    };
    raised.unwrap_or_else(|| value.into())
}
