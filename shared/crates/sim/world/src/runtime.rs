//! The runtime of every test here.

/// Runs `test` on one thread with a clock that jumps whenever every task is waiting.
pub fn run<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(Box::pin(test))
}
