//! Deletes a table's expired files, and keeps up its log.

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    dredger_lambda::serve(dredger_lambda::Functions::handle_vacuum)
}
