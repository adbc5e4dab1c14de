//! Weir moves events from sources to sinks through WebAssembly interceptors. See `docs/internals/architecture.md`.

mod accounts;
mod admin;
mod agent;
mod author;
mod avro;
mod chain;
mod channel;
mod cli;
mod complete;
mod component;
mod config;
mod dead_letters;
mod descriptors;
mod envelope;
mod escape;
mod event;
mod fault;
mod flow;
mod format;
mod heap;
mod java_regex;
mod kafka;
mod ledger;
mod left_out;
mod lock;
mod machine;
mod net;
mod overview;
mod page;
mod process_group;
mod rewrite;
mod sandbox;
#[cfg(test)]
mod seeded;
mod settling;
mod sink;
mod source;
mod store;
mod table;
mod tls;
mod turnstile;
mod vitals;
mod zone;

fn main() -> std::process::ExitCode {
    heap::limit_arenas();
    let _failpoints = fail::has_failpoints().then(fail::FailScenario::setup);
    cli::main()
}
