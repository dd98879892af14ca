//! Unwrapping what Lambda delivers: SQS batches, SNS messages, S3 notifications and EventBridge events.

use aws_lambda_events::s3::S3Entity;
use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use dredger_base::Result;
use dredger_pipeline::{Notice, decode_message, malformed, parse_body};
use dredger_store::StoreId;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// SQS around SNS around S3 is the deepest that AWS nests them.
const MAX_ENVELOPES: usize = 3;

/// The messages of an SQS batch, if that is what `event` is.
pub fn sqs_messages(event: &Value) -> Result<Option<Vec<SqsMessage>>> {
    let is_sqs = event["Records"][0]["eventSource"] == "aws:sqs";
    is_sqs
        .then(|| decode_message::<SqsEvent>(event.clone()).map(|batch| batch.records))
        .transpose()
}

pub fn batch_response<'a>(failed: impl IntoIterator<Item = &'a SqsMessage>) -> Result<Value> {
    let mut response = SqsBatchResponse::default();
    failed
        .into_iter()
        .for_each(|message| response.add_failure(message.message_id.clone().unwrap_or_default()));
    Ok(serde_json::to_value(response)?)
}

fn form_decode(key: &str) -> String {
    percent_decode_str(&key.replace('+', " "))
        .decode_utf8_lossy()
        .into_owned()
}

pub fn notices(event: &Value) -> Result<Vec<Notice>> {
    unwrap(event, MAX_ENVELOPES)
}

fn unwrap(event: &Value, envelopes: usize) -> Result<Vec<Notice>> {
    let inner = |text: &str| match envelopes.checked_sub(1) {
        Some(left) => unwrap(&parse_body(text)?, left),
        None => Err(malformed("it nests too deeply")),
    };
    if let Some(records) = event["Records"].as_array() {
        let record = |record: &Value| match record["Sns"]["Message"].as_str() {
            Some(message) => inner(message),
            None => from_s3_record(record),
        };
        let notices: Vec<_> = records.iter().map(record).collect::<Result<_>>()?;
        return Ok(notices.into_iter().flatten().collect());
    } else if let Some(message) = event["Message"]
        .as_str()
        .filter(|_| event["Type"] == "Notification")
    {
        return inner(message);
    } else if let Some(wake) = Notice::from_wake(event)? {
        return Ok(vec![wake]);
    } else if event["Event"] == "s3:TestEvent" {
        return Ok(Vec::new());
    }
    let bucket = event["detail"]["bucket"]["name"].as_str();
    let key = event["detail"]["object"]["key"].as_str();
    let (bucket, key) = bucket
        .zip(key)
        .ok_or_else(|| malformed("expected an S3 notification or an EventBridge event from S3"))?;
    // AWS does not say whether EventBridge encodes keys. A spelling that names no table costs a few requests.
    let mut spellings = vec![key.to_owned(), form_decode(key)];
    spellings.dedup();
    Ok(spellings
        .into_iter()
        .map(|key| object_notice(bucket.into(), key, &event["detail"]["reason"]))
        .collect())
}

fn from_s3_record(record: &Value) -> Result<Vec<Notice>> {
    let entity: S3Entity = decode_message(record["s3"].clone())?;
    let named = entity.bucket.name.zip(entity.object.key);
    let (bucket, key) = named.ok_or_else(|| malformed("a record has no bucket or no key"))?;
    let how = &record["eventName"];
    Ok(vec![object_notice(bucket, form_decode(&key), how)])
}

/// `how` names the request that made the object.
fn object_notice(bucket: String, key: String, how: &Value) -> Notice {
    let how = how.as_str().unwrap_or_default();
    Notice::Object {
        is_copy: ["CopyObject", "ObjectCreated:Copy"].contains(&how),
        store: StoreId::S3 { bucket },
        key,
    }
}
