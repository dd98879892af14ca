//! Compacts the table that its first argument names.

use dredger_core::{Options, Table};

#[tokio::main]
async fn main() -> dredger_core::Result<()> {
    let location = std::env::args().nth(1).unwrap_or_else(|| ".".into());
    let mut options = Options::default();
    options.settings.set("target-size", "128MiB")?;

    let report = Table::open(&location).await?.compact(&options).await?;
    println!(
        "{} files became {}",
        report.files_removed, report.files_added
    );
    Ok(())
}
