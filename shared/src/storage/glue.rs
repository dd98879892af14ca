//! Calls to AWS Glue. Its SDK is very large, and Dredger needs five JSON requests.

use serde_json::Value;

use super::http::{Http, Request, Signer, with_retries};
use crate::error::{Error, Result};

/// The client for the account and region that the environment gives.
pub struct GlueClient {
    http: Http,
    endpoint: String,
}

/// A call that failed.
pub struct GlueError {
    /// Glue's name for the failure. Empty if it did not answer.
    pub code: String,
    pub error: Error,
}

impl GlueClient {
    pub async fn from_env() -> Result<Self> {
        let signer = Signer::from_env("glue").await;
        let region = signer.region();
        let domain = if region.starts_with("cn-") {
            "amazonaws.com.cn"
        } else {
            "amazonaws.com"
        };
        let own = std::env::var("AWS_ENDPOINT_URL_GLUE")
            .ok()
            .filter(|url| !url.trim().is_empty());
        let endpoint = own.or(signer.config.endpoint_url().map(String::from));
        let endpoint = endpoint.unwrap_or_else(|| format!("https://glue.{region}.{domain}"));
        Ok(Self {
            endpoint: format!("{}/", endpoint.trim_end_matches('/')),
            http: Http::new(Some(signer))?,
        })
    }

    /// For an action that changes nothing, and so can be repeated.
    pub async fn read(&self, action: &str, input: &Value) -> Result<Value> {
        with_retries(|| async {
            self.send(action, input)
                .await
                .map_err(|failure| failure.error)
        })
        .await
    }

    pub async fn send(&self, action: &str, input: &Value) -> Result<Value, GlueError> {
        let request = Request::post(
            &self.endpoint,
            "application/x-amz-json-1.1",
            input.to_string(),
        )
        .with_header("x-amz-target", &format!("AWSGlue.{action}"));
        let reply = self.http.send(request).await.map_err(|error| GlueError {
            code: String::new(),
            error,
        })?;
        if reply.status == 200 && reply.json.is_object() {
            return Ok(reply.json);
        }
        let code = reply.json["__type"]
            .as_str()
            .and_then(|name| name.rsplit('#').next())
            .unwrap_or_default();
        let message = reply.json["Message"]
            .as_str()
            .or(reply.json["message"].as_str())
            .unwrap_or("no message");
        let cause = format!(
            "Glue answered {action} with HTTP {} {code} ({message})",
            reply.status
        );
        let error = match code {
            "EntityNotFoundException" => {
                Error::not_a_table(cause).with_remedy("check the name and the region")
            }
            "ThrottlingException" | "OperationTimeoutException" | "InternalServiceException" => {
                Error::transient(cause)
            }
            "AccessDeniedException" => {
                Error::refused(cause).with_remedy(format!("allow glue:{action}"))
            }
            _ => reply.to_error(cause),
        };
        Err(GlueError {
            code: code.into(),
            error,
        })
    }
}
