//! The `dredger` command.

mod args;
mod aws;
mod commands;
mod demo;
mod enqueue;
mod help;
mod html;
mod operate;
mod render;
mod rules;
mod work;

use std::io::Write;
use std::process::ExitCode;

use clap::FromArgMatches;
use dredger_core::ErrorKind;
use dredger_core::internal::{printable, without_passwords};
use serde_json::json;

use crate::args::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const USAGE: u8 = 2;

type Outcome<T = Reply> = Result<T, Box<dyn std::error::Error>>;

/// What a command has to say, in both forms.
struct Reply {
    json: String,
    lines: Vec<String>,
    has_failed: bool,
}

impl Reply {
    fn new(value: &impl serde::Serialize, lines: Vec<String>, has_failed: bool) -> Outcome {
        Ok(Self {
            json: serde_json::to_string(value)?,
            lines,
            has_failed,
        })
    }
}

/// A closed pipe is the reader's choice, and no reason to fail work that is done.
fn print(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", without_passwords(line));
}

fn run(cli: Cli) -> Outcome {
    let runtime = tokio::runtime::Runtime::new()?;
    let reply = runtime.block_on(Box::pin(commands::run(cli.command)));
    // Work that a time limit abandoned must not hold up the exit.
    runtime.shutdown_background();
    reply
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

fn main() -> ExitCode {
    keep_quiet_about_contained_panics();
    let matches = help::command_line().try_get_matches();
    let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = cli.unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
            print(&json!({"error": error.to_string().split("\n\n").next()}).to_string());
        }
        error.exit()
    });
    let wants_json = cli.json;
    match run(cli) {
        Ok(reply) => {
            if wants_json {
                print(&reply.json);
            } else {
                reply.lines.iter().for_each(|line| print(&printable(line)));
            }
            ExitCode::from(if reply.has_failed { FAILED } else { 0 })
        }
        Err(error) => {
            if wants_json {
                print(&json!({"error": error.to_string()}).to_string());
            }
            let _ = writeln!(
                std::io::stderr(),
                "error: {}",
                printable(&without_passwords(&error.to_string()))
            );
            let is_usage = error
                .downcast_ref::<dredger_core::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::Usage);
            ExitCode::from(if is_usage { USAGE } else { FAILED })
        }
    }
}
