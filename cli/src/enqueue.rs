//! `--enqueue` and `--wait`.

use std::io::Write;
use std::time::Duration;

use dredger_base::{dollars, label, printable};
use dredger_ops::Options;

use dredger_pipeline::{Console, Ticket};
use serde::Serialize;
use serde_json::{Value, json};

use crate::operation::Operation;
use crate::render;
use crate::reply::{Outcome, Reply};

/// The jobs that were enqueued for one table.
pub struct Jobs {
    table: String,
    tickets: Vec<Ticket>,
}

pub async fn send(
    console: &Console,
    operation: Operation,
    table: &str,
    options: &Options,
) -> Outcome<Jobs> {
    let functions = operation.functions();
    let tickets = console.enqueue(functions, table, options).await?;
    Ok(Jobs {
        table: table.into(),
        tickets,
    })
}

impl Jobs {
    fn announcement(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Ticket {
            id,
            table,
            task,
            warnings,
            estimated_usd,
            estimated_seconds,
            ..
        } in &self.tickets
        {
            lines.push(format!("Enqueued {} job {id} for {table}", label(task)));
            if let Some((usd, seconds)) = estimated_usd.zip(*estimated_seconds) {
                let (cost, time) = (dollars(usd), render::time_span(seconds));
                lines.push(format!("  it should cost {cost}, and take about {time}"));
            }
            lines.extend(warnings.iter().map(|warning| format!("  note: {warning}")));
        }
        lines
    }

    fn report(&self, jobs: &impl Serialize) -> Value {
        let tasks: Vec<_> = self.tickets.iter().map(|ticket| ticket.task).collect();
        let id = self.tickets.first().map(|ticket| &ticket.id);
        let usd = self.tickets.first().and_then(|ticket| ticket.estimated_usd);
        json!({"table": self.table, "enqueued": tasks, "id": id, "estimated_usd": usd, "jobs": jobs})
    }

    pub fn reply(&self) -> Outcome {
        let mut lines = self.announcement();
        lines.push("  dredger history --job ID shows how a job ends".into());
        Reply::new(&self.report(&self.tickets), lines, false)
    }

    pub async fn wait(&self, console: &Console, patience: Duration) -> Outcome {
        // Now and not at the end, so that whoever interrupts the wait has the ids.
        for line in self.announcement() {
            let _ = writeln!(std::io::stderr(), "{}", printable(&line));
        }
        let mut jobs = Vec::new();
        for ticket in &self.tickets {
            let show = |progress| {
                drop(writeln!(
                    std::io::stderr(),
                    "{}",
                    render::progress(&progress)
                ))
            };
            jobs.push(console.wait_for(ticket, patience, show).await?);
        }
        let failed = jobs
            .iter()
            .find(|job| job.has_failed() || job.is_cancelled());
        let mut report = self.report(&jobs);
        report["outcome"] = json!(failed.or(jobs.first()).map(|job| &job.outcome));
        let lines = jobs.iter().flat_map(render::job).collect();
        Reply::new(&report, lines, failed.is_some())
    }
}
