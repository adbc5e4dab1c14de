//! `weir guest compile`, which is hidden: the sandbox runs it to compile a module within limits.

use std::time::Duration;

use anyhow::Result;
use weir_wasm::sandbox::{CompileLimits, serve_compilation};

#[derive(clap::Args)]
pub struct Arguments {
    /// The most processor time to take
    seconds: u64,
    /// The most memory to take
    bytes: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    serve_compilation(CompileLimits { time: Duration::from_secs(arguments.seconds), memory: arguments.bytes })
}
