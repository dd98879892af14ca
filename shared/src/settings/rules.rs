//! The rules file: which tables get automatic work, and with what settings.

use std::collections::BTreeMap;

use serde::Deserialize;

use xxhash_rust::xxh3::xxh3_64;

use super::Overrides;
use super::pattern::{Pattern, Place};
use crate::error::{Error, Result};

use crate::text;

const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    version: Option<u32>,
    #[serde(default)]
    paused: bool,
    #[serde(default)]
    rule: Vec<RuleEntry>,
}

#[derive(Deserialize)]
struct RuleEntry {
    path: String,
    exclude: Option<bool>,
    #[serde(flatten)]
    settings: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug)]
struct Rule {
    pattern: Pattern,
    exclude: Option<bool>,
    settings: Overrides,
}

/// The rules file, parsed.
#[derive(Debug, Default)]
pub struct Rules {
    pub paused: bool,
    rules: Vec<Rule>,
}

impl Rules {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = text::decode(bytes)
            .ok_or_else(|| Error::usage("it is not text").with_remedy("save it as UTF-8"))?;
        let file: RulesFile = toml::from_str(&text).map_err(|error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            Error::usage(format!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                error.message().trim()
            ))
        })?;
        if let Some(version) = file.version.filter(|version| *version != FORMAT_VERSION) {
            return Err(Error::usage(format!("version {version} is unknown"))
                .with_remedy(format!("expected {FORMAT_VERSION}")));
        }
        let rules = file.rule.into_iter().map(|entry| {
            let subject = format!("the rule for \"{}\"", entry.path);
            Rule::new(entry).map_err(|error| error.about(subject))
        });
        Ok(Self {
            paused: file.paused,
            rules: rules.collect::<Result<_>>()?,
        })
    }

    /// Whether the table at `place` may get automatic work. The last rule that says so decides.
    pub fn includes(&self, place: &Place) -> bool {
        let verdict = |rule: &Rule| {
            let excludes = rule.exclude?;
            let applies = if excludes {
                rule.pattern.excludes(place)
            } else {
                rule.pattern.matches(place)
            };
            applies.then_some(!excludes)
        };
        !self.paused && self.rules.iter().rev().find_map(verdict).unwrap_or(true)
    }

    /// Whether the folder at `place` and all under it are excluded, so that it need not be searched.
    pub fn excludes_all_under(&self, place: &Place) -> bool {
        let verdict = |rule: &Rule| {
            let excludes = rule.exclude?;
            let applies = if excludes {
                rule.pattern.covers(place)
            } else {
                rule.pattern.may_match_within(place)
            };
            applies.then_some(excludes)
        };
        self.rules.iter().rev().find_map(verdict).unwrap_or(false)
    }

    /// A number that changes when the exclusions do.
    pub fn exclusions_hash(&self) -> u64 {
        let exclusions = self
            .rules
            .iter()
            .filter_map(|rule| Some((rule.pattern.text(), rule.exclude?)));
        xxh3_64(
            serde_json::json!(exclusions.collect::<Vec<_>>())
                .to_string()
                .as_bytes(),
        )
    }

    pub fn settings_for(&self, place: &Place) -> Overrides {
        let mut merged = Overrides::default();
        for Rule { settings, .. } in self.rules.iter().filter(|rule| rule.pattern.matches(place)) {
            if settings.0.contains_key("sort") || settings.0.contains_key("zorder") {
                merged.0.retain(|name, value| {
                    !matches!(name.as_str(), "sort" | "zorder") || value == "none"
                });
            }
            merged.0.extend(settings.0.clone());
        }
        merged
    }
}

impl Rule {
    fn new(entry: RuleEntry) -> Result<Self> {
        Ok(Self {
            pattern: Pattern::new(&entry.path)?,
            exclude: entry.exclude,
            settings: entry.settings.try_into()?,
        })
    }
}
