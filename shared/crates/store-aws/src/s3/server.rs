//! Shows a [`Server`] every request and reply of the SDK's client.

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextRef,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use dredger_store::Server;

const AWS_DOMAINS: [&str; 3] = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"];

/// Anyone can run a server under AWS's domains, on an instance or behind a load balancer. Only the label before the
/// region says whose it is.
pub fn is_host_of_s3(host: &str) -> bool {
    let Some(name) = AWS_DOMAINS.iter().find_map(|it| host.strip_suffix(it)) else {
        return false;
    };
    let mut labels = name.rsplit('.').peekable();
    labels.next_if_eq(&"vpce");
    labels.next_if(|label| is_region(label));
    labels.next_if_eq(&"dualstack");
    match labels.next().and_then(|service| service.strip_prefix("s3")) {
        Some("" | "-fips" | "-accesspoint" | "-accelerate") => true,
        Some(rest) => rest.strip_prefix('-').is_some_and(is_region),
        None => false,
    }
}

/// Such as `eu-west-1` or `us-gov-east-1`.
fn is_region(label: &str) -> bool {
    let is_word = |word: &str| word.chars().all(|c| c.is_ascii_lowercase());
    label.rsplit_once('-').is_some_and(|(words, number)| {
        number.parse::<u8>().is_ok() && words.contains('-') && words.split('-').all(is_word)
    })
}

/// Notes where each request goes, and what kind of server answers.
#[derive(Debug)]
pub struct ServerWatch(pub Server);

impl Intercept for ServerWatch {
    fn name(&self) -> &'static str {
        "Server"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.note_request(context.request().uri());
        Ok(())
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        self.0
            .note_reply(response.status().as_u16(), response.headers().get("date"));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_own(url: &str) -> bool {
        let server = Server::new(is_host_of_s3);
        server.note_request(url);
        server.is_the_clouds_own()
    }

    #[test]
    fn only_the_hosts_of_s3_itself_are_trusted() {
        for url in [
            "https://lake.s3.eu-west-1.amazonaws.com/t?x-id=GetObject",
            "https://s3.cn-north-1.amazonaws.com.cn:443/lake/t",
            "https://lake.s3.amazonaws.com/t",
            "https://s3-us-gov-west-1.amazonaws.com/lake",
            "https://lake.s3-fips.dualstack.us-east-2.amazonaws.com/t",
            "https://bucket.vpce-1a2b-5e6f.s3.us-east-1.vpce.amazonaws.com/lake",
        ] {
            assert!(is_own(url), "{url}");
        }
        for url in [
            "http://127.0.0.1:9000/lake.s3.amazonaws.com",
            "https://s3.amazonaws.com.example/lake",
            "http://ec2-192-0-2-1.compute-1.amazonaws.com:9000/lake",
            "http://s3.ec2-192-0-2-1.eu-west-1.compute.amazonaws.com/lake",
            "https://s3-12345.us-east-1.elb.amazonaws.com/lake",
            "https://s3-gateway-1.elb.us-east-1.amazonaws.com/lake",
            "https://s3.execute-api.us-east-1.amazonaws.com/lake",
            "https://vpce-1a2b.vpce-svc-3c4d.us-east-1.vpce.amazonaws.com/lake",
        ] {
            assert!(!is_own(url), "{url}");
        }
    }
}
