//! Deletes keys in batches, no faster than S3 allows.

use std::time::Duration;

use aws_sdk_s3::types::{Delete, Error as KeyError, ObjectIdentifier};
use backon::BackoffBuilder;
use dredger_base::{Error, ErrorKind, Failure, Result};
use dredger_store::pauses;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::client::S3Store;
use crate::config::describe_aws_error;
use crate::retry::{Traffic, is_passing_code, send_patiently};

/// S3 promises 3,500 writes a second for a prefix, and counts each key of a batch. The table's writers need some too.
const TIME_PER_KEY: Duration = Duration::from_micros(350);

/// When this process may send its next batch.
static NEXT_BATCH: Mutex<Option<Instant>> = Mutex::const_new(None);

async fn wait_for_turn(keys: usize) {
    let mut next_batch = NEXT_BATCH.lock().await;
    if let Some(start) = *next_batch {
        sleep_until(start).await;
    }
    *next_batch = Some(Instant::now() + TIME_PER_KEY * keys as u32);
}

fn failure(error: &KeyError) -> Failure {
    let code = error.code().unwrap_or_default();
    let cause = format!("{code} ({})", error.message().unwrap_or_default());
    Failure::new(error.key().unwrap_or_default(), cause)
}

impl S3Store {
    pub(crate) async fn delete_keys(&self, keys: &[String]) -> Result<Vec<Failure>> {
        let is_unfit_for_xml = |key: &String| key.contains(char::is_control);
        let (singly, in_a_batch): (Vec<_>, Vec<_>) =
            keys.iter().cloned().partition(is_unfit_for_xml);
        let mut failures = self.delete_batch(in_a_batch).await?;
        for key in singly {
            let request = self.client.delete_object().bucket(&self.bucket).key(&key);
            if let Err(error) = send_patiently(Traffic::Write(0), || request.clone().send()).await {
                failures.push(Failure::new(key, describe_aws_error(&error)));
            }
        }
        Ok(failures)
    }

    /// S3 throttles the keys of a batch one by one, so those are sent again.
    async fn delete_batch(&self, mut keys: Vec<String>) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        let mut pauses = pauses().build();
        while !keys.is_empty() {
            let errors = self.send_batch(&keys).await?;
            let pause = pauses.next();
            keys.clear();
            for error in errors
                .iter()
                .filter(|error| error.code() != Some("NoSuchKey"))
            {
                match error.key() {
                    Some(key) if pause.is_some() && is_passing_code(error.code()) => {
                        keys.push(key.into())
                    }
                    _ => failures.push(failure(error)),
                }
            }
            if !keys.is_empty() {
                sleep(pause.unwrap_or_default()).await;
            }
        }
        Ok(failures)
    }

    async fn send_batch(&self, keys: &[String]) -> Result<Vec<KeyError>> {
        let objects = keys
            .iter()
            .map(|key| ObjectIdentifier::builder().key(key).build());
        let objects = objects
            .collect::<Result<_, _>>()
            .map_err(Error::wrap(ErrorKind::Transient))?;
        let batch = Delete::builder()
            .set_objects(Some(objects))
            .quiet(true)
            .build()
            .map_err(Error::wrap(ErrorKind::Transient))?;
        let request = self
            .client
            .delete_objects()
            .bucket(&self.bucket)
            .delete(batch);
        wait_for_turn(keys.len()).await;
        let response = send_patiently(Traffic::Write(0), || request.clone().send()).await;
        let response = response.map_err(|error| self.failed("delete", &keys[0], error))?;
        Ok(response.errors.unwrap_or_default())
    }
}
