//! The variables that delta-rs reads too. They are checked here, because the library panics on some bad values.

use std::str::FromStr;

use dredger_base::{Error, Result};
use object_store::ClientConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

/// One that the library knows.
struct Variable<Key> {
    name: String,
    key: Key,
    value: String,
}

/// As the library reads a switch.
pub fn is_yes(text: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&text.to_lowercase().as_str())
}

fn bad_value(name: &str, expected: &str) -> Error {
    // The value may be a secret.
    Error::usage(format!("{name} is not valid")).with_remedy(format!("expected {expected}"))
}

/// Those whose names have the `start`, and one `other`. An empty one counts as unset.
fn variables<Key: FromStr>(start: &str, other: &str) -> Result<Vec<Variable<Key>>> {
    let mut found = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        let value = value.to_string_lossy().trim().to_owned();
        let is_wanted = (name.starts_with(start) || name == other) && !value.is_empty();
        let Some(key) = name.to_lowercase().parse().ok().filter(|_| is_wanted) else {
            continue;
        };
        if name.ends_with("_TIMEOUT") && humantime::parse_duration(&value).is_err() {
            return Err(bad_value(&name, "a duration with its unit, such as 300s"));
        }
        found.push(Variable { name, key, value });
    }
    Ok(found)
}

pub fn azure_variables() -> Result<Vec<(AzureConfigKey, String)>> {
    let found: Vec<Variable<AzureConfigKey>> = variables("AZURE_", "IDENTITY_ENDPOINT")?;
    let allow_http = AzureConfigKey::Client(ClientConfigKey::AllowHttp);
    let allows_http = found
        .iter()
        .any(|it| [allow_http, AzureConfigKey::UseEmulator].contains(&it.key) && is_yes(&it.value));
    for Variable { name, key, value } in &found {
        if value.contains(char::is_control) {
            return Err(bad_value(name, "one line of text"));
        }
        let is_usable_url =
            value.starts_with("https://") || (allows_http && value.starts_with("http://"));
        if *key == AzureConfigKey::Endpoint && !is_usable_url {
            return Err(bad_value(
                name,
                "an https:// URL, or an http:// URL with AZURE_ALLOW_HTTP=true",
            ));
        }
    }
    if std::env::var("AZURITE_BLOB_STORAGE_URL")
        .is_ok_and(|url| !url.is_empty() && !url.starts_with("http"))
    {
        return Err(bad_value("AZURITE_BLOB_STORAGE_URL", "an http:// URL"));
    }
    Ok(found.into_iter().map(|it| (it.key, it.value)).collect())
}

pub fn google_variables() -> Result<Vec<(GoogleConfigKey, String)>> {
    let found = variables("GOOGLE_", "SERVICE_ACCOUNT")?;
    Ok(found.into_iter().map(|it| (it.key, it.value)).collect())
}
