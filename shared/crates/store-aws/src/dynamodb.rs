//! The lock table in DynamoDB, with the items that Spark and delta-rs both use.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::put_item::builders::PutItemFluentBuilder;
use aws_sdk_dynamodb::types::AttributeValue;
use dredger_base::{Error, Result, SourceError};
use dredger_store::{Claim, LockPlace, LockTable, Put};

use crate::config::describe_aws_error;

const TABLE_PATH: &str = "tablePath";
const FILE_NAME: &str = "fileName";
const TEMP_PATH: &str = "tempPath";
const COMPLETE: &str = "complete";
const EXPIRE_TIME: &str = "expireTime";

/// delta-rs takes the lock table's region from this.
const REGION_VARIABLE: &str = "AWS_REGION_DYNAMODB";
const TIME_PER_ATTEMPT: Duration = Duration::from_secs(3);

type Item = HashMap<String, AttributeValue>;

/// One DynamoDB table.
pub struct DynamoDbLock {
    client: Client,
    name: String,
}

fn text(value: &str) -> AttributeValue {
    AttributeValue::S(value.into())
}

impl DynamoDbLock {
    pub fn new(config: &SdkConfig, place: &LockPlace) -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(TIME_PER_ATTEMPT);
        let mut builder = Builder::from(config).timeout_config(timeouts.build());
        let from_variable = std::env::var(REGION_VARIABLE)
            .ok()
            .filter(|it| !it.is_empty());
        if let Some(region) = place.region.clone().or(from_variable) {
            builder = builder.region(Region::new(region));
        }
        if place.is_a_guess {
            builder = builder.retry_config(RetryConfig::disabled());
        }
        Self {
            client: Client::from_conf(builder.build()),
            name: place.name.clone(),
        }
    }

    fn failed(&self, verb: &str, error: impl ProvideErrorMetadata + SourceError) -> Error {
        let (name, problem) = (&self.name, describe_aws_error(&error));
        let cause = format!("cannot {verb} the DynamoDB lock table {name}: {problem}");
        let failure = match error.code() {
            Some("ResourceNotFoundException" | "ValidationException") => Error::refused(cause)
                .with_remedy("set lock-table and lock-region to those of the table's writers"),
            Some(code) if code.starts_with("AccessDenied") => Error::transient(cause).with_remedy(
                "allow Query, GetItem and PutItem on it; for a stack, set LockEnabled, DefaultLockTable and DefaultLockRegion",
            ),
            _ => Error::transient(cause)
                .with_remedy("check the credentials, the endpoint and the network"),
        };
        failure.with_source(error)
    }

    fn claim_of(&self, item: &Item) -> Result<Claim> {
        let field = |name: &str| {
            let value = item.get(name).and_then(|value| value.as_s().ok());
            value.cloned().ok_or_else(|| {
                Error::refused(format!("an item of {} has no text {name}", self.name))
                    .with_remedy("set lock-table to that of the table's writers")
            })
        };
        let expires = item.get(EXPIRE_TIME).and_then(|value| value.as_n().ok());
        Ok(Claim {
            table_url: field(TABLE_PATH)?,
            file_name: field(FILE_NAME)?,
            temp_path: field(TEMP_PATH)?,
            is_complete: field(COMPLETE)? == "true",
            expires: expires.and_then(|seconds| seconds.parse().ok()),
        })
    }

    fn put(&self, claim: &Claim) -> PutItemFluentBuilder {
        let request = self
            .client
            .put_item()
            .table_name(&self.name)
            .item(TABLE_PATH, text(&claim.table_url))
            .item(FILE_NAME, text(&claim.file_name))
            .item(TEMP_PATH, text(&claim.temp_path))
            .item(COMPLETE, text(&claim.is_complete.to_string()));
        match claim.expires {
            Some(seconds) => request.item(EXPIRE_TIME, AttributeValue::N(seconds.to_string())),
            None => request,
        }
    }
}

#[async_trait]
impl LockTable for DynamoDbLock {
    async fn newest(&self, table_url: &str) -> Result<Option<Claim>> {
        let request = self
            .client
            .query()
            .table_name(&self.name)
            .key_condition_expression(format!("{TABLE_PATH} = :table"))
            .expression_attribute_values(":table", text(table_url))
            .consistent_read(true)
            .scan_index_forward(false)
            .limit(1);
        let answer = request.send().await;
        let answer = answer.map_err(|error| self.failed("read", error))?;
        let newest = answer.items().first();
        newest.map(|item| self.claim_of(item)).transpose()
    }

    async fn get(&self, table_url: &str, file_name: &str) -> Result<Option<Claim>> {
        let request = self
            .client
            .get_item()
            .table_name(&self.name)
            .key(TABLE_PATH, text(table_url))
            .key(FILE_NAME, text(file_name))
            .consistent_read(true);
        let answer = request.send().await;
        let answer = answer.map_err(|error| self.failed("read", error))?;
        answer.item().map(|item| self.claim_of(item)).transpose()
    }

    async fn create(&self, claim: &Claim) -> Result<Put> {
        let condition = format!("attribute_not_exists({FILE_NAME})");
        match self.put(claim).condition_expression(condition).send().await {
            Ok(_) => Ok(Put::Written),
            Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(Put::Lost),
            Err(error) => Err(self.failed("write to", error)),
        }
    }

    async fn overwrite(&self, claim: &Claim) -> Result<()> {
        let answer = self.put(claim).send().await;
        answer.map_err(|error| self.failed("write to", error))?;
        Ok(())
    }
}
