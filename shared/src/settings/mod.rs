//! Settings, and which of their sources wins.

mod catalog;
mod order;
pub mod parse;
mod pattern;
mod place;
mod properties;
mod rules;

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Timelike;
use serde::{Deserialize, Serialize};

pub use self::catalog::{SETTINGS, Setting};
pub use self::order::{KeyFunction, Order, OrderKind};
use self::parse::Share;
pub use self::place::{Origin, Readings};
pub use self::properties::{FormatProperties, Properties};
pub use self::rules::{Rules, with_pause};
use crate::error::{Error, Result};
use crate::host::Time;
use crate::limits::MIB;
use crate::storage::LockPlace;
use crate::text;

/// What `target-size=auto` gives a table of up to 10 GB. It doubles with each tenfold growth, up to 1 GiB.
pub const LEAST_AUTO_TARGET: u64 = 128 * MIB;
const SMALL_TABLE_BYTES: f64 = 10e9;
const MOST_DOUBLINGS: f64 = 3.0;
/// An automatic target moves in steps, so that it seldom changes.
const AUTO_TARGET_STEP: u64 = 16 * MIB;

/// How outputs are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    Zstd,
    Snappy,
    Gzip,
    Lz4,
    Brotli,
    Uncompressed,
}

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

/// Values for some of the settings, by the names of their flags, each checked when it is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, serde_json::Value>")]
pub struct Overrides(BTreeMap<String, String>);

impl Overrides {
    /// Sets one setting as the command line would, such as `set("target-size", "128MiB")`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting::named(name, |setting| setting.name.into());
        setting
            .and_then(|setting| self.insert(setting, value))
            .map_err(|error| error.about(name))
    }

    /// The `DREDGER_*` variables of this process. An empty one counts as unset.
    pub fn from_env() -> Result<Self> {
        let mut overrides = Self::default();
        for setting in &SETTINGS {
            let variable = setting.variable();
            if let Some(value) = std::env::var(&variable)
                .ok()
                .filter(|value| !value.trim().is_empty())
            {
                overrides
                    .insert(setting, &value)
                    .map_err(|error| error.about(variable))?;
            }
        }
        Ok(overrides)
    }

    fn insert(&mut self, setting: &Setting, value: &str) -> Result<()> {
        (setting.apply)(&mut Settings::default(), value)
            .map_err(|expected| properties::not_valid(value, expected))?;
        self.0.insert(setting.name.into(), value.trim().into());
        let orders = |name| {
            self.0
                .get(name)
                .is_some_and(|columns| !columns.eq_ignore_ascii_case("none"))
        };
        if orders("sort") && orders("zorder") {
            return Err(Error::usage("sort and zorder are both set").with_remedy("choose one"));
        }
        Ok(())
    }

    fn from_properties(properties: &Properties) -> Result<Self> {
        let mut overrides = Self::default();
        for (key, value) in properties.iter() {
            if let Some(name) = key.to_lowercase().strip_prefix("dredger.") {
                Setting::named(name, Setting::property)
                    .and_then(|setting| overrides.insert(setting, value))
                    .map_err(|error| properties::invalid(key, error))?;
            }
        }
        Ok(overrides)
    }
}

impl TryFrom<BTreeMap<String, serde_json::Value>> for Overrides {
    type Error = Error;

    fn try_from(values: BTreeMap<String, serde_json::Value>) -> Result<Self> {
        let plain = |value: &serde_json::Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        let mut overrides = Self::default();
        for (name, value) in &values {
            match value.as_array() {
                Some(items) => {
                    overrides.set(name, &items.iter().map(plain).collect::<Vec<_>>().join(","))?
                }
                None => overrides.set(name, &plain(value))?,
            }
        }
        Ok(overrides)
    }
}

/// The sources of settings that lie outside the table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Layers {
    pub flags: Overrides,
    pub rule: Overrides,
    pub defaults: Overrides,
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

/// The settings in force for one table.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub enabled: bool,
    pub auto_compact: bool,
    /// The table format's own switch for automatic compaction, for messages.
    pub auto_compact_property: &'static str,
    pub target_size: u64,
    /// Whether it is `auto`. Until [`Settings::fit_target_to`] is called, it is that of a small table.
    pub target_grows: bool,
    pub small_size: u64,
    pub min_files: usize,
    pub max_files: usize,
    pub max_deleted: Share,
    pub max_concurrent: usize,
    pub cooldown: Duration,
    pub cold_after: Duration,
    peak_hours: Vec<(u32, u32)>,
    pub compression: Codec,
    pub order: Option<Order>,
    pub vorder: bool,
    pub verify: bool,
    pub retain: Duration,
    pub allow_short_retention: bool,
    pub log_upkeep: bool,
    pub writers: Writers,
    /// Where the writers' lock is, if they have one.
    pub lock: LockPlace,
    /// The scheme with which they spell the table's URL there.
    pub lock_scheme: &'static str,
    pub cross_check: bool,
    pub choices: BTreeMap<&'static str, Choice>,
}

