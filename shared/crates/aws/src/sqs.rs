//! The pipeline's queues on SQS.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use dredger_base::{Error, Result};
use dredger_pipeline::{Function, Lane, MAX_DELAY, Message, Queues};
use dredger_store_aws::{Traffic, describe_aws_error, send_patiently};

/// The stack's queues.
pub struct SqsQueues {
    client: aws_sdk_sqs::Client,
    urls: BTreeMap<Function, String>,
}

impl SqsQueues {
    pub fn new(config: &SdkConfig, urls: BTreeMap<Function, String>) -> Self {
        // `send_patiently` does the retrying.
        let config =
            aws_sdk_sqs::config::Builder::from(config).retry_config(RetryConfig::disabled());
        Self {
            client: aws_sdk_sqs::Client::from_conf(config.build()),
            urls,
        }
    }
}

#[async_trait]
impl Queues for SqsQueues {
    async fn send(&self, message: Message) -> Result<()> {
        let url = self
            .urls
            .get(&message.to)
            .ok_or_else(|| Error::usage(format!("no queue is set for {:?}", message.to)))?;
        let request = self
            .client
            .send_message()
            .queue_url(url)
            .message_body(message.body);
        let request = match message.lane {
            Some(Lane { group, repeat_id }) => request
                .message_group_id(group)
                .message_deduplication_id(repeat_id),
            None => request.delay_seconds(message.delay.min(MAX_DELAY).as_secs_f64().ceil() as i32),
        };
        let failed = |error| {
            let cause = format!("cannot send to {url}: {}", describe_aws_error(&error));
            Error::transient(cause).with_source(error)
        };
        send_patiently(Traffic::Write(0), || request.clone().send())
            .await
            .map(drop)
            .map_err(failed)
    }

    async fn release(&self, queue: Function, receipt: &str, after: Duration) {
        let request = self
            .client
            .change_message_visibility()
            .set_queue_url(self.urls.get(&queue).cloned());
        let request = request
            .receipt_handle(receipt)
            .visibility_timeout(after.as_secs() as i32);
        let sending = send_patiently(Traffic::Write(0), || request.clone().send());
        // The invocation is ending. If this fails, the message merely takes longer to come back.
        let _ = tokio::time::timeout(Duration::from_secs(2), sending).await;
    }
}
