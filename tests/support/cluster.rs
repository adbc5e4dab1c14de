//! A temporary folder in which `scripts/cluster` runs servers. The servers never outlive the test process.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::checkout;

pub struct Cluster {
    pub dir: PathBuf,
    /// Runs `scripts/cluster guard`, which stops the servers when its standard input closes. The input closes even if
    /// the test process is killed.
    guard: Mutex<Child>,
}

impl Cluster {
    pub fn new(prefix: &str) -> Self {
        let dir = tempfile::Builder::new().prefix(prefix).tempdir().unwrap().keep();
        let mut guard = Command::new(checkout("scripts/cluster"));
        guard.arg("guard").arg(&dir).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // The guard gets its own process group, so that it survives a Ctrl-C that ends the tests.
        let mut guard = guard.process_group(0).spawn().unwrap();
        let guarding = BufReader::new(guard.stdout.take().unwrap()).lines().next();
        let cluster = Self { dir, guard: guard.into() };
        assert!(guarding.is_some(), "scripts/cluster guard failed");
        cluster
    }

    /// Builds the command `scripts/cluster ACTION DIR`.
    pub fn script(&self, action: &str) -> Command {
        let mut command = Command::new(checkout("scripts/cluster"));
        command.arg(action).arg(&self.dir);
        command
    }

    pub fn stop(&self) {
        // `wait` first closes the guard's standard input, which tells the guard to stop the servers.
        let _ = self.guard.lock().unwrap().wait();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
