//! A real terminal: a tmux server of the test's own, with one pane.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::checkout;
use crate::support::job::Job;
use crate::support::process::Process;
use crate::support::wait::wait_for;

pub struct Terminal {
    socket: PathBuf,
    _server: Process,
}

impl Terminal {
    /// Runs a line of `sh` in the job's folder, with `weir` on the path.
    pub fn open(job: &Job, line: &str) -> Self {
        let socket = job.path("tmux");
        let mut server = tmux(&socket);
        let terminal = Self { _server: Process::spawn(server.args(["-f", "/dev/null", "-D"])), socket };
        wait_for("tmux to start", || terminal.socket.exists().then_some(()));
        let (home, tools) = (job.path(""), job.binary.parent().unwrap());
        let (home, path) = (home.to_str().unwrap(), format!("PATH={}:/usr/bin:/bin", tools.display()));
        let session = ["new-session", "-d", "-x", "110", "-y", "40", "-c", home];
        let shell = ["env", "-i", "TERM=screen", &path, &format!("HOME={home}"), "sh", "-c", line];
        terminal.run(&[&session[..], &shell].concat());
        terminal
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        Process::spawn(tmux(&self.socket).args(arguments)).wait().expect_code(0).stdout
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn wait_for_text(&self, part: &str) -> String {
        wait_for(&format!("{part:?} on the screen"), || Some(self.screen()).filter(|screen| screen.contains(part)))
    }
}

fn tmux(socket: &Path) -> Command {
    let mut command = Command::new(checkout("scripts/page"));
    command.args(["tmux", "-u", "-S"]).arg(socket).env("LC_ALL", "C.UTF-8").env_remove("TMUX");
    command
}
