//! The messages of the control socket. The protocol is private to one release, so it may change freely.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_core::event::Guest;
use weir_storage::dead_letters::Selection;
use weir_wasm::chain::{TapOutcome, TapSample};

use crate::flow::Replay;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A command's request, which `Agent::answer` handles.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with an [`Identity`].
    Identify,
    /// Answered with a `Status`.
    Status,
    /// Answered with `AgentMetrics`.
    AgentMetrics,
    /// Answered with an `SwapOutcome`, as is `Rollback`.
    Swap {
        name: String,
        module: String,
        force: bool,
    },
    Rollback {
        name: String,
    },
    /// Answered with an `SwapOutcome`. The outcome so far is sent as progress.
    Shadow(Shadow),
    /// Answered with a [`Tapped`]. Earlier samples are sent as progress.
    Tap(TapRequest),
    /// Each dead letter is sent as progress.
    DeadLetters(Selection),
    /// Answered with a report for each flow.
    Replay(Replay),
    /// Has the agent forget the events that it has seen, and the settings of these salted guests.
    Purge(Vec<Guest>),
    /// Answered with a [`Reloaded`].
    Reload {
        force: bool,
    },
}

/// A shadow run, which ends when `time` or `events` is reached, or when the command is interrupted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shadow {
    pub name: String,
    pub module: String,
    pub time: Option<Duration>,
    pub events: Option<u64>,
    pub promote: bool,
}

/// A tap, which runs until the command ends it.
#[derive(Debug, Serialize, Deserialize)]
pub struct TapRequest {
    /// The name of a source or an interceptor. `None` means the agent's only source.
    pub name: Option<String>,
    pub is_before: bool,
    pub fates: Vec<TapOutcome>,
    /// The most events to sample each second.
    pub rate: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tapped {
    /// A description of the tapped point, such as `what r1 reads`.
    pub place: String,
    pub catch: TapSample,
}

/// What a reload changed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloaded {
    /// Sources whose interceptors were swapped.
    pub swapped: Vec<String>,
    /// Sources whose new interceptors will go live once they pass a trial on enough events. The three lists below name
    /// flows.
    pub on_trial: Vec<String>,
    pub restarted: Vec<String>,
    pub started: Vec<String>,
    pub stopped: Vec<String>,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { swapped, on_trial, restarted, started, stopped } = self;
        let lists = [
            ("swapped interceptors of", swapped),
            ("waiting for events to try the new interceptors of", on_trial),
            ("restarted", restarted),
            ("started", started),
            ("stopped", stopped),
        ];
        let done: Vec<_> =
            lists.iter().flat_map(|(verb, names)| names.iter().map(move |name| format!("{verb} {name}"))).collect();
        if done.is_empty() { out.write_str("nothing has changed") } else { out.write_str(&done.join("; ")) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// A progress report. More replies follow.
    Progress(Value),
    Done(Value),
    Failed(String),
}

/// Identifies a running agent. Nearly every agent is called `a1`, so agents are told apart by name and first
/// configuration file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub agent: String,
    /// The configuration files, as absolute paths.
    pub files: Vec<String>,
    pub state_dir: String,
    pub pid: u32,
    pub version: String,
}

impl Identity {
    pub fn of_this_process(agent: &str, files: &[PathBuf], state_dir: &Path) -> Self {
        let absolute = |file: &PathBuf| std::path::absolute(file).unwrap_or_else(|_| file.clone());
        Self {
            agent: agent.to_owned(),
            files: files.iter().map(|file| absolute(file).display().to_string()).collect(),
            state_dir: state_dir.display().to_string(),
            pid: std::process::id(),
            version: RELEASE.to_owned(),
        }
    }
}
