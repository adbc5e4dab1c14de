//! `weir reload`, which has a running agent read its configuration again.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use weir_wasm::chain::forget_saved_chains;

use super::load::Configuration;
use super::state::State;
use super::target::Target;
use crate::agent::control::{Reloaded, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// Accept changed interceptors with no trial. If the agent is not running, its next start or drain does
    #[arg(long)]
    force: bool,
    /// Print what changed as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Target { files, state_dir, .. } = &arguments.target;
    if arguments.force && (state_dir.is_some() || !files.is_empty()) && arguments.target.find()?.is_none() {
        return accept_while_stopped(arguments);
    }
    let reloaded: Reloaded = arguments.target.connect()?.ask(&Request::Reload { force: arguments.force })?;
    let text = if arguments.json { serde_json::to_string(&reloaded)? } else { format!("Reloaded: {reloaded}") };
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Handles `--force` for an agent that is not running. A drain that has refused its interceptors has already exited,
/// and cannot be sent a request.
fn accept_while_stopped(arguments: &Arguments) -> Result<()> {
    let folder = state_folder(&arguments.target)?;
    ensure!(folder.is_dir(), "no agent has run with the state folder {folder:?}\n  help: pass its --state-dir");
    forget_saved_chains(&State::take(&folder)?.folder)?;
    let text = match arguments.json {
        true => serde_json::to_string(&Reloaded::default())?,
        false => "The agent is not running. Its next start takes the interceptors as they are configured".to_owned(),
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn state_folder(Target { files, agent, state_dir }: &Target) -> Result<PathBuf> {
    if let Some(folder) = state_dir {
        return Ok(folder.clone());
    }
    let configuration =
        Configuration { files: files.clone(), agent: agent.clone(), ..Configuration::of_file(PathBuf::new()) };
    let agent = configuration.load_as(true)?.agent.context("the files define no such agent\n  help: run weir check")?;
    configuration.state_folder(&agent.name)
}
