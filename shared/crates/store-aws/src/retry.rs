//! Sends a request to AWS again after throttling, an outage or a stall, and caps the requests in flight.
//!
//! The SDK's own retries share a small quota, which one burst of 503s uses up, and they wait out a stalled request.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use backon::Retryable;
use dredger_store::pauses;
use tokio::sync::Semaphore;

/// Each stall doubles the wait for the next answer, so that a server that is merely slow gets its chance.
const MAX_STALLS: u32 = 4;

/// Reads and writes take turns separately, so that a paused reader cannot hold up the write that it waits for.
static READ_TURNS: Semaphore = Semaphore::const_new(64);
static WRITE_TURNS: Semaphore = Semaphore::const_new(32);

/// What a request does, which decides how long its answer is first waited for.
#[derive(Clone, Copy)]
pub enum Traffic {
    Read,
    /// With the size of its body in bytes.
    Write(usize),
}

impl Traffic {
    fn turns(self) -> &'static Semaphore {
        match self {
            Self::Read => &READ_TURNS,
            Self::Write(_) => &WRITE_TURNS,
        }
    }

    fn first_patience(self) -> Duration {
        match self {
            Self::Read => Duration::from_secs(5),
            // A second more for each MiB.
            Self::Write(bytes) => Duration::from_secs(10 + (bytes as u64 >> 20)),
        }
    }
}

/// Whether AWS means by this error code that the request should be sent again.
pub fn is_passing_code(code: Option<&str>) -> bool {
    let passing = [
        "SlowDown",
        "InternalError",
        "ServiceUnavailable",
        "RequestTimeout",
        "RequestThrottled",
    ];
    code.is_some_and(|code| passing.contains(&code) || code.starts_with("Throttling"))
}

fn is_passing<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    match error {
        SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
        // Missing credentials are a dispatch failure too, but none of these.
        SdkError::DispatchFailure(failure) => {
            failure.is_io() || failure.is_timeout() || failure.as_other().is_some()
        }
        SdkError::ServiceError(answer) => {
            let status = answer.raw().status().as_u16();
            matches!(status, 408 | 429 | 500 | 502..=504) || is_passing_code(error.code())
        }
        _ => false,
    }
}

/// Waits for `step` no longer than `patience`.
pub async fn within<T, E>(
    patience: Duration,
    step: impl Future<Output = T>,
) -> Result<T, SdkError<E>> {
    let stalled = |_| SdkError::timeout_error(format!("no answer within {} s", patience.as_secs()));
    tokio::time::timeout(patience, step).await.map_err(stalled)
}

/// Repeats `attempt` while its failures may pass. It is told how long to wait for the server at each step.
pub async fn attempt_patiently<T, E, F>(
    traffic: Traffic,
    attempt: impl Fn(Duration) -> F,
) -> Result<T, SdkError<E>>
where
    E: ProvideErrorMetadata,
    F: Future<Output = Result<T, SdkError<E>>>,
{
    let stalls = AtomicU32::new(0);
    let take_turn = || async {
        let _turn = traffic.turns().acquire().await;
        let patience = traffic.first_patience() * (1 << stalls.load(Ordering::Relaxed));
        let result = Box::pin(attempt(patience)).await;
        if matches!(result, Err(SdkError::TimeoutError(_))) {
            stalls.fetch_add(1, Ordering::Relaxed);
        }
        result
    };
    let is_worth_repeating =
        |error: &SdkError<E>| is_passing(error) && stalls.load(Ordering::Relaxed) < MAX_STALLS;
    take_turn.retry(pauses()).when(is_worth_repeating).await
}

/// Sends the request that `send` makes, again if it stalls or its failure may pass.
pub async fn send_patiently<T, E, F>(
    traffic: Traffic,
    send: impl Fn() -> F,
) -> Result<T, SdkError<E>>
where
    E: ProvideErrorMetadata,
    F: Future<Output = Result<T, SdkError<E>>>,
{
    let send = &send;
    attempt_patiently(traffic, |patience| async move {
        within(patience, send()).await?
    })
    .await
}
