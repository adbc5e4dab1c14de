//! `weir completions`, which prints a shell's completion script.

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to write them for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: &Arguments, mut weir: clap::Command) -> Result<()> {
    // The script goes to a buffer first, since the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut weir, "weir", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
