//! Compacts the partitions that a job names, and requeues what it has no time for.

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    dredger_lambda::serve(dredger_lambda::Functions::handle_compact)
}
