//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgMatches, Args, FromArgMatches, Parser, Subcommand};
use dredger_core::internal::{Mode, SETTINGS, Setting, parse, split_condition};
use dredger_core::{Options, Overrides};

/// Keeps Delta Lake tables fast and small, with no cluster.
#[derive(Parser)]
#[command(name = "dredger", version, max_term_width = 110)]
pub struct Cli {
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

// The subcommands.
#[derive(Subcommand)]
pub enum Command {
    /// Merge a table's small files, without changing a row
    Compact {
        #[command(flatten)]
        compact: CompactArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Delete the files that no retained version needs
    Vacuum {
        #[command(flatten)]
        vacuum: VacuumArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Compact, vacuum and keep up the log in one go
    Maintain {
        #[command(flatten)]
        compact: CompactArgs,
        #[command(flatten)]
        vacuum: VacuumArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Show a table's health, with advice; changes nothing
    Doctor {
        /// A table, or a folder or s3:// prefix with tables under it
        table: String,
        /// A rules file to apply
        #[arg(long, value_name = "FILE")]
        rules: Option<PathBuf>,
        #[command(flatten)]
        settings: SettingArgs,
    },
    /// Show every table of a deployed stack: backlog, last success and last refusal
    Status(StackArg),
    /// Run the whole pipeline in one process, polling every table under ROOT
    Watch(WatchArgs),
    /// Turn on a bucket's events, keeping the notifications that it has
    Connect {
        /// The bucket's name or s3:// URL
        bucket: String,
        /// Show what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run the pipeline on a table that it writes in a temporary folder
    Demo,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

// Names a deployed stack.
#[derive(Args)]
pub struct StackArg {
    /// The deployed stack's name
    #[arg(
        long,
        value_name = "NAME",
        env = "DREDGER_STACK",
        default_value = "dredger"
    )]
    pub stack: String,
}

// What compact, vacuum and maintain all take.
#[derive(Args)]
pub struct RunArgs {
    /// A folder or an s3:// URL
    pub table: String,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Finish what can be finished and stop within this time
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    time_limit: Option<Duration>,
    /// Hand the work to the deployed stack
    #[arg(long, conflicts_with = "time_limit")]
    pub enqueue: bool,
    #[command(flatten)]
    pub stack: StackArg,
    #[command(flatten)]
    settings: SettingArgs,
}

// What only a compaction takes.
#[derive(Args, Default)]
pub struct CompactArgs {
    /// Apply the thresholds and tiers, as the stack does
    #[arg(long)]
    auto: bool,
    /// Rewrite large files too
    #[arg(long, conflicts_with = "auto")]
    all: bool,
    /// Only partitions with this value; repeat it for more values or columns
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = condition)]
    conditions: Vec<String>,
    /// The memory to stay within [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
}

// What only a vacuum takes.
#[derive(Args, Default)]
pub struct VacuumArgs {
    /// Work from the log alone: quicker, but orphans stay
    #[arg(long)]
    lite: bool,
    /// Carry on from where a vacuum ran out of time
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    resume_from: Option<String>,
}

// What watch takes.
#[derive(Args)]
pub struct WatchArgs {
    /// A folder or an s3:// prefix
    pub root: String,
    /// How often to look for new commits
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5s")]
    pub interval: Duration,
    /// observe, compact or compact-and-vacuum
    #[arg(long, default_value = "compact")]
    pub mode: Mode,
    /// Keep ledgers and the lists of deleted files here [default: a temporary folder]
    #[arg(long, value_name = "FOLDER")]
    pub state: Option<PathBuf>,
    /// A rules file, which is read again in each round
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    /// The memory to stay within [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    #[command(flatten)]
    pub settings: SettingArgs,
}

fn duration(text: &str) -> Result<Duration, String> {
    parse::duration(text).map_err(|expected| format!("expected {expected}"))
}

fn size(text: &str) -> Result<u64, String> {
    parse::size(text).map_err(|expected| format!("expected {expected}"))
}

fn condition(text: &str) -> dredger_core::Result<String> {
    split_condition(text).map(|_| text.into())
}

impl RunArgs {
    pub fn options(
        &self,
        compact: CompactArgs,
        vacuum: VacuumArgs,
    ) -> dredger_core::Result<Options> {
        let mut options = Options::default();
        options.settings = self.settings.overrides()?;
        options.defaults = Overrides::from_env()?;
        options.dry_run = self.dry_run;
        options.time_limit = self.time_limit;
        options.auto = compact.auto;
        options.all = compact.all;
        options.partitions = compact.conditions;
        options.memory = compact.memory;
        options.lite = vacuum.lite;
        options.resume_from = vacuum.resume_from;
        Ok(options)
    }
}

/// A flag for each setting in the core's catalog.
pub struct SettingArgs(Vec<(&'static str, String)>);

impl SettingArgs {
    pub fn overrides(&self) -> dredger_core::Result<Overrides> {
        let mut overrides = Overrides::default();
        self.0
            .iter()
            .try_for_each(|(name, value)| overrides.set(name, value))?;
        Ok(overrides)
    }
}

fn flag(setting: &Setting) -> Arg {
    let default = setting
        .default
        .map(|default| format!(" [default: {default}]"))
        .unwrap_or_default();
    let flag = Arg::new(setting.name)
        .long(setting.name)
        .value_name(setting.value_name);
    let flag = flag
        .help(format!("{}{default}", setting.help))
        .help_heading("Settings");
    match setting.value_name {
        "BOOL" => flag
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        _ => flag.allow_negative_numbers(true),
    }
}

impl Args for SettingArgs {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(SETTINGS.iter().map(flag))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| {
            Some((
                setting.name,
                matches.get_one::<String>(setting.name)?.clone(),
            ))
        };
        Ok(Self(SETTINGS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
