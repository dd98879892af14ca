//! The settings' values: their types, how those that are one of a kind are read, and where a value came from.

use dredger_base::MIB;
use dredger_parquet::Codec;
use dredger_store::{LOCK_SCHEMES, LOCK_SCHEMES_IN_WORDS};
use serde::Serialize;

use super::parse::{self, Parsed};

/// What `target-size=auto` gives a table of up to 10 GB. It doubles with each tenfold growth, up to 1 GiB.
pub const LEAST_AUTO_TARGET: u64 = 128 * MIB;

/// How the table's other writers commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writers {
    /// As far as the table's history proves.
    #[default]
    Detect,
    /// In any way. The user accepts that one may overwrite a commit of ours.
    Any,
    /// All by conditional PUT.
    Conditional,
    /// Through a lock table in DynamoDB.
    DynamoDb,
}

/// Where a value came from, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    BuiltIn,
    StackDefault,
    FormatProperty,
    DredgerProperty,
    Rule,
    Flag,
}

/// The value in force for one setting, and where it came from.
#[derive(Clone, Debug, Serialize)]
pub struct Choice {
    pub value: String,
    pub source: String,
    #[serde(skip)]
    pub strength: Strength,
}

/// What a setting's value looks like.
#[derive(PartialEq, Eq)]
pub struct Form {
    /// Stands for the value in help text.
    pub placeholder: &'static str,
    /// With this, if it is not empty, CloudFormation catches most mistakes before a function does.
    pub pattern: &'static str,
}

impl Form {
    pub const SWITCH: Self = Self::new("BOOL", "(?i)(true|false)?");
    pub const COUNT: Self = Self::new("N", r"\d*");
    pub const DURATION: Self = Self::new("DURATION", r"(.*\d *[A-Za-z]+)?");
    pub const COLUMNS: Self = Self::new("COLUMNS", "");

    pub const fn new(placeholder: &'static str, pattern: &'static str) -> Self {
        Self {
            placeholder,
            pattern,
        }
    }
}

/// Which work a setting is about, so that each command's help can put its own first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Compaction,
    Vacuum,
    Both,
    /// When automatic jobs start.
    Scheduling,
}

/// The size of the files to write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TargetSize {
    /// It grows with the table.
    #[default]
    Auto,
    Bytes(u64),
}

impl TargetSize {
    pub fn parse(text: &str) -> Parsed<Self> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let expected = "a size above zero, such as 256MiB, 256m or 268435456, or auto";
        parse::size(text).map(Self::Bytes).map_err(|_| expected)
    }
}

impl Writers {
    pub fn parse(text: &str) -> Parsed<Self> {
        match text.trim().to_lowercase().as_str() {
            "detect" => Ok(Self::Detect),
            "any" => Ok(Self::Any),
            "conditional" => Ok(Self::Conditional),
            "dynamodb" => Ok(Self::DynamoDb),
            _ => Err("detect, any, conditional or dynamodb"),
        }
    }
}

pub fn codec(text: &str) -> Parsed<Codec> {
    match text.trim().to_lowercase().as_str() {
        "zstd" | "zstandard" => Ok(Codec::Zstd),
        "snappy" => Ok(Codec::Snappy),
        "gzip" => Ok(Codec::Gzip),
        "lz4" | "lz4_raw" => Ok(Codec::Lz4),
        "brotli" => Ok(Codec::Brotli),
        "none" | "uncompressed" => Ok(Codec::Uncompressed),
        _ => Err("zstd, snappy, gzip, lz4, brotli or none"),
    }
}

pub fn lock_table(text: &str) -> Parsed<String> {
    let name = text.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if !(3..=255).contains(&name.len()) || !name.chars().all(is_allowed) {
        return Err("the name of a DynamoDB table, not its ARN, such as delta_log");
    }
    Ok(name.into())
}

pub fn lock_region(text: &str) -> Parsed<Option<String>> {
    let region = text.trim().to_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if region.is_empty() || !region.chars().all(is_allowed) {
        return Err("a region, such as eu-west-1, or default");
    }
    Ok(Some(region).filter(|region| region != "default"))
}

pub fn lock_scheme(text: &str) -> Parsed<&'static str> {
    let wanted = text.trim().trim_end_matches("://");
    let is_wanted = |scheme: &&str| scheme.eq_ignore_ascii_case(wanted);
    LOCK_SCHEMES
        .into_iter()
        .find(is_wanted)
        .ok_or(LOCK_SCHEMES_IN_WORDS)
}

pub fn at_least_two(text: &str) -> Parsed<usize> {
    let count = parse::count(text).ok().filter(|count| *count > 1);
    count.ok_or("a whole number, at least 2")
}
