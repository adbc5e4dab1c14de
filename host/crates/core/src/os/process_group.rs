//! Runs a command and all its children in a process group that cannot outlive the agent.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process_group};

/// A shell script that kills the group when its input ends, which happens however the agent dies, even by SIGKILL.
const GUARD: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

pub struct ProcessGroup {
    /// The group's leader. Until the leader is waited for, no other group can get the same id.
    guard: Child,
    pub command: Child,
}

impl ProcessGroup {
    pub fn start(program: &str, arguments: &[String]) -> Result<Self> {
        // The command's input stays open and empty, as under Flume, because programs such as nc and ssh exit when their
        // input ends.
        Self::of(
            Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
        )
    }

    pub fn of(command: &mut Command) -> Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut guard = guard.spawn().context("cannot run /bin/sh, which watches over the command")?;

        match command.process_group(Pid::from_child(&guard).as_raw_pid()).spawn() {
            Ok(command) => Ok(Self { guard, command }),
            Err(error) => {
                // Waiting closes the guard's input, so the guard exits.
                guard.wait().ok();
                Err(anyhow!(error))
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.guard), signal).ok();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.guard.wait().ok();
        // The command may have left the group. If it now runs as another user, it cannot be killed, and waiting would
        // hang.
        if self.command.kill().is_ok() {
            self.command.wait().ok();
        }
    }
}
