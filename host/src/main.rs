//! Weir moves events from sources to sinks through WebAssembly interceptors. See `docs/internals/architecture.md`.

mod agent;
mod chain;
mod channel_log;
mod cli;
mod config;
mod connector;
mod dead_letters;
mod envelope;
mod event;
mod failpoint;
mod fault;
mod flow;
mod format;
mod guest_project;
mod ids;
mod ledger;
mod manifest;
mod metrics;
mod os;
mod repair;
mod sandbox;
#[cfg(test)]
mod seeded;
mod settling;
mod store;
mod table;
mod text;
mod topology;
mod turnstile;

fn main() -> std::process::ExitCode {
    os::heap::limit_arenas();
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    cli::main()
}
