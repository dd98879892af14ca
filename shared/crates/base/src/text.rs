//! Text for people.

use std::fmt::Display;
use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

/// How Dredger names itself in a table's history.
pub const ENGINE: &str = concat!("Dredger/", env!("CARGO_PKG_VERSION"));

/// Escapes control characters, so that names and values from a table cannot drive a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let reorders_text = |c: char| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders_text(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Where the password is, in what follows the `://` of a URL. A cloud key can hold a slash.
pub fn password_in(address: &str) -> Option<Range<usize>> {
    let address = address
        .split(|c: char| c.is_whitespace() || c == '"')
        .next()?;
    let (user, rest) = address.split_once(':')?;
    let (password, _) = rest.rsplit_once('@')?;
    let is_port = password
        .split_once('/')
        .is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let start = user.len() + 1;
    (!user.contains(['/', '[']) && !is_port).then_some(start..start + password.len())
}

/// Masks the password of every URL in `text`.
pub fn without_passwords(text: &str) -> String {
    let mut pieces: Vec<String> = text.split("://").map(String::from).collect();
    for address in pieces.iter_mut().skip(1) {
        if let Some(password) = password_in(address) {
            address.replace_range(password, "***");
        }
    }
    pieces.join("://")
}

/// Bytes in binary units, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = bytes.max(1).ilog2() / 10;
    let amount = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    let unit = units[power as usize];
    format!("{} {unit}", amount.trim_end_matches(".0"))
}

/// A number of things, such as `1 file` or `2 files`.
pub fn plural(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// An estimate in dollars, to the cent.
pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 {
        return "under $0.01".into();
    }
    format!("${usd:.2}")
}

/// A duration in the largest unit that divides it, such as `7d` or `90s`.
pub fn duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [
        (86_400_000, "d"),
        (3_600_000, "h"),
        (60_000, "m"),
        (1_000, "s"),
        (1, "ms"),
    ];
    match units
        .iter()
        .find(|(unit, _)| millis >= *unit && millis.is_multiple_of(*unit))
    {
        Some((unit, name)) => format!("{}{name}", millis / unit),
        None => "0s".into(),
    }
}

/// The text of a file, however an editor saved it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).ok()
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    }
}

/// Drops the middle of a text that is longer than any real path, so that a report stays small.
pub fn abridged(text: String) -> String {
    const END_BYTES: usize = 2_048;
    if text.len() <= 2 * END_BYTES {
        return text;
    }
    let start = &text[..text.floor_char_boundary(END_BYTES)];
    let end = &text[text.floor_char_boundary(text.len() - END_BYTES)..];
    format!("{start}...{end}")
}

/// The name that a value has in JSON.
pub fn label(value: impl Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

/// Such as `3 files (1.2 MiB)`.
pub fn files_and_size(files: u64, bytes: u64) -> String {
    format!("{} ({})", plural(files, "file"), size(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_and_nothing_else_is() {
        let text = "s3a://KEY:a/b+c@lake/t and http://me:p@ss@127.0.0.1:9/x failed";
        assert_eq!(
            without_passwords(text),
            "s3a://KEY:***@lake/t and http://me:***@127.0.0.1:9/x failed"
        );
        for text in [
            "abfss://lake@acme.dfs.core.windows.net/t/at=10:00/me@example.com",
            "http://127.0.0.1:9000/lake/me@example.com",
            "http://[::1]:9000/lake/me@example.com",
            "s3://lake: ask me@example.com",
        ] {
            assert_eq!(without_passwords(text), text);
        }
    }
}
