//! Values for some of the settings, from outside the table.

use std::collections::BTreeMap;

use dredger_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{SETTINGS, Setting, Settings};
use super::properties::{Properties, invalid, not_valid};

/// Values for some of the settings, by the names of their flags, each checked when it is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "BTreeMap<String, serde_json::Value>")]
pub struct Overrides(pub(crate) BTreeMap<String, String>);

impl Overrides {
    /// Sets one setting as the command line would, such as `set("target-size", "128MiB")`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting::named(name, |setting| setting.name.into());
        setting
            .and_then(|setting| self.insert(setting, value))
            .map_err(|error| error.about(name))
    }

    /// Adds `stronger`, which wins where both have a setting.
    #[doc(hidden)]
    pub fn overlay(&mut self, stronger: &Self) {
        let is_order = |name: &String| ["sort", "zorder"].contains(&name.as_str());
        if stronger
            .0
            .iter()
            .any(|(name, value)| is_order(name) && !value.eq_ignore_ascii_case("none"))
        {
            self.0.retain(|name, _| !is_order(name));
        }
        self.0.extend(stronger.0.clone());
    }

    /// The `DREDGER_*` variables of this process. An empty one counts as unset.
    pub fn from_env() -> Result<Self> {
        let mut overrides = Self::default();
        for setting in SETTINGS {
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
            .map_err(|expected| not_valid(value, expected))?;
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

    pub(crate) fn from_properties(properties: &Properties) -> Result<Self> {
        let mut overrides = Self::default();
        for (key, value) in properties.iter() {
            if let Some(name) = key.to_lowercase().strip_prefix("dredger.") {
                Setting::named(name, Setting::property)
                    .and_then(|setting| overrides.insert(setting, value))
                    .map_err(|error| invalid(key, error))?;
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
