//! Weir moves events from sources to sinks through WebAssembly interceptors. See `docs/internals/architecture.md`.

mod agent;
mod cli;
mod connector;
mod flow;
mod guest_project;
mod repair;
mod topology;

fn main() -> std::process::ExitCode {
    weir_core::os::heap::limit_arenas();
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    cli::main()
}
