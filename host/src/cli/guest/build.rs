//! `weir guest build`, which builds a project's module.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;
use weir_wasm::sandbox::digest;

use super::choice;
use crate::guest_project;

#[derive(clap::Args)]
pub struct Arguments {
    /// The guest's folder [default: the one that this is in]
    folder: Option<PathBuf>,
    /// Print the module's path, size and digest as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let project = choice::project(arguments.folder.as_deref())?;
    let bytes = guest_project::build(&project)?;
    let (module, size, digest) = (project.module().display().to_string(), bytes.len() as u64, digest(&bytes));
    let text = match arguments.json {
        true => json!({ "module": module, "size": size, "digest": digest }).to_string(),
        false => format!("Built {module} ({}, {digest:.12})", ByteSize(size)),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}
