//! A folder in which `scripts/cluster` runs servers, which cannot outlive the tests.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::checkout;

pub struct Cluster {
    pub dir: PathBuf,
    /// Stops the servers when its input ends, as it does however the tests die.
    guard: Mutex<Child>,
}

impl Cluster {
    pub fn new(prefix: &str) -> Self {
        let dir = tempfile::Builder::new().prefix(prefix).tempdir().unwrap().keep();
        let mut guard = Command::new(checkout("scripts/cluster"));
        guard.arg("guard").arg(&dir).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // In a group of its own, it survives the Ctrl-C that ends the tests.
        let mut guard = guard.process_group(0).spawn().unwrap();
        let guarding = BufReader::new(guard.stdout.take().unwrap()).lines().next();
        let cluster = Self { dir, guard: guard.into() };
        assert!(guarding.is_some(), "scripts/cluster guard failed");
        cluster
    }

    /// `scripts/cluster ACTION DIR`.
    pub fn script(&self, action: &str) -> Command {
        let mut command = Command::new(checkout("scripts/cluster"));
        command.arg(action).arg(&self.dir);
        command
    }

    pub fn stop(&self) {
        // Waiting closes its input first.
        let _ = self.guard.lock().unwrap().wait();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
