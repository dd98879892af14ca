//! How long a client waits between the attempts at one request.

use std::time::Duration;

use backon::ExponentialBuilder;

/// Pauses that outlast ten seconds of trouble, however the jitter falls.
pub fn pauses() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_millis(1_500))
        .with_total_delay(Some(Duration::from_secs(16)))
        .without_max_times()
        .with_jitter()
}
