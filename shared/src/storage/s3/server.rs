//! What the requests so far have shown of the server: whether it is AWS, and what its clock says.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use chrono::DateTime;
use tokio::time::Instant;

use crate::error::Result;
use crate::host::Time;

const AWS_DOMAINS: [&str; 3] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];

/// Watches every request of a client. Clones share what they have seen.
#[derive(Clone, Debug, Default)]
pub struct Server(Arc<Mutex<Seen>>);

#[derive(Debug, Default)]
struct Seen {
    /// It is AWS, or has been shown to obey `If-None-Match`.
    is_trusted: bool,
    /// The `Date` of the latest reply, and when that reply came.
    date: Option<(Time, Instant)>,
}

fn is_aws(url: &str) -> bool {
    let authority = url.split('/').nth(2).unwrap_or_default();
    let host = authority.split(':').next().unwrap_or_default();
    AWS_DOMAINS.iter().any(|domain| host.ends_with(domain))
}

impl Server {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn time(&self) -> Option<Time> {
        let (date, received) = self.seen().date?;
        Some(date + received.elapsed())
    }

    /// Runs `proof` unless the server is trusted already.
    pub async fn trust_once(&self, proof: impl Future<Output = Result<()>>) -> Result<()> {
        let is_trusted = self.seen().is_trusted;
        if !is_trusted {
            proof.await?;
            self.seen().is_trusted = true;
        }
        Ok(())
    }
}

impl Intercept for Server {
    fn name(&self) -> &'static str {
        "Server"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        // Variables and profiles can each move the endpoint, so only a real request shows where it is.
        self.seen().is_trusted |= is_aws(context.request().uri());
        Ok(())
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let header = context.response().headers().get("date");
        if let Some(date) = header.and_then(|header| DateTime::parse_from_rfc2822(header).ok()) {
            self.seen().date = Some((date.to_utc(), Instant::now()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::is_aws;

    #[test]
    fn only_the_host_makes_a_server_aws() {
        assert!(is_aws(
            "https://lake.s3.eu-west-1.amazonaws.com/t?x-id=GetObject"
        ));
        assert!(is_aws("https://s3.cn-north-1.amazonaws.com.cn:443/lake/t"));
        assert!(!is_aws("http://127.0.0.1:9000/lake.amazonaws.com"));
        assert!(!is_aws("https://s3.amazonaws.com.example/lake"));
    }
}
