//! Hears commits, keeps each table's ledger, and enqueues compaction when a threshold is crossed.

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    dredger_lambda::serve(dredger_lambda::Functions::handle_count)
}
