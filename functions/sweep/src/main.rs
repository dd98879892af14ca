//! Visits every table on a schedule, to catch what events missed or to fan out vacuums.

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    dredger_lambda::serve(dredger_lambda::Functions::handle_sweep)
}
