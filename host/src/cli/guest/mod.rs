//! `weir guest`, the commands for writing, testing and publishing interceptors.

mod bench;
mod build;
mod choice;
mod compile;
mod inspect;
mod list;
mod new;
mod publish;
mod test;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the built-in guests and their keys
    List(list::Arguments),
    /// Write a small working guest in Rust, Go, C, Python or JavaScript
    New(new::Arguments),
    /// Build a guest's module with its language's tools
    Build(build::Arguments),
    /// Run samples through a guest in the sandbox, and compare its output with the expected one
    Test(test::Arguments),
    /// Measure a guest's events a second, memory and start time
    Bench(bench::Arguments),
    /// Show a module's world, size, digest and imports
    Inspect(inspect::Arguments),
    /// Check a module, and put it atomically where agents look for it
    Publish(publish::Arguments),
    /// Compile the module on standard input, for the sandbox
    #[command(hide = true)]
    Compile(compile::Arguments),
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::List(arguments) => list::run(arguments),
        Command::New(arguments) => new::run(arguments),
        Command::Build(arguments) => build::run(arguments),
        Command::Test(arguments) => test::run(arguments),
        Command::Bench(arguments) => bench::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Publish(arguments) => publish::run(arguments),
        Command::Compile(arguments) => compile::run(arguments),
    }
}
