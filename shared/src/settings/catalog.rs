//! Every setting: its name, its default, and how it is read.

use super::parse::{self, Parsed};
use super::{Codec, LEAST_AUTO_TARGET, Order, OrderKind, Settings, Writers};
use crate::error::{Error, Result};
use crate::storage::{LOCK_SCHEMES, LOCK_SCHEMES_IN_WORDS};

/// One setting, however it is given: as a flag, a rule, a table property or a variable.
pub struct Setting {
    /// The flag's name, from which the property's and the variable's follow.
    pub name: &'static str,
    /// A placeholder for the value in help text. `BOOL` marks a switch.
    pub value_name: &'static str,
    /// `None` where it follows from another setting.
    pub default: Option<&'static str>,
    pub help: &'static str,

    pub(super) apply: fn(&mut Settings, &str) -> Parsed<()>,
}

impl Setting {
    const fn new(
        name: &'static str,
        value_name: &'static str,
        default: &'static str,
        help: &'static str,
        apply: fn(&mut Settings, &str) -> Parsed<()>,
    ) -> Self {
        let default = if default.is_empty() {
            None
        } else {
            Some(default)
        };
        Self {
            name,
            value_name,
            default,
            help,
            apply,
        }
    }

    /// Finds a setting by its name in any case, with or without hyphens or underscores.
    /// A suggestion for a wrong name is spelt by `spell`.
    pub(super) fn named(name: &str, spell: fn(&Self) -> String) -> Result<&'static Self> {
        let plain = |name: &str| name.trim().to_lowercase().replace(['-', '_'], "");
        let wanted = plain(name);
        let distance = |setting: &&Self| strsim::damerau_levenshtein(&plain(setting.name), &wanted);
        match SETTINGS.iter().min_by_key(distance) {
            Some(setting) if distance(&setting) == 0 => Ok(setting),
            Some(setting) if distance(&setting) <= 3 => Err(Error::usage("no such setting")
                .with_remedy(format!("did you mean {}?", spell(setting)))),
            _ => {
                let names: Vec<_> = SETTINGS.iter().map(spell).collect();
                Err(Error::usage("no such setting")
                    .with_remedy(format!("expected one of {}", names.join(", "))))
            }
        }
    }

    pub(super) fn property(&self) -> String {
        let mut words = self.name.split('-');
        let first = format!("dredger.{}", words.next().unwrap_or_default());
        words.fold(first, |name, word| {
            name + &word[..1].to_uppercase() + &word[1..]
        })
    }

    pub(super) fn variable(&self) -> String {
        format!("DREDGER_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

fn set_order(settings: &mut Settings, kind: OrderKind, text: &str) -> Parsed<()> {
    let columns = parse::columns(text)?;
    if !columns.is_empty() {
        settings.order = Some(Order::new(kind, columns));
    } else {
        settings.order.take_if(|order| order.kind == kind);
    }
    Ok(())
}

fn set_target_size(settings: &mut Settings, text: &str) -> Parsed<()> {
    settings.target_grows = text.trim().eq_ignore_ascii_case("auto");
    settings.target_size = if settings.target_grows {
        LEAST_AUTO_TARGET
    } else {
        parse::size(text)
            .map_err(|_| "a size above zero, such as 256MiB, 256m or 268435456, or auto")?
    };
    Ok(())
}

fn set_compression(settings: &mut Settings, text: &str) -> Parsed<()> {
    settings.compression = match text.trim().to_lowercase().as_str() {
        "zstd" | "zstandard" => Codec::Zstd,
        "snappy" => Codec::Snappy,
        "gzip" => Codec::Gzip,
        "lz4" | "lz4_raw" => Codec::Lz4,
        "brotli" => Codec::Brotli,
        "none" | "uncompressed" => Codec::Uncompressed,
        _ => return Err("zstd, snappy, gzip, lz4, brotli or none"),
    };
    Ok(())
}

fn set_writers(settings: &mut Settings, text: &str) -> Parsed<()> {
    settings.writers = match text.trim().to_lowercase().as_str() {
        "detect" => Writers::Detect,
        "any" => Writers::Any,
        "conditional" => Writers::Conditional,
        "dynamodb" => Writers::DynamoDb,
        _ => return Err("detect, any, conditional or dynamodb"),
    };
    Ok(())
}

fn set_lock_table(settings: &mut Settings, text: &str) -> Parsed<()> {
    let name = text.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if !(3..=255).contains(&name.len()) || !name.chars().all(is_allowed) {
        return Err("the name of a DynamoDB table, not its ARN, such as delta_log");
    }
    settings.lock.name = name.into();
    Ok(())
}

fn set_lock_region(settings: &mut Settings, text: &str) -> Parsed<()> {
    let region = text.trim().to_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if region.is_empty() || !region.chars().all(is_allowed) {
        return Err("a region, such as eu-west-1, or default");
    }
    settings.lock.region = Some(region).filter(|region| region != "default");
    Ok(())
}

fn set_lock_scheme(settings: &mut Settings, text: &str) -> Parsed<()> {
    let wanted = text.trim().trim_end_matches("://");
    let mut schemes = LOCK_SCHEMES.into_iter();
    settings.lock_scheme = schemes
        .find(|scheme| scheme.eq_ignore_ascii_case(wanted))
        .ok_or(LOCK_SCHEMES_IN_WORDS)?;
    Ok(())
}

fn set_max_files(settings: &mut Settings, text: &str) -> Parsed<()> {
    settings.max_files = parse::count(text)
        .ok()
        .filter(|count| *count > 1)
        .ok_or("a whole number, at least 2")?;
    Ok(())
}

macro_rules! set {
    ($field:ident, $parser:ident) => {
        |settings, text| parse::$parser(text).map(|value| settings.$field = value)
    };
}

#[rustfmt::skip]
pub static SETTINGS: [Setting; 23] = [
    Setting::new("enabled", "BOOL", "true", "Allow automatic work of any kind", set!(enabled, switch)),
    Setting::new("target-size", "SIZE", "256MiB", "Size of the files to write, or auto to grow with the table", set_target_size),
    Setting::new("small-size", "SIZE", "", "Files below this are small [default: half the target]", set!(small_size, size)),
    Setting::new("min-files", "N", "30", "Small files of similar size that set off an automatic merge", set!(min_files, count)),
    Setting::new("max-files", "N", "10000", "Most files merged into one", set_max_files),
    Setting::new("max-deleted", "PERCENT", "20%", "Share of a file's rows that are deleted before automatic runs purge it", set!(max_deleted, share)),
    Setting::new("max-concurrent", "N", "4", "Most workers on one table", set!(max_concurrent, count)),
    Setting::new("cooldown", "DURATION", "30s", "Least time between a partition's automatic jobs", set!(cooldown, duration)),
    Setting::new("cold-after", "DURATION", "6h", "Quiet time before a partition's last pass", set!(cold_after, duration)),
    Setting::new("peak-hours", "HOURS", "none", "UTC hours, such as 8-18, without last passes", set!(peak_hours, hours)),
    Setting::new("compression", "CODEC", "zstd", "zstd, snappy, gzip, lz4, brotli or none", set_compression),
    Setting::new("sort", "COLUMNS", "none", "Sort rows by these columns", |s, text| set_order(s, OrderKind::Sort, text)),
    Setting::new("zorder", "COLUMNS", "none", "Cluster rows on all of these columns", |s, text| set_order(s, OrderKind::ZOrder, text)),
    Setting::new("vorder", "BOOL", "false", "Search for the row order and encodings that store smallest", set!(vorder, switch)),
    Setting::new("verify", "BOOL", "false", "Read outputs back and compare their rows before committing", set!(verify, switch)),
    Setting::new("retain", "DURATION", "7d", "How long vacuum keeps removed files", set!(retain, duration)),
    Setting::new("allow-short-retention", "BOOL", "false", "Consent to a retention that can break readers", set!(allow_short_retention, switch)),
    Setting::new("log-upkeep", "BOOL", "true", "Write checkpoints and delete expired log files", set!(log_upkeep, switch)),
    Setting::new("writers", "KIND", "detect", "detect, conditional if every writer uses conditional PUT, dynamodb to join their lock, or any to accept a race", set_writers),
    Setting::new("lock-table", "NAME", "delta_log", "The writers' DynamoDB table", set_lock_table),
    Setting::new("lock-region", "REGION", "default", "The region of that table", set_lock_region),
    Setting::new("lock-scheme", "SCHEME", LOCK_SCHEMES[0], "The scheme of the table's URL, as the writers spell it in the lock", set_lock_scheme),
    Setting::new("cross-check", "BOOL", "true", "Have a second reader confirm what vacuum and log cleanup delete", set!(cross_check, switch)),
];
