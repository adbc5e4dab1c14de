//! What is said over the socket. It is private to one release, so it may change freely.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_storage::dead_letters::Selection;
use weir_wasm::chain::{Catch, Fate};

use crate::flow::Replay;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// `Agent::answer` handles each.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with an [`Identity`].
    Identify,
    /// Answered with a `Status`.
    Status,
    /// Answered with `AgentMetrics`.
    AgentMetrics,
    /// Answered with an `Outcome`, as are the next two.
    Swap {
        name: String,
        module: String,
        force: bool,
    },
    Rollback {
        name: String,
    },
    /// It reports the outcome so far as it goes.
    Shadow(Shadow),
    /// Answered with a [`Tapped`], and it reports others as it goes.
    Tap(TapRequest),
    /// It reports each letter.
    DeadLetters(Selection),
    /// Answered with a report for each flow.
    Replay(Replay),
    /// Answered with a [`Reloaded`].
    Reload {
        force: bool,
    },
}

/// It ends at the first bound that it meets, or when the command has had enough.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shadow {
    pub name: String,
    pub module: String,
    pub time: Option<Duration>,
    pub events: Option<u64>,
    pub promote: bool,
}

/// It ends when the command has had enough.
#[derive(Debug, Serialize, Deserialize)]
pub struct TapRequest {
    /// A source or an interceptor. `None` is the only source.
    pub name: Option<String>,
    pub is_before: bool,
    pub fates: Vec<Fate>,
    /// In events a second.
    pub rate: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tapped {
    /// Such as `what r1 reads`.
    pub place: String,
    pub catch: Catch,
}

/// What a reload changed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloaded {
    /// Sources whose interceptors were swapped.
    pub swapped: Vec<String>,
    /// Sources whose new interceptors go live once they have passed on enough events. The other lists are of flows.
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
    /// More follows.
    Progress(Value),
    Done(Value),
    Failed(String),
}

/// Nearly every agent is called `a1`, so an agent is its name together with its first file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub agent: String,
    /// Absolute.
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
