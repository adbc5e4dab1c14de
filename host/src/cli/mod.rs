//! The command line. Results go to standard output and logs to standard error.

mod agent;
mod backfill;
mod check;
mod completions;
mod dead_letters;
mod demo;
mod guest;
mod init;
mod interceptors;
mod keys;
mod load;
mod logging;
mod logs_repair;
mod man;
mod offsets;
mod outcome;
mod partitions;
mod recover;
mod reload;
mod repair;
mod run;
mod sample_choice;
mod schema;
mod service;
mod shadow;
mod state;
mod status;
mod swap;
mod table;
mod table_choice;
mod tap;
mod target;
mod top;
mod r#try;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;
use weir_core::text::escape::plain;
use weir_core::text::numbers::count;

/// Moves events from log files and Kafka to HDFS, exactly once, through WebAssembly interceptors.
/// It runs Apache Flume's configuration files.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    _logs: logging::Flag,
}

#[derive(Subcommand)]
enum Command {
    /// Run the reference job on generated device logs, into local tables of text and of Parquet
    Demo(demo::Arguments),
    /// Write a configuration that makes a typed table of log files or a Kafka topic
    Init(Box<init::Arguments>),
    /// Run an agent
    Run(run::Arguments),
    /// Run an agent, with the flags of `flume-ng agent`
    #[command(alias = "node")]
    Agent(Box<agent::Arguments>),
    /// Report every problem in a configuration, and the flows that it plans
    Check(check::Arguments),
    /// Show what a source's interceptors and sinks would do with sample lines. Writes nothing
    Try(r#try::Arguments),
    /// Infer the columns of a Parquet table from sample events
    Schema(schema::Arguments),
    /// List a table's partitions, or print the statements that add them to Hive
    Partitions(partitions::Arguments),
    /// Read a table back against its accounts
    Verify(verify::Arguments),
    /// Resolve what keeps an agent from starting, and publish the files that a dead one has left
    Recover(recover::Arguments),
    /// Show or move the offsets of a Kafka source or channel
    #[command(subcommand)]
    Offsets(offsets::Command),
    /// List or replay the events that were refused
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Merge the small files of a table's partitions, or convert its files to Parquet
    Compact(repair::compact::Arguments),
    /// Move a table's events to the partitions where they now belong
    Repartition(repair::repartition::Arguments),
    /// List the versions of the interceptors that have written a table, with their counts
    Versions(repair::versions::Arguments),
    /// Read again what some versions have read, and replace what they wrote
    Redo(repair::redo::Arguments),
    /// Pass a table's events through interceptors that may change, drop or split them
    Rewrite(repair::rewrite::Arguments),
    /// Delete a table's old partitions
    Expire(repair::expire::Arguments),
    /// List or delete the files that compact, repartition, redo and rewrite have replaced
    #[command(subcommand)]
    Originals(repair::originals::Command),
    /// Print every configuration key
    Keys(keys::Arguments),
    /// Show a running agent's flows, faults and guests
    Status(status::Arguments),
    /// Watch a running agent: its problems, rates, guests and partitions
    Top(top::Arguments),
    /// Show a sample of the events that a running source reads, or that pass an interceptor
    Tap(tap::Arguments),
    /// Compare a module with a running interceptor on live events, without delivering what it makes
    Shadow(shadow::Arguments),
    /// Replace a running interceptor's module, after a trial on recent events
    Swap(swap::Arguments),
    /// Give a running interceptor its earlier guest back
    Rollback(swap::RollbackArguments),
    /// Have a running agent read its configuration again, and say what changed
    Reload(reload::Arguments),
    /// Write, test and publish interceptors
    #[command(subcommand)]
    Guest(guest::Command),
    /// Print the script that has a shell complete commands and flags
    Completions(completions::Arguments),
    /// Write the man pages
    #[command(hide = true)]
    Man(man::Arguments),
    /// As `flume-ng version`
    #[command(hide = true)]
    Version,
}

pub fn main() -> ExitCode {
    let words = agent::for_clap(std::env::args_os().collect());
    logging::prepare(&words);
    let command = match Arguments::try_parse_from(words) {
        Ok(Arguments { command, .. }) => command,
        Err(error) if error.use_stderr() && logging::is_json() => {
            logging::tell(Level::ERROR, error.to_string().trim_start_matches("error: ").trim_end().to_owned());
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    match &command {
        // `weir agent` starts logging itself, once it has read the properties in `flume-env.sh`.
        Command::Agent(_) => {}
        Command::Run(arguments) => logging::start(&arguments.configuration.properties),
        _ => logging::start(&[]),
    }
    let outcome = match command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Init(arguments) => init::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Agent(arguments) => agent::run(*arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Try(arguments) => r#try::run(&arguments),
        Command::Schema(arguments) => schema::run(&arguments),
        Command::Partitions(arguments) => partitions::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Recover(arguments) => recover::run(&arguments),
        Command::Offsets(command) => offsets::run(&command),
        Command::DeadLetters(command) => dead_letters::run(&command),
        Command::Compact(arguments) => repair::compact::run(&arguments),
        Command::Repartition(arguments) => repair::repartition::run(&arguments),
        Command::Versions(arguments) => repair::versions::run(&arguments),
        Command::Redo(arguments) => repair::redo::run(&arguments),
        Command::Rewrite(arguments) => repair::rewrite::run(&arguments),
        Command::Expire(arguments) => repair::expire::run(&arguments),
        Command::Originals(command) => repair::originals::run(&command),
        Command::Keys(arguments) => keys::run(&arguments),
        Command::Status(arguments) => status::run(&arguments),
        Command::Top(arguments) => top::run(&arguments),
        Command::Tap(arguments) => tap::run(&arguments),
        Command::Shadow(arguments) => shadow::run(&arguments),
        Command::Swap(arguments) => swap::run(&arguments),
        Command::Rollback(arguments) => swap::rollback(&arguments),
        Command::Reload(arguments) => reload::run(&arguments),
        Command::Guest(command) => guest::run(&command),
        Command::Completions(arguments) => completions::run(&arguments, Arguments::command()),
        Command::Man(arguments) => man::run(&arguments, Arguments::command()),
        Command::Version => write!(io::stdout(), "{}", Arguments::command().render_version()).map_err(Into::into),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output has closed the pipe, as `head` does, which is not a failure.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            logging::tell(Level::ERROR, format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
