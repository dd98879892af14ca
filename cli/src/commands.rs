//! From a parsed command to the core.

use std::path::Path;
use std::sync::Arc;

use clap::CommandFactory;
use dredger_core::internal::{
    Checkup, Function, Layers, Rules, Visited, WatchOptions, Watcher, doctor,
};
use dredger_core::{Options, Overrides, Table};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::prelude::*;

use crate::args::{Cli, Command, CompactArgs, RunArgs, SettingArgs, VacuumArgs, WatchArgs};
use crate::{Outcome, Reply, aws, demo, render};

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Compact { compact, run } => {
            work(&run, compact, VacuumArgs::default(), &[Function::Compact]).await
        }
        Command::Vacuum { vacuum, run } => {
            work(&run, CompactArgs::default(), vacuum, &[Function::Vacuum]).await
        }
        Command::Maintain {
            compact,
            vacuum,
            run,
        } => {
            work(
                &run,
                compact,
                vacuum,
                &[Function::Compact, Function::Vacuum],
            )
            .await
        }
        Command::Doctor {
            table,
            rules,
            settings,
        } => examine(&table, rules.as_deref(), &settings).await,
        Command::Status(stack) => {
            let tables = aws::find_stack(&stack.stack).await?.status().await?;
            Reply::new(&json!({"tables": tables}), render::status(&tables), false)
        }
        Command::Watch(arguments) => watch(arguments).await,
        Command::Connect { bucket, dry_run } => aws::connect(&bucket, dry_run).await,
        Command::Demo => demo::run().await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "dredger", &mut script);
            let script = String::from_utf8(script)?;
            Reply::new(
                &json!({"script": script}),
                script
                    .lines()
                    .map(|line| line.replace('\t', "    "))
                    .collect(),
                false,
            )
        }
    }
}

/// Draws on standard error, and only if that is a terminal.
fn show_progress(options: &mut Options) -> Outcome<ProgressBar> {
    let style =
        ProgressStyle::with_template("{wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let shared = bar.clone();
    options.progress = Some(Arc::new(move |done, total| {
        if shared.length() != Some(total) {
            shared.set_length(total);
        }
        shared.set_position(done);
    }));
    Ok(bar)
}

async fn work(
    run: &RunArgs,
    compact: CompactArgs,
    vacuum: VacuumArgs,
    functions: &[Function],
) -> Outcome {
    let mut options = run.options(compact, vacuum)?;
    if run.enqueue {
        return enqueue(run, &options, functions).await;
    }
    let table = Table::open(&run.table).await?;
    let _bar = show_progress(&mut options)?;
    match functions {
        [Function::Compact] => {
            let report = table.compact(&options).await?;
            Reply::new(
                &report,
                render::compaction(&report),
                !report.failures.is_empty(),
            )
        }
        [_] => {
            let report = table.vacuum(&options).await?;
            Reply::new(
                &report,
                render::vacuum(&report, options.dry_run),
                !report.failures.is_empty(),
            )
        }
        _ => {
            let report = table.maintain(&options).await?;
            let has_failed =
                !report.compact.failures.is_empty() || !report.vacuum.failures.is_empty();
            Reply::new(
                &report,
                render::maintenance(&report, options.dry_run),
                has_failed,
            )
        }
    }
}

async fn enqueue(run: &RunArgs, options: &Options, functions: &[Function]) -> Outcome {
    let stack = aws::find_stack(&run.stack.stack).await?;
    let mut table = String::new();
    for function in functions {
        table = stack.enqueue(*function, &run.table, options).await?;
    }
    let names: Vec<String> = functions
        .iter()
        .map(|function| format!("{function:?}").to_lowercase())
        .collect();
    let line = format!(
        "Enqueued {} for {table}. `dredger status` will show the outcome.",
        names.join(" and ")
    );
    Reply::new(
        &json!({"table": table, "enqueued": names}),
        vec![line],
        false,
    )
}

fn layers(settings: &SettingArgs) -> Outcome<Layers> {
    Ok(Layers {
        flags: settings.overrides()?,
        defaults: Overrides::from_env()?,
        ..Layers::default()
    })
}

async fn examine(location: &str, rules: Option<&Path>, settings: &SettingArgs) -> Outcome {
    let read_rules = |path: &Path| {
        let rules = std::fs::read(path).map_err(|error| error.to_string());
        let rules = rules.and_then(|bytes| Rules::parse(&bytes).map_err(|error| error.to_string()));
        rules.map_err(|problem| format!("{}: {problem}", path.display()))
    };
    let layers = layers(settings)?;
    let rules = rules.map(read_rules).transpose()?.unwrap_or_default();
    let checkup = doctor(&Table::open(location).await?, &layers, &rules).await?;
    let is_failure = |visited: &Visited| matches!(visited, Visited::Failed { .. });
    let has_failed =
        matches!(&checkup, Checkup::Fleet { tables, .. } if tables.iter().any(is_failure));
    Reply::new(&checkup, render::checkup(&checkup), has_failed)
}

async fn watch(arguments: WatchArgs) -> Outcome {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let ours =
        tracing_subscriber::filter::Targets::new().with_target("dredger", tracing::Level::INFO);
    // A line for every poll would bury the others.
    let ours = ours.with_target("dredger_core::pipeline::sweep", tracing::Level::WARN);
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines).with(ours).init();

    let scratch = tempfile::tempdir()?;
    let options = WatchOptions {
        state: arguments.state.unwrap_or_else(|| scratch.path().into()),
        rules: arguments.rules,
        mode: arguments.mode,
        layers: layers(&arguments.settings)?,
        memory: arguments.memory,
    };
    let watcher = Watcher::new(&arguments.root, options).await?;
    tracing::info!(root = arguments.root, "watching");
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    watcher.run(arguments.interval, stop).await;
    let jobs = watcher.jobs_enqueued();
    Reply::new(
        &json!({"root": arguments.root, "jobs": jobs}),
        vec![format!("Stopped after {jobs} jobs.")],
        false,
    )
}
