//! Requests to a REST catalog, with their credentials. No error repeats a secret.

use std::collections::BTreeMap;

use dredger_base::{Error, Result};
use dredger_store_aws::{Http, Reply, Request, Signer, read_secret, with_retries};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const UNAUTHORIZED: [u16; 2] = [401, 419];

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `DREDGER_CATALOG_` and `name`. An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(format!("DREDGER_CATALOG_{name}")).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where an OAuth2 client's `id:secret` is.
enum OauthClient {
    Given(String),
    /// In this secret, which is read for each token so that its rotation is seen.
    Stored(String),
}

fn split_credential(text: &str) -> (&str, &str) {
    text.split_once(':').unwrap_or(("", text))
}

/// A connection to one catalog.
pub struct RestClient {
    /// Without `/v1`.
    url: String,
    http: OnceCell<Http>,
    /// The catalog's own settings.
    config: OnceCell<BTreeMap<String, String>>,
    client: Option<OauthClient>,
    token: Mutex<Option<String>>,
    /// To be masked in what the catalog says.
    last_secret: Mutex<String>,
}

impl RestClient {
    pub fn new(address: &str) -> Result<Self> {
        if address.contains(['@', '?', '#']) {
            return Err(
                Error::usage("the catalog's URL holds a password or a query").with_remedy(
                    "take it out, and set DREDGER_CATALOG_TOKEN, _CREDENTIAL or _WAREHOUSE",
                ),
            );
        }
        let url = address.trim_end_matches('/');
        let given = variable("CREDENTIAL").map(OauthClient::Given);
        let token = variable("TOKEN")
            .map(|token| token.strip_prefix("Bearer ").unwrap_or(&token).to_owned());
        Ok(Self {
            url: url.strip_suffix("/v1").unwrap_or(url).into(),
            http: OnceCell::new(),
            config: OnceCell::new(),
            client: given.or(variable("SECRET").map(OauthClient::Stored)),
            token: Mutex::new(token),
            last_secret: Mutex::default(),
        })
    }

    async fn http(&self) -> Result<&Http> {
        let connect = || async {
            match variable("SIGV4") {
                Some(service) => Http::new(Some(Signer::from_env(&service).await)),
                None => Http::new(None),
            }
        };
        self.http.get_or_try_init(connect).await
    }

    pub async fn setting(&self, name: &str) -> Result<Option<&str>> {
        let load = || async {
            let query = variable("WAREHOUSE")
                .map(|it| format!("?warehouse={}", escape(&it)))
                .unwrap_or_default();
            let reply = self.read(&format!("{}/v1/config{query}", self.url)).await?;
            let wrong = || {
                Error::usage(format!("{} is no REST catalog", self.url))
                    .with_remedy("check --catalog")
            };
            let reply = reply.ok_or_else(wrong)?;
            let settings = ["defaults", "overrides"]
                .iter()
                .filter_map(|part| reply[part].as_object())
                .flatten();
            let texts = settings
                .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
            Ok::<_, Error>(texts.collect())
        };
        let config = self.config.get_or_try_init(load).await?;
        Ok(config.get(name).map(String::as_str))
    }

    async fn url_of(&self, path: &str) -> Result<String> {
        let prefix = self.setting("prefix").await?.map(|it| it.trim_matches('/'));
        let prefix = prefix.filter(|it| !it.is_empty());
        let prefix = prefix
            .map(|prefix| format!("{prefix}/"))
            .unwrap_or_default();
        Ok(format!("{}/v1/{prefix}{path}", self.url))
    }

    /// `None` if there is no such thing.
    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.read(&self.url_of(path).await?).await
    }

    async fn read(&self, url: &str) -> Result<Option<Value>> {
        with_retries(|| async {
            let reply = self.send(Request::get(url)).await?;
            match reply.status {
                200 if reply.json.is_object() => Ok(Some(reply.json)),
                200 => Err(
                    Error::transient(format!("{} did not answer in JSON", self.url))
                        .with_remedy("check --catalog"),
                ),
                404 => Ok(None),
                _ => Err(self.failure(&reply).await),
            }
        })
        .await
    }

    /// It is never repeated, since the first request may have taken effect.
    pub async fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        let url = self.url_of(path).await?;
        let request = Request::post(&url, "application/json", body.to_string());
        self.send(request).await
    }

    async fn send(&self, request: Request) -> Result<Reply> {
        let request = request.with_header("x-iceberg-access-delegation", "vended-credentials");
        let token = self.token(None).await?;
        let reply = self.send_with(request.clone(), token.as_deref()).await?;
        if !UNAUTHORIZED.contains(&reply.status) || self.client.is_none() {
            return Ok(reply);
        }
        let renewed = self.token(token.as_deref()).await?;
        self.send_with(request, renewed.as_deref()).await
    }

    async fn send_with(&self, mut request: Request, token: Option<&str>) -> Result<Reply> {
        if let Some(token) = token {
            request = request.with_header("authorization", &format!("Bearer {token}"));
        }
        self.http().await?.send(request).await
    }

    /// A client asks for a new one if it has none, or only the `refused` one.
    async fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let mut token = self.token.lock().await;
        let Some(client) = self
            .client
            .as_ref()
            .filter(|_| token.as_deref() == refused || token.is_none())
        else {
            return Ok(token.clone());
        };
        let credential = match client {
            OauthClient::Given(credential) => credential.clone(),
            OauthClient::Stored(reference) => read_secret(reference).await?,
        };
        let (id, secret) = split_credential(&credential);
        self.last_secret.lock().await.replace_range(.., secret);
        let url = variable("OAUTH_URL").unwrap_or_else(|| format!("{}/v1/oauth/tokens", self.url));
        let scope = variable("SCOPE").unwrap_or_else(|| "catalog".into());
        let form = format!(
            "grant_type=client_credentials&client_id={}&client_secret={}&scope={}",
            escape(id),
            escape(secret),
            escape(&scope)
        );
        let request = Request::post(&url, "application/x-www-form-urlencoded", form);
        let reply = self.http().await?.send(request).await?;
        let Some(granted) = reply.json["access_token"].as_str() else {
            let error =
                reply.to_error(format!("the catalog gave no token (HTTP {})", reply.status));
            return Err(
                error.with_remedy("check DREDGER_CATALOG_CREDENTIAL, _SCOPE and _OAUTH_URL")
            );
        };
        *token = Some(granted.into());
        Ok(token.clone())
    }

    /// The error for a reply that was not wanted.
    pub async fn failure(&self, reply: &Reply) -> Error {
        let mut message = reply.json["error"]["message"]
            .as_str()
            .unwrap_or("no message")
            .to_owned();
        let token = self.token.lock().await.clone();
        let last_secret = self.last_secret.lock().await.clone();
        for secret in token
            .iter()
            .chain([&last_secret])
            .filter(|secret| !secret.is_empty())
        {
            message = message.replace(secret, "[secret]");
        }
        let error = reply.to_error(format!(
            "the catalog at {} answered HTTP {}: {message}",
            self.url, reply.status
        ));
        match reply.status {
            401 | 403 | 419 => error.with_remedy(
                "check DREDGER_CATALOG_TOKEN, _CREDENTIAL or _SIGV4, and their rights",
            ),
            _ => error.with_remedy("see the catalog's own log"),
        }
    }
}
