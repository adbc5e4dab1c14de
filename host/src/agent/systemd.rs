//! Reports the agent's state to systemd. Does nothing unless `NOTIFY_SOCKET` is set.

use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use sd_notify::NotifyState;
use weir_core::metrics::{Problem, ProblemKind};

use super::Agent;

/// `systemctl status` shows one line, and systemd drops a message of more than 4 KiB.
const MAX_STATUS_CHARS: usize = 300;

const STATUS_PAUSE: Duration = Duration::from_secs(1);

/// Tells systemd that the agent is reloading, until this guard is dropped.
pub(super) struct Reloading<'a>(&'a Agent);

impl Agent {
    /// Tells systemd that the agent has started, and keeps the line in `systemctl status` up to date. A server that is
    /// down does not delay the start, but shows in that line.
    pub fn report_to_systemd(self: &Arc<Self>) -> Result<()> {
        if std::env::var_os("NOTIFY_SOCKET").is_none() {
            return Ok(());
        }
        notify(&[NotifyState::Ready]);
        let mut shown = String::new();
        self.repeat("systemd", move |agent| {
            let line = one_line(&agent.condition());
            if line != shown && !agent.is_stopping() {
                notify(&[NotifyState::Status(&line)]);
                shown = line;
            }
            thread::sleep(STATUS_PAUSE);
        })
    }

    /// The status line: a failure if there is one, or else a refused reload, or else "running".
    fn condition(&self) -> String {
        let is_failure = |problem: &Problem| matches!(problem.kind, ProblemKind::Fault | ProblemKind::Hang);
        if let Some(problem) = self.metrics().problems.into_iter().find(is_failure) {
            return format!("failing: {problem}");
        }
        match &*self.reload_refusal.lock() {
            Some((refusal, _)) => format!("running, but the last reload was refused: {refusal}"),
            None => "running".to_owned(),
        }
    }
}

impl<'a> Reloading<'a> {
    pub fn begin(agent: &'a Agent) -> Self {
        if !agent.is_stopping() {
            let now = NotifyState::monotonic_usec_now().ok();
            notify(&Vec::from_iter([NotifyState::Reloading].into_iter().chain(now)));
        }
        Self(agent)
    }
}

impl Drop for Reloading<'_> {
    /// Reports `Ready` even after a refused reload. The protocol cannot express a refusal, so the unit relies on the
    /// exit status of `weir reload`.
    fn drop(&mut self) {
        if !self.0.is_stopping() {
            notify(&[NotifyState::Ready]);
        }
    }
}

pub(super) fn say_stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("stopping: publishing what has been read")]);
}

/// Puts the text on one line. A message may quote a file name, and a newline in that name would start a new directive
/// to systemd.
fn one_line(text: &str) -> String {
    let words = text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ").chars().take(MAX_STATUS_CHARS).collect()
}

fn notify(states: &[NotifyState]) {
    static WARNED: Once = Once::new();
    if let Err(error) = sd_notify::notify(states) {
        WARNED.call_once(|| tracing::warn!("cannot reach systemd at $NOTIFY_SOCKET: {error}"));
    }
}
