//! A child process whose output can be read while it runs, and which never outlives its test.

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

/// How a process ended.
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
        // SAFETY: the function only makes system calls, which is allowed between fork and exec.
        unsafe { command.pre_exec(confine) };
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, stdout, stderr, is_quiet: false }
    }

    /// Keeps its log out of the output unless something fails, where no test runner does that.
    pub fn quietly(mut self) -> Self {
        self.is_quiet = true;
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        text_of(&self.stderr)
    }

    /// For reading the log while the process is borrowed.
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

    /// Waits for something that this process is to bring about, and fails at once if it exits instead.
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

    /// User and system time so far. It can still be read between the exit and [`Self::wait`].
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1;
        let ticks: u64 = after_name.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 10)
    }

    /// The most memory that was ever resident, in bytes, or nothing once the process has exited.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
        Some(kib.parse::<u64>().unwrap() << 10)
    }

    /// The paths of the files that it holds open.
    pub fn open_files(&self) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.child.id())).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.display().to_string())).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let status = self.child.wait();
        // The test runner shows this only for tests that fail.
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

    pub fn was_aborted(&self) -> bool {
        self.status.signal() == Some(Signal::ABORT.as_raw())
    }

    /// Everything that a user at a terminal saw.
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

/// No core dumps from the crashes that tests ask for, and no orphans when the tests themselves are killed.
fn confine() -> std::io::Result<()> {
    use rustix::process::{Resource, Rlimit, setrlimit};
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    Ok(())
}