impl Settings {
    pub fn resolve(
        layers: &Layers,
        properties: &Properties,
        format: &FormatProperties,
    ) -> Result<Self> {
        let own_properties = Overrides::from_properties(properties)?;
        let choose = |setting: &'static Setting| {
            Some((
                setting,
                strongest(setting, layers, &own_properties, properties, format)?,
            ))
        };
        let mut chosen: Vec<_> = SETTINGS.iter().filter_map(choose).collect();
        // `sort` and `zorder` share one slot, which the stronger must fill last.
        chosen.sort_by_key(|(_, choice)| choice.strength);

        let mut settings = Self::default();
        for (setting, choice) in chosen {
            (setting.apply)(&mut settings, &choice.value).map_err(|expected| {
                properties::unexpected(&choice.source, &choice.value, expected)
            })?;
            settings.choices.insert(setting.name, choice);
        }
        settings.derive_small_size()?;
        settings.auto_compact_property = format.auto_compact;
        let opted_out = properties.get(format.auto_compact).map(parse::switch) == Some(Ok(false));
        settings.auto_compact = settings.enabled
            && (!opted_out || settings.strength("enabled") > Strength::FormatProperty);
        Ok(settings)
    }

    /// Gives an automatic target its value for a table of `table_bytes`.
    pub fn fit_target_to(&mut self, table_bytes: u64) {
        if !self.target_grows {
            return;
        }
        let doublings = (table_bytes as f64 / SMALL_TABLE_BYTES)
            .log10()
            .clamp(0.0, MOST_DOUBLINGS);
        let exact = (LEAST_AUTO_TARGET as f64 * doublings.exp2()).round() as u64;
        self.target_size = exact / AUTO_TARGET_STEP * AUTO_TARGET_STEP;
        if self.strength("small-size") == Strength::BuiltIn {
            self.halve_the_target_for_small_size();
        }
    }

    fn derive_small_size(&mut self) -> Result<()> {
        if self.small_size > self.target_size
            && self.strength("small-size") >= self.strength("target-size")
        {
            let small = text::size(self.small_size);
            let target = text::size(self.target_size);
            let describe = if self.strength("small-size") == Strength::Flag {
                Error::usage
            } else {
                Error::refused
            };
            return Err(describe(format!(
                "small-size ({small}) is above target-size ({target})"
            ))
            .with_remedy("lower it"));
        }
        if self.small_size == 0 || self.small_size > self.target_size {
            self.halve_the_target_for_small_size();
        }
        Ok(())
    }

    fn halve_the_target_for_small_size(&mut self) {
        self.small_size = self.target_size / 2;
        let choice = Choice {
            value: text::size(self.small_size),
            source: "default".into(),
            strength: Strength::BuiltIn,
        };
        self.choices.insert("small-size", choice);
    }

    pub fn strength(&self, name: &str) -> Strength {
        self.choices
            .get(name)
            .map_or(Strength::BuiltIn, |choice| choice.strength)
    }

    pub fn is_peak(&self, now: Time) -> bool {
        let minute = now.hour() * 60 + now.minute();
        let within = |&(from, to): &(u32, u32)| {
            if from <= to {
                (from..to).contains(&minute)
            } else {
                !(to..from).contains(&minute)
            }
        };
        self.peak_hours.iter().any(within)
    }
}

fn strongest(
    setting: &Setting,
    layers: &Layers,
    own: &Overrides,
    properties: &Properties,
    format: &FormatProperties,
) -> Option<Choice> {
    let of = |overrides: &'_ Overrides| overrides.0.get(setting.name).cloned();
    let fallback = format.fallback_of(setting.name).unwrap_or_default();
    let is_adaptive = |property: &&str| {
        // Fabric may store the size that it has chosen there, so anything but a "no" turns it on.
        setting.name == "target-size"
            && properties
                .get(property)
                .is_some_and(|value| parse::switch(value) != Ok(false))
    };
    let adaptive = format.adaptive_target.iter().copied().find(is_adaptive);
    let candidates = [
        (Strength::Flag, "flag".into(), of(&layers.flags)),
        (Strength::Rule, "rule".into(), of(&layers.rule)),
        (Strength::DredgerProperty, setting.property(), of(own)),
        (
            Strength::FormatProperty,
            fallback.into(),
            properties.get(fallback).map(String::from),
        ),
        (
            Strength::FormatProperty,
            adaptive.unwrap_or_default().into(),
            adaptive.map(|_| "auto".into()),
        ),
        (
            Strength::StackDefault,
            setting.variable(),
            of(&layers.defaults),
        ),
        (
            Strength::BuiltIn,
            "default".into(),
            setting.default.map(String::from),
        ),
    ];
    candidates
        .into_iter()
        .find_map(|(strength, source, value)| {
            Some(Choice {
                value: value?,
                source,
                strength,
            })
        })
}
