//! A child process, usually an agent. A test can read its output while it runs, and it never outlives the test.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::{wait_for, wait_until};

pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    is_quiet: bool,
}

/// The status and the output of a process that has exited. `log` is its standard error.
#[derive(Debug)]
pub struct Exit {
    pub status: ExitStatus,
    pub stdout: String,
    pub log: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_reading(command, Stdio::null())
    }

    pub fn spawn_reading(command: &mut Command, stdin: impl Into<Stdio>) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(stdin).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        // SAFETY: `confine` only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(confine) };
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, stdout, stderr, is_quiet: false }
    }

    /// Prints the process's log only after a failure. The benchmark needs this, since no test runner captures its
    /// output.
    pub fn quietly(mut self) -> Self {
        self.is_quiet = true;
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What the process has written to standard error so far.
    pub fn log(&self) -> String {
        text_of(&self.stderr)
    }

    /// Returns a function that reads the log, for use while the process is mutably borrowed.
    pub fn log_reader(&self) -> impl Fn() -> String + use<> {
        let path = self.stderr.path().to_owned();
        move || String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until the condition holds, and fails at once if the process exits first. `what` names the condition in the
    /// failure message.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        wait_until(what, || {
            let has_exited = self.has_exited();
            let holds = holds();
            assert!(holds || !has_exited, "the process exited while the test waited for {what}");
            holds
        });
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        let log = self.log_reader();
        self.wait_until(&format!("{text:?} in the log"), || log().contains(text));
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(!self.has_exited(), "the process had already exited");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(mut self) -> Exit {
        let status = wait_for("the process to exit", || self.child.try_wait().unwrap());
        Exit { status, stdout: text_of(&self.stdout), log: self.log() }
    }

    #[track_caller]
    pub fn end_with(mut self, signal: Signal) -> Exit {
        self.signal(signal);
        self.wait()
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Exit {
        self.end_with(Signal::TERM).expect_code(0)
    }

    #[track_caller]
    pub fn kill(self) -> Exit {
        self.end_with(Signal::KILL)
    }

    /// The user and system CPU time so far. The time can still be read after the exit, until [`Self::wait`] is called.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1;
        let ticks: u64 = after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 10)
    }

    /// The peak resident memory in bytes, or `None` once the process has exited.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
        Some(kib.parse::<u64>().unwrap() << 10)
    }

    /// The paths of the files that the process has open.
    pub fn open_files(&self) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.child.id())).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string())).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let status = self.child.wait();
        // The test runner shows this output only for tests that fail.
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let shown = &lines[lines.len().saturating_sub(if thread::panicking() { 100 } else { 20 })..];
        if !shown.is_empty() && (thread::panicking() || !self.is_quiet) {
            println!("-- process {}, {}:\n{}", self.child.id(), status.unwrap_or_default(), shown.join("\n"));
        }
    }
}

impl Exit {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}{}", self.stdout, self.log);
        self
    }

    /// Whether the process died of SIGABRT, as it does at a failpoint.
    pub fn was_aborted(&self) -> bool {
        self.status.signal() == Some(Signal::ABORT.as_raw())
    }

    /// Standard output, followed by standard error.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.log)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }

    /// The log's lines at a level such as `ERROR`.
    pub fn logged_at(&self, level: &str) -> Vec<&str> {
        self.log.lines().filter(|line| line.split_whitespace().take(3).any(|word| word == level)).collect()
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned()
}

/// Turns off core dumps, since tests crash agents on purpose, and has the kernel kill the child if the tests are
/// killed.
fn confine() -> std::io::Result<()> {
    use rustix::process::{Resource, Rlimit, setrlimit};
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}
