//! What Dredger's functions share: start-up, deadlines and logs.

use std::time::{Duration, SystemTime};

pub use dredger_core::internal::Pipeline;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tracing_subscriber::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LONGEST_INVOCATION: Duration = Duration::from_secs(900);
/// Local emulators send a duration where Lambda sends a time, which then reads as 1970.
const EARLIEST_REAL_DEADLINE: Duration = Duration::from_secs(1_000_000_000);

/// Serves invocations with `handler` until Lambda ends the process. Each function names its own handler, so that it
/// links no other.
#[tokio::main]
pub async fn serve(
    handler: impl AsyncFn(&Pipeline, Value, Duration) -> dredger_core::Result<Value>,
) -> Result<(), lambda_runtime::Error> {
    keep_quiet_about_contained_panics();
    let ours =
        tracing_subscriber::filter::Targets::new().with_target("dredger", tracing::Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();

    // Bad settings fail each invocation with their message, which is easier to find than a failed start.
    let pipeline = &Pipeline::from_env().await;
    let handler = &handler;
    let handle = |event: LambdaEvent<Value>| async move {
        let time_limit = time_left(Duration::from_millis(event.context.deadline), since_epoch());
        let result = match pipeline {
            Ok(pipeline) => handler(pipeline, event.payload, time_limit).await,
            Err(error) => Err(error.clone()),
        };
        result.map_err(|error: dredger_core::Error| {
            tracing::error!(%error, "invocation failed");
            Diagnostic {
                error_type: format!("{:?}", error.kind()),
                error_message: error.to_string(),
            }
        })
    };
    lambda_runtime::run(service_fn(handle)).await
}

/// The core reports a panic in the Parquet decoder as a damaged file, so the default message would only mislead.
fn keep_quiet_about_contained_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !dredger_core::internal::is_containing_panics() {
            report(panic);
        }
    }));
}

#[expect(
    clippy::disallowed_methods,
    reason = "Lambda gives its deadline by the wall clock"
)]
fn since_epoch() -> Duration {
    SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

fn time_left(deadline: Duration, now: Duration) -> Duration {
    if deadline < EARLIEST_REAL_DEADLINE {
        deadline
    } else {
        deadline.saturating_sub(now)
    }
    .min(LONGEST_INVOCATION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_in_1970_is_a_duration() {
        let now = Duration::from_secs(1_800_000_000);
        assert_eq!(
            time_left(now + Duration::from_secs(3), now),
            Duration::from_secs(3)
        );
        assert_eq!(time_left(now - Duration::from_secs(3), now), Duration::ZERO);
        assert_eq!(
            time_left(Duration::from_millis(600_000), now),
            Duration::from_secs(600)
        );
    }
}
