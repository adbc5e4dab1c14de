//! An agent's state folder. A flow keeps its ledger here only if it has no other folder.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use weir_core::os::machine;
use weir_storage::store::lock;

use super::service;
use crate::agent::control::Registration;

pub struct State {
    pub folder: PathBuf,
    /// Identifies this agent among all others. The id stays the same across restarts.
    pub identity: String,
    _lock: File,
}

impl State {
    /// The folder for the state of all this user's agents.
    pub fn base() -> Result<PathBuf> {
        let base = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let base = base.map(|it| it.join("weir")).or_else(|| Some(Self::base_in(&std::env::home_dir()?)));
        base.context("this user has no home folder for the agent's state\n  help: pass --state-dir")
    }

    pub fn base_in(home: &Path) -> PathBuf {
        home.join(".local/state/weir")
    }

    /// The default state folder. Nearly every agent is called `a1`, so the folder is named after both the agent and its
    /// first configuration file.
    pub fn folder_of(agent: &str, first_file: &Path) -> Result<PathBuf> {
        let first_file = std::path::absolute(first_file)?;
        if let Some(folder) = std::env::home_dir().and_then(|home| service::state_folder(&home, &first_file)) {
            return Ok(folder);
        }
        let name: String = agent.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).take(40).collect();
        let identity = [agent.as_bytes(), b"\0", first_file.as_os_str().as_bytes()].concat();
        Ok(Self::base()?.join(format!("{name}-{:08x}", crc32c::crc32c(&identity))))
    }

    pub fn take(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let help = "stop that agent first. To run two, give each its own --state-dir and positionFile";
        let lock = lock::take(&folder, &format!("the state folder {folder:?}"), help)?;
        let path = folder.join("id");
        let id = match fs::read_to_string(&path) {
            Ok(id) if !id.is_empty() => id,
            _ => {
                let id = format!("{:016x}", fastrand::u64(..));
                fs::write(&path, &id).with_context(|| format!("cannot write {path:?}"))?;
                id
            }
        };
        // The identity includes the host name, since a machine's image may be cloned with this folder in it.
        Ok(Self { identity: format!("{}/{id}", machine::hostname()), folder, _lock: lock })
    }

    /// Lets commands find the agent without flags. If that fails, as for a service user with no home folder, commands
    /// need `--state-dir`.
    pub fn register(&self) -> Option<Registration> {
        let registration = Self::base().and_then(|base| Ok(Registration::new(&base, &self.folder)?));
        let folder = &self.folder;
        registration.inspect_err(|error| tracing::info!("commands will need --state-dir {folder:?}: {error}")).ok()
    }
}
