//! Finds the running agent that a command is meant for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::service;
use super::state::State;
use crate::agent::control::{self, Client, Identity};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Which agent, if several are running")]
pub struct Target {
    /// The agent's first configuration file
    #[arg(short = 'f', long = "conf-file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The agent's name
    #[arg(short = 'n', long = "name", value_name = "AGENT")]
    pub agent: Option<String>,
    /// The agent's own folder
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

impl Target {
    pub fn connect(&self) -> Result<Client> {
        self.find()?.context(
            "no such agent is running\n  \
             help: start it with weir run, and let it compile its guests. If it is a service, use sudo; \
             if it runs as another user, become that user; if it has another home folder, pass its --state-dir",
        )
    }

    /// Returns `None` if no matching agent is running.
    pub fn find(&self) -> Result<Option<Client>> {
        if let Some(folder) = &self.state_dir {
            return Client::reach(folder);
        }
        match self.find_under(&State::base()?)? {
            // Look among the system services, which only root and the service user can see.
            None => self.find_under(&State::base_in(Path::new(service::HOME))),
            own => Ok(own),
        }
    }

    fn find_under(&self, base: &Path) -> Result<Option<Client>> {
        let (mut found, mut trouble) = (Vec::new(), None);
        for folder in control::registered(base) {
            match Client::reach(&folder) {
                Ok(client) => found.extend(client.filter(|client| self.matches(&client.identity))),
                Err(error) => trouble = Some(error),
            }
        }
        if found.len() > 1 {
            let choices: String = found.iter().map(|client| choice(&client.identity)).collect();
            bail!("{} agents are running\n  help: choose one with -f and -n, or --state-dir:{choices}", found.len());
        }
        // An agent that does not answer may be the intended agent, so its error stands unless `-f` has picked another.
        trouble.filter(|_| found.is_empty() || self.files.is_empty()).map_or(Ok(found.pop()), Err)
    }

    fn matches(&self, identity: &Identity) -> bool {
        let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let is_first = |file: &PathBuf| identity.files.first().is_some_and(|own| real(own.as_ref()) == real(file));
        self.agent.as_ref().is_none_or(|name| *name == identity.agent) && self.files.first().is_none_or(is_first)
    }
}

fn choice(Identity { agent, files, state_dir, .. }: &Identity) -> String {
    format!("\n    -f {} -n {agent}  (--state-dir {state_dir})", files.first().map_or("", String::as_str))
}
